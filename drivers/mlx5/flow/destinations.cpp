#include "flow/destinations.hpp"

#include <numeric>

#include <millrace/detail/driver.hpp>

namespace millrace::mlx5 {

const Destinations::Attached* Destinations::find(unsigned queue) const noexcept {
    const auto found = attached.find(queue);
    return found != attached.end() ? &found->second : nullptr;
}

// No frame misses in the table behind group 0, as each gate has its entry.
std::shared_ptr<FlowTable> Destinations::table(flow::Table which) {
    return tables_.get(which, [&] {
        const bool drops = type_of(which) == prm::TableType::nic_rx && which.group != 0;
        return std::make_unique<FlowTable>(
            context_, capabilities_.steering.of(which), which, drops ? misses_.common() : nullptr,
            which.transfer ? devx::Fte::Number{capabilities_.steering.eswitch->manager} : std::nullopt);
    });
}

std::shared_ptr<RssContext> Destinations::rss_context(const RssKey& key, const std::string& name) {
    return rss_contexts_.get(key, [&] {
        const auto& [numbers, types, hash_key, tunnels] = key;
        std::vector<NumberedQueue*> queues;
        std::vector<std::uint16_t> places;
        for (const unsigned number : numbers) {
            if (number >= polled.size() && !attached.contains(number)) {
                throw Error{EINVAL,
                            format("{}: {} names queue {}, but the port now has {} receive queues", context_.name(),
                                   name, number, polled.size()),
                            "destroy the rule, or configure more queues"};
            }
            places.push_back(queues.size());
            queues.push_back(number < polled.size() ? polled[number] : attached.at(number).queue);
        }
        const RssConfig rss{
            .types = types, .key = hash_key, .table = detail::rss_table_over(places, capabilities_.max_rss_table)};
        return backend_.create_rss_context(std::move(queues), rss, rss.table.size(), tunnels);
    });
}

Targets Destinations::targets_for(const RuleActions& actions, flow::Table home, const std::string& name) {
    Targets targets;
    if (actions.destination == RuleActions::Destination::group)
        targets.next = table({home.direction, actions.group, home.transfer});
    if (actions.destination == RuleActions::Destination::queues) {
        std::vector<unsigned> numbers = actions.queues;
        if (numbers.empty()) {
            numbers.resize(std::max<std::size_t>(polled.size(), 1));
            std::iota(numbers.begin(), numbers.end(), 0);
        }
        targets.queues = rss_context({numbers, actions.classes.hashed, actions.key, actions.tunnels}, name);
    }
    // An empty key keeps this apart from the rule's own TIR, which an entry cannot name twice.
    if (actions.mirror) targets.mirror = rss_context({{*actions.mirror}, HashType::none, {}, Tunnels::ignored}, name);
    const Rewriting& rewriting = actions.rewriting;
    if (!rewriting.modifications.empty()) {
        targets.modify_header = modify_headers_.get({type_of(home), rewriting.modifications}, [&] {
            return std::make_unique<devx::Object>(
                devx::alloc_modify_header(context_, type_of(home), rewriting.modifications));
        });
    }
    if (rewriting.reformat) {
        targets.reformat = reformats_.get({*rewriting.reformat, rewriting.header}, [&] {
            return std::make_unique<devx::Object>(
                devx::alloc_packet_reformat(context_, *rewriting.reformat, rewriting.header));
        });
    }
    return targets;
}

}  // namespace millrace::mlx5
