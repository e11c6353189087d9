#include "flow_rules.hpp"

#include <algorithm>

#include "flow_groups.hpp"
#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

using detail::refuse_action;
using Part = flow::RuleError::Part;

namespace {

template <typename... Kinds>
bool is(const auto& item_or_action) noexcept {
    return (std::holds_alternative<Kinds>(item_or_action) || ...);
}

// Where the rule has an action of these kinds, of which it may have one.
template <typename... Kinds>
std::optional<std::size_t> find_only(const flow::Rule& rule) {
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < rule.actions.size(); ++i) {
        if (!is<Kinds...>(rule.actions[i])) continue;
        if (found) {
            refuse_action(rule, i, EINVAL, format("cannot follow {}", name_of(rule.actions[*found])),
                          "keep one of them");
        }
        found = i;
    }
    return found;
}

void check_queue(const flow::Rule& rule, std::size_t destination, unsigned queue, const Port::State& state) {
    if (queue < state.rx.size() || state.attachments.contains(queue)) return;
    if (queue >= detail::first_attached_queue && queue < state.next_attached_queue) {
        refuse_action(rule, destination, EINVAL, "names a stream ring or direct queues that are closed",
                      "name an open one");
    }
    refuse_action(rule, destination, EINVAL,
                  format("names queue {}, but {} has {} receive queues", queue, state.name, state.rx.size()),
                  "queues are numbered from 0, and the port must be configured first");
}

// As in DPDK, any type of the IP version that the pattern names has the rest of that version hashed by its addresses.
HashType with_addresses(HashType types, const flow::Pattern& pattern) {
    using enum HashType;
    for (const flow::Item& item : pattern) {
        if (is<flow::Vxlan, flow::Gre>(item)) break;
        if (is<flow::Ipv4>(item) && has(types, ipv4_tcp | ipv4_udp)) return types | ipv4;
        if (is<flow::Ipv6>(item) && has(types, ipv6_tcp | ipv6_udp)) return types | ipv6;
    }
    return types;
}

void resolve_rss(flow::Rule& rule, std::size_t destination, const Port::State& state) {
    auto& rss = std::get<flow::Rss>(rule.actions[destination]);
    check_queue(rule, destination, rss.queues.empty() ? 0 : *std::max_element(rss.queues.begin(), rss.queues.end()),
                state);
    if (const unsigned most = state.device->info().max_rss_table; rss.queues.size() > most) {
        refuse_action(rule, destination, EINVAL, format("lists {} queues", rss.queues.size()),
                      format("list {} at most", most));
    }
    try {
        RssConfig resolved = resolve(RssConfig{rss.types, rss.key, rss.symmetric}, 1, *state.device, state.name);
        rss.types = with_addresses(resolved.types, rule.pattern);
        rss.key = std::move(resolved.key);
    } catch (const Error& error) {
        refuse_action(rule, destination, error.code().value(), "is refused: " + error.cause(), error.remedy());
    }
}

flow::Rule checked(flow::Rule rule, const Port::State& state) {
    if (rule.priority >= flow::Rule::priorities) {
        throw flow::RuleError{Part::priority, 0, ENOTSUP, format("there is no priority {}", rule.priority),
                              format("give 0, which is first, to {}", flow::Rule::priorities - 1)};
    }
    const auto destination = find_only<flow::Queue, flow::Rss, flow::Drop, flow::ToKernel>(rule);
    const auto tag = find_only<flow::Mark, flow::Flag>(rule);
    find_only<flow::Count>(rule);
    if (!destination) {
        throw flow::RuleError{Part::rule, 0, EINVAL, "no action says where the frames go",
                              "add queue, rss, drop or send_to_kernel"};
    }
    const flow::Action& action = rule.actions[*destination];
    if (tag && is<flow::Drop, flow::ToKernel>(action)) {
        refuse_action(rule, *tag, EINVAL, format("would never be seen after {}", name_of(action)), "leave it out");
    }
    if (is<flow::Queue>(action)) check_queue(rule, *destination, std::get<flow::Queue>(action).index, state);
    if (is<flow::Rss>(action)) resolve_rss(rule, *destination, state);
    return rule;
}

}  // namespace

bool FlowRules::Entry::names_queue(unsigned queue) const noexcept {
    return std::ranges::any_of(rule.actions, [queue](const flow::Action& action) {
        const auto* const named = std::get_if<flow::Queue>(&action);
        return named != nullptr && named->index == queue;
    });
}

detail::FlowDriver& FlowRules::driver() const {
    if (detail::FlowDriver* const driver = port_.device->flows()) return *driver;
    throw flow::RuleError{
        Part::rule, 0, ENOTSUP,
        format("{} has neither flow rules nor isolation, as its driver is {}", port_.name, port_.device->info().driver),
        "use an mlx5 port"};
}

// The rule comes before the membership, so that none of a group's traffic floods the kernel.
flow::Id FlowRules::create(const flow::Rule& rule, const flow::Group* group, bool of_attachment) {
    detail::FlowDriver& card = driver();
    flow::Rule resolved = checked(rule, port_);
    if (resolved.name.empty()) resolved.name = format("flow rule {}", next_id_);
    Entry entry{rule, of_attachment, card.create(resolved)};
    if (group != nullptr) entry.membership = detail::join_group(*group, port_.device->info().interface);
    entries_.emplace_hint(entries_.end(), next_id_, std::move(entry));
    return next_id_++;
}

FlowRules::Entry& FlowRules::at(flow::Id id) {
    if (const auto found = entries_.find(id); found != entries_.end()) return found->second;
    throw Error{ENOENT, format("{} has no flow rule {}", port_.name, id), "list its rules to see their numbers"};
}

void FlowRules::destroy(flow::Id id) {
    at(id);
    entries_.erase(id);
}

void Port::validate_flow(const flow::Rule& rule) const {
    const auto lock = state().lock_present();
    detail::FlowDriver& driver = state_->rules.driver();
    driver.validate(checked(rule, *state_));
}

flow::Id Port::create_flow(const flow::Rule& rule) {
    const auto lock = state().lock_present();
    return state_->rules.create(rule, nullptr, false);
}

flow::Id Port::join(const flow::Group& group, const std::vector<flow::Action>& actions, unsigned priority) {
    const auto lock = state().lock_present();
    return state_->rules.create({detail::pattern_of(group), actions, priority}, &group, false);
}

void Port::destroy_flow(flow::Id id) {
    const std::lock_guard lock{state().mutex};
    state_->rules.destroy(id);
}

void Port::flush_flows() {
    const ControlMutex::LongLock lock{state().mutex};
    state_->rules.destroy_if([](const FlowRules::Entry& entry) { return !entry.of_attachment; });
}

std::map<flow::Id, flow::Rule> Port::flows() const {
    const std::lock_guard lock{state().mutex};
    std::map<flow::Id, flow::Rule> rules;
    for (const auto& [id, entry] : state_->rules.all()) {
        if (!entry.of_attachment) rules.emplace_hint(rules.end(), id, entry.rule);
    }
    return rules;
}

flow::Hits Port::query_flow(flow::Id id, bool reset) {
    const auto lock = state().lock_present();
    FlowRules::Entry& entry = state_->rules.at(id);
    if (!find_only<flow::Count>(entry.rule)) {
        const std::string name = entry.rule.name.empty() ? format("flow rule {}", id) : entry.rule.name;
        throw Error{ENOTSUP, format("{} of {} does not count", name, state_->name), "create it with the count action"};
    }
    const flow::Hits total = entry.on_card->hits();
    const flow::Hits hits{total.packets - entry.zero.packets, total.bytes - entry.zero.bytes};
    if (reset) entry.zero = total;
    return hits;
}

}  // namespace millrace
