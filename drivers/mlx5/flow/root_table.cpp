#include "flow/root_table.hpp"

#include <algorithm>

namespace millrace::mlx5 {

namespace {

// Nearly each has a mask of its own, and a kernel table has 9362 places for entries beyond its first six masks.
constexpr std::size_t max_cuts = 8192;

// Nothing comes behind the filter.
bool makes_holes(const Match& rule) { return rule.is_multicast() && priority_of(rule) != filter_priority; }

// A gate for each class is needed only to rank it among direct entries, and to meet another program's entry.
Placement place_root(const Match& rule, const RuleActions& actions, bool direct, const Holes& holes,
                     std::size_t most = max_cuts) {
    const bool by_class = direct || !(actions.classes.inner || makes_holes(rule));
    return place_in_kernel(rule, by_class ? actions.classes : Classes{}, holes, most);
}

void require_few(std::size_t cuts) {
    if (cuts <= max_cuts) return;
    throw flow::RuleError{
        flow::RuleError::Part::rule, 0, ENOSPC,
        format("keeping the rules for multicast MAC addresses ahead of later ones would take over {} entries",
               max_cuts),
        "match groups by their IP address alone; or use DevX, where only send_to_kernel costs such entries"};
}

FlowEntries::Actions actions_for(const RuleTable::State& rule, HashType traffic) {
    using Destination = RuleActions::Destination;
    if (!rule.direct) return {{.type = MLX5DV_FLOW_ACTION_DEST_DEVX, .obj = rule.targets.home->object().get()}};
    const RuleActions& own = *rule.actions;
    FlowEntries::Actions actions;
    if (own.tag) actions.push_back({.type = MLX5DV_FLOW_ACTION_TAG, .tag_value = *own.tag});
    if (own.destination == Destination::queues) actions.push_back(rule.targets.queues->tir_for(traffic).action);
    if (own.destination == Destination::drop) actions.push_back({.type = MLX5DV_FLOW_ACTION_DROP});
    if (own.destination == Destination::kernel) actions.push_back({.type = MLX5DV_FLOW_ACTION_DEFAULT_MISS});
    if (own.needs_counter) actions.push_back({.type = MLX5DV_FLOW_ACTION_COUNTERS_DEVX, .obj = own.counter->alone()});
    return actions;
}

}  // namespace

// In their order.
std::vector<RuleTable::Rule*> RootTable::those_cut_by(const Match& hole, bool direct) const {
    std::vector<Rule*> behind;
    for (const auto& [age, rule] : direct ? all_rules_ : direct_rules_) {
        const Match match = rule->first.unpack();
        if (kernel_priority_of(hole) < kernel_priority_of(match) && hole.overlaps(match)) behind.push_back(rule);
    }
    std::ranges::stable_sort(behind, {}, [](const Rule* rule) { return rule->first.rank; });
    return behind;
}

void RootTable::check(const Match& match, const RuleActions& actions) const {
    RuleTable::check(match, actions);
    const bool direct = must_be_direct(actions);
    if (holes_in(direct).empty() && !makes_holes(match)) return;
    std::size_t cuts = cuts_ + place_root(match, actions, direct, holes_in(direct)).cuts;
    for (const Rule* rule : makes_holes(match) ? those_cut_by(match, direct) : std::vector<Rule*>{}) {
        if (cuts > max_cuts) break;
        const State& state = rule->second;
        Holes holes = holes_in(state.direct);
        holes.emplace(UINT64_MAX, match);
        cuts += place_root(rule->first.unpack(), *state.actions, state.direct, holes).cuts - state.cuts;
    }
    require_few(cuts);
}

void RootTable::enrol(Rule& rule) {
    State& state = rule.second;
    state.direct = must_be_direct(*state.actions);
    all_rules_.emplace(state.age, &rule);
    if (state.direct) direct_rules_.emplace(state.age, &rule);
    update(rule);  // which counts its cuts
}

void RootTable::make_way_for(Rule& rule) {
    const Match match = rule.first.unpack();
    if (!makes_holes(match)) return;
    all_holes_.emplace(rule.second.age, match);
    if (rule.second.direct) direct_holes_.emplace(rule.second.age, match);
    update_those_behind(rule, Hole::opens);
}

void RootTable::forget(Rule& rule) noexcept {
    const std::uint64_t age = rule.second.age;
    all_rules_.erase(age);
    direct_rules_.erase(age);
    direct_holes_.erase(age);
    try {
        if (all_holes_.erase(age) != 0) update_those_behind(rule, Hole::closes);
    } catch (const std::exception& error) {
        report_lost_rule(error);
    }
    cuts_ -= rule.second.cuts;
}

void RootTable::put_on_card(Rule& rule) {
    State& state = rule.second;
    if (state.direct) return update(rule);
    RuleTable::put_on_card(rule);
    try {
        update(rule);
    } catch (const FlowEntries::Shared&) {
        const bool can_be_direct =
            type_ == prm::TableType::nic_rx && state.actions->is_plain() && !state.actions->needs_counter;
        if (!can_be_direct || makes_holes(rule.first.unpack())) throw;
        go_direct(rule);
    }
}

// The kernel joins like entries of two programs in one, and some cards let that lead to just one table.
void RootTable::go_direct(Rule& rule) {
    State& state = rule.second;
    require_few(cuts_ - state.cuts + place_root(rule.first.unpack(), *state.actions, true, all_holes_).cuts);
    direct_rules_.emplace(state.age, &rule);
    state.direct = true;
    try {
        update(rule);
    } catch (...) {
        state.direct = false;
        direct_rules_.erase(state.age);
        throw;
    }
    state.entries.clear();
    if (state.actions->counter && !lacks_a_counter_.exchange(true))
        report_uncounted(
            format("{}: another program takes the same frames, and the card can count for only one", context_.name()));
}

// The new entries are made before the old ones go, so a frame that both take is never missed.
void RootTable::update(Rule& rule) {
    State& state = rule.second;
    const Placement placement =
        place_root(rule.first.unpack(), *state.actions, state.direct, holes_in(state.direct), SIZE_MAX / 2);
    std::vector<FlowEntries::Claim> claims;
    for (const Piece& piece : placement.pieces) {
        if (state.active) claims.push_back(entries_.claim(piece.match, &state, actions_for(state, piece.traffic)));
    }
    state.claims = std::move(claims);
    cuts_ += placement.cuts - std::exchange(state.cuts, placement.cuts);
}

// A frame in a hole must not meet a later rule that lacks it. So holes open from the back, and close from the front.
void RootTable::update_those_behind(const Rule& rule, Hole hole) {
    std::vector<Rule*> behind = those_cut_by(rule.first.unpack(), rule.second.direct);
    if (hole == Hole::opens) std::ranges::reverse(behind);
    for (Rule* each : behind) update(*each);
}

}  // namespace millrace::mlx5
