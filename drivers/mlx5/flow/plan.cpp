#include "flow/plan.hpp"

#include <set>

#include "flow/pattern.hpp"

namespace millrace::mlx5 {

namespace {

template <typename Kind>
[[noreturn]] void refuse_its(const flow::Rule& rule, int number, const std::string& cause, const std::string& remedy) {
    const auto found =
        std::ranges::find_if(rule.actions, [](const flow::Action& each) { return detail::is<Kind>(each); });
    detail::refuse_action(rule, found - rule.actions.begin(), number, cause, remedy);
}

void check_table(const flow::Table& table, const SteeringAbilities& card) {
    if (card.of(table).exist || table == flow::Table{}) return;
    throw flow::RuleError{
        flow::RuleError::Part::table, 0, ENOTSUP,
        format("{} need DevX, and this port uses Verbs", table.group != 0 ? "groups above 0" : "egress rules"),
        "allow DevX, and do not give dv_flow_en=0"};
}

void check_destinations(const flow::Rule& rule, const RuleActions& actions, const TableAbilities& card,
                        const Destinations& destinations) {
    using Destination = RuleActions::Destination;
    if (actions.destination == Destination::kernel && !actions.is_plain())
        refuse_its<flow::ToKernel>(rule, ENOTSUP, "cannot be rewritten or sampled", "leave the other actions out");
    if (actions.destination == Destination::group && !card.ignores_levels &&
        FlowTable::level_for(actions.group, card) <= FlowTable::level_for(rule.table.group, card)) {
        const unsigned last = FlowTable::level_for(UINT32_MAX, card) - FlowTable::level_for(0, card);
        refuse_its<flow::Jump>(rule, ENOTSUP,
                               format("cannot go from group {} to group {} in this direction on this card",
                                      rule.table.group, actions.group),
                               format("number the groups from 1 to {}, in the order that frames pass them", last));
    }
    const auto is_ring = [](const Destinations::Attached* queue) { return queue != nullptr && !queue->is_hairpin; };
    if (actions.mirror && (is_ring(destinations.find(*actions.mirror)) || is_ring(destinations.find(actions))))
        refuse_its<flow::Mirror>(rule, ENOTSUP, "cannot go with a stream ring or direct queues",
                                 "jump to another group for those");
}

// As in DPDK, a rule that names no source is for its own port's frames.
void settle_source(const flow::Rule& rule, RulePlan& plan, const Eswitch& eswitch, std::uint16_t own_vport) {
    const auto named =
        std::ranges::find_if(rule.pattern, [](const auto& item) { return detail::is<flow::SourceVport>(item); });
    std::optional<std::uint16_t> source;
    if (named != rule.pattern.end()) {
        if (const auto vport = std::get<flow::SourceVport>(*named).vport; vport.mask != 0) source = vport.value;
    } else if (rule.table.group == 0) {
        source = own_vport;
        for (Match& match : plan.matches) match.narrow(from_vport(eswitch, own_vport));
    }
    if (plan.actions.destination == RuleActions::Destination::vport && source == plan.actions.vport)
        refuse_its<flow::ToVport>(rule, ENOTSUP, "would send frames back where they came from",
                                  "use a hairpin queue for that");
}

/// Empty unless all its queues are hairpins that send on this same port.
std::set<std::uint32_t> own_senders(const RuleActions& actions, const Destinations& destinations) {
    std::set<std::uint32_t> senders;
    for (const unsigned number : actions.queues) {
        const Destinations::Attached* const queue = destinations.find(number);
        if (queue == nullptr || !queue->own_sender) return {};
        senders.insert(*queue->own_sender);
    }
    return senders;
}

// A hairpin turns register B into register A, by which the send rule knows its frames.
RulePlan send_half(Rewriting on_send, const std::set<std::uint32_t>& senders, std::uint32_t serial) {
    RulePlan plan{
        {Direction::tx, 0}, {}, {.destination = RuleActions::Destination::wire, .rewriting = std::move(on_send)}};
    for (const std::uint32_t sender : senders) {
        Match& match = plan.matches.emplace_back();  // of the first rank
        match.require(prm::MatchParameters::misc, prm::MatchMisc::source_sqn, sender);
        match.require(prm::MatchParameters::misc2, prm::MatchMisc2::metadata_reg_a, serial);
    }
    return plan;
}

}  // namespace

std::vector<RulePlan> plan_rule(const flow::Rule& rule, const SteeringAbilities& card, const Destinations& destinations,
                                std::uint16_t own_vport, std::uint32_t serial) {
    check_table(rule.table, card);
    RulePlan own{rule.table, translate(rule.pattern, card, rule.table), translate_actions(rule, card)};
    if (rule.table.transfer && card.eswitch != nullptr) settle_source(rule, own, *card.eswitch, own_vport);
    for (Match& match : own.matches) match = at_priority(match, rule.priority);
    const std::set<std::uint32_t> senders = own_senders(own.actions, destinations);
    auto [rewriting, on_send] = translate_rewriting(rule, own.matches.front(), card, !senders.empty());
    own.actions.rewriting = std::move(rewriting);
    check_destinations(rule, own.actions, card.of(rule.table), destinations);
    std::vector<RulePlan> plans;
    if (!on_send.empty()) {
        constexpr std::uint32_t unlike_meta = 0xe0000000;
        own.actions.rewriting.set(prm::ModifyField::reg_b, unlike_meta ^ serial);
        plans.push_back(send_half(std::move(on_send), senders, unlike_meta ^ serial));
    }
    plans.push_back(std::move(own));
    return plans;
}

void Jumps::check(const flow::Rule& rule) const {
    const auto* const jump = detail::action_in<flow::Jump>(rule);
    const prm::TableType type = type_of(rule.table);
    const unsigned own = rule.table.group;
    if (jump == nullptr || own == 0 || ways_.all().contains({type, own, jump->group})) return;
    std::set<unsigned> reached{jump->group};
    for (std::vector<unsigned> open{jump->group}; !open.empty();) {
        const unsigned from = open.back();
        open.pop_back();
        const auto last = ways_.all().upper_bound({type, from, UINT32_MAX});
        for (auto way = ways_.all().lower_bound({type, from, 0}); way != last; ++way) {
            if (const unsigned to = std::get<2>(way->first); reached.insert(to).second) open.push_back(to);
        }
    }
    if (!reached.contains(own)) return;
    refuse_its<flow::Jump>(rule, ELOOP, format("would close a circle, as group {} leads to group {}", jump->group, own),
                           "give a group that the frame has not passed");
}

std::shared_ptr<void> Jumps::add(const flow::Rule& rule) {
    const auto* const jump = detail::action_in<flow::Jump>(rule);
    if (jump == nullptr) return nullptr;
    return ways_.get({type_of(rule.table), rule.table.group, jump->group}, [] { return std::make_unique<bool>(); });
}

}  // namespace millrace::mlx5
