#include "flow/actions.hpp"

#include "datapath/rx_fields.hpp"
#include "prm/contexts.hpp"

namespace millrace::mlx5 {

namespace {

// The tag 0 means that there is none, so a mark is stored one higher.
constexpr std::uint32_t max_mark = flag_only_tag - 2;

struct ActionTranslator {
    using Destination = RuleActions::Destination;

    void require_devx() const {
        if (card.of(rule.table).exist) return;
        detail::refuse_action(rule, index, ENOTSUP, "needs DevX, and this port uses Verbs",
                              "leave it out, or allow DevX and do not give dv_flow_en=0");
    }

    void add(const auto& /*rewriting*/) const { require_devx(); }
    void add(const flow::Queue& queue) {
        actions.queues = {queue.index};
        actions.key.resize(prm::TirContext::rx_hash_toeplitz_key.count);
    }
    void add(const flow::Rss& rss) {
        const bool decapsulates = detail::action_in<flow::Decap>(rule) != nullptr;
        if (rss.inner && !card.looks_into_tunnels)
            detail::refuse_action(rule, index, ENOTSUP, "cannot hash inner headers on this card", "give level 1");
        actions.queues = {rss.queues.begin(), rss.queues.end()};
        actions.classes = {rss.types, rss.inner || decapsulates};
        actions.key = rss.key;
        if (rss.inner && !decapsulates) actions.tunnels = Tunnels::hashed;
    }
    void add(const flow::Drop& /*unused*/) { actions.destination = Destination::drop; }
    void add(const flow::ToKernel& /*unused*/) {
        if (rule.table.group != 0) {
            detail::refuse_action(rule, index, ENOTSUP, "works only in group 0, as no way leads back from another",
                                  "put it there, before the jump");
        }
        actions.destination = Destination::kernel;
    }
    void add(const flow::Jump& jump) {
        require_devx();
        actions.destination = Destination::group;
        actions.group = jump.group;
    }
    void add(const flow::ToVport& to) {
        if (card.eswitch == nullptr || (card.eswitch->find(to.vport) == nullptr && to.vport != card.eswitch->manager)) {
            detail::refuse_action(rule, index, EINVAL,
                                  format("names vport {}, which the switch does not have", to.vport),
                                  "take it from the port's info");
        }
        actions.destination = Destination::vport;
        actions.vport = to.vport;
    }
    void add(const flow::Flag& /*unused*/) { actions.tag = flag_only_tag; }
    void add(const flow::Mark& mark) {
        if (mark.id > max_mark) {
            detail::refuse_action(rule, index, EINVAL,
                                  format("has the id {}, and the card's tags have 24 bits", mark.id),
                                  format("give {} at most", max_mark));
        }
        actions.tag = mark.id + 1;
    }
    void add(const flow::Count& /*unused*/) {
        require_devx();
        actions.needs_counter = true;
    }
    void add(const flow::Age& /*unused*/) { add(flow::Count{}); }
    void add(const flow::Mirror& mirror) {
        require_devx();
        actions.mirror = mirror.queue.index;
    }

    const flow::Rule& rule;
    const SteeringAbilities& card;
    std::size_t index = 0;
    RuleActions actions{.destination = rule.table.direction == Direction::tx ? Destination::wire : Destination::queues};
};

}  // namespace

RuleActions translate_actions(const flow::Rule& rule, const SteeringAbilities& card) {
    ActionTranslator translator{rule, card};
    for (; translator.index < rule.actions.size(); ++translator.index)
        std::visit([&](const auto& action) { translator.add(action); }, rule.actions[translator.index]);
    RuleActions& actions = translator.actions;
    // As in DPDK, a rule that names a tunnel has its frames' types and checksums be those of the inner packet.
    const bool keeps_tunnel = detail::start_of_inner(rule.pattern) && detail::action_in<flow::Decap>(rule) == nullptr;
    const bool is_polled = actions.queues.empty() || actions.queues.front() < detail::first_hairpin_queue;
    if (keeps_tunnel && is_polled && card.looks_into_tunnels)
        actions.tunnels = std::max(actions.tunnels, Tunnels::parsed);
    return std::move(actions);
}

}  // namespace millrace::mlx5
