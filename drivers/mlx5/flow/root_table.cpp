#include "flow/root_table.hpp"

#include <algorithm>

namespace millrace::mlx5 {

namespace {

// Nearly each has a mask of its own, and a kernel table has 9362 places for entries beyond its first six masks.
constexpr std::size_t max_cuts = 8192;

// Nothing comes behind the filter.
bool makes_holes(const Match& rule) { return rule.is_multicast() && priority_of(rule) != filter_priority; }
bool is_cut_by(const Match& rule, const Match& hole) { return hole.table < rule.table && hole.overlaps(rule); }

FlowEntries::Actions actions_for(const RootTable::State& rule, HashType traffic) {
    using enum RuleActions::Destination;
    FlowEntries::Actions actions = rule.actions.steps;
    switch (rule.actions.destination) {
        case queues: actions.push_back(rule.rss_context->destination(traffic)); break;
        case drop: actions.push_back({.type = MLX5DV_FLOW_ACTION_DROP}); break;
        case kernel: actions.push_back({.type = MLX5DV_FLOW_ACTION_DEFAULT_MISS}); break;
    }
    if (const auto& counter = rule.actions.counter)
        actions.push_back({.type = MLX5DV_FLOW_ACTION_COUNTERS_DEVX, .obj = counter->get()});
    return actions;
}

}  // namespace

void RootTable::check(const Match& match, HashType hashed) const {
    using Part = flow::RuleError::Part;
    if (const auto same = rules_.find(match); same != rules_.end()) {
        throw flow::RuleError{Part::rule, 0, EEXIST, format("{} has the same pattern and priority", same->second.name),
                              "destroy that first, or use another priority"};
    }
    if (multicast_rules_.empty() && !makes_holes(match)) return;
    std::size_t cuts = cuts_ + place(match, hashed, multicast_rules_, max_cuts).cuts;
    if (makes_holes(match)) {
        std::vector<const Match*> holes = multicast_rules_;
        holes.push_back(&match);
        for (const auto& [other, state] : rules_) {
            if (cuts > max_cuts || !is_cut_by(other, match)) continue;
            cuts += place(other, state.actions.hashed, holes, max_cuts).cuts - state.cuts;
        }
    }
    if (cuts <= max_cuts) return;
    throw flow::RuleError{
        Part::rule, 0, ENOSPC,
        format("keeping the rules for multicast MAC addresses ahead of later ones would take over {} entries",
               max_cuts),
        "match groups by their IP address alone, or give the later rules a unicast destination and isolate the port"};
}

RootTable::Handle RootTable::add(const Match& match, State state) {
    check(match, state.actions.hashed);
    state.age = rules_added_++;
    const auto place = rules_.emplace(match, std::move(state)).first;
    Handle added{&*place, {this, place}};
    update(*added);
    if (makes_holes(match)) {
        multicast_rules_.push_back(&added->first);
        update_those_behind(match, Hole::opens);
    }
    return added;
}

void RootTable::remove(Rules::iterator place) noexcept {
    const Rule& rule = *place;
    if (std::erase(multicast_rules_, &rule.first) != 0) {
        try {
            update_those_behind(rule.first, Hole::closes);
        } catch (const std::exception& error) {
            report_lost_rule(error);
        }
    }
    cuts_ -= rule.second.cuts;
    rules_.erase(place);
}

void RootTable::activate(Rule& rule, std::shared_ptr<RssContext> rss_context) {
    rule.second.rss_context = std::move(rss_context);
    rule.second.active = true;
    update(rule);
}

void RootTable::deactivate(Rule& rule) noexcept {
    rule.second.active = false;
    rule.second.claims.clear();
    rule.second.rss_context.reset();
}

// The new entries are made before the old ones go, so a frame that both take is never missed.
void RootTable::update(Rule& rule) {
    State& state = rule.second;
    const Placement placement = place(rule.first, state.actions.hashed, multicast_rules_, SIZE_MAX / 2);
    std::vector<FlowEntries::Claim> claims;
    for (const Piece& piece : placement.pieces) {
        if (!state.active) break;
        claims.push_back(
            entries_.claim(piece.match, &state, actions_for(state, piece.traffic), state.actions.needs_counter));
    }
    state.claims = std::move(claims);
    cuts_ += placement.cuts - std::exchange(state.cuts, placement.cuts);
}

// A frame in a hole must not meet a later rule that lacks it. So holes open from the back, and close from the front.
void RootTable::update_those_behind(const Match& match, Hole hole) {
    std::vector<Rule*> behind;
    for (Rule& rule : rules_) {
        if (is_cut_by(rule.first, match)) behind.push_back(&rule);
    }
    if (hole == Hole::opens) std::reverse(behind.begin(), behind.end());
    for (Rule* rule : behind) update(*rule);
}

}  // namespace millrace::mlx5
