#include "flow/rule_table.hpp"

namespace millrace::mlx5 {

namespace {

devx::Fte fte_for(const RuleActions& actions, const Targets& targets, HashType traffic) {
    using Destination = RuleActions::Destination;
    using prm::SetFte;
    const auto number_of = [](const auto& object) { return object ? std::optional{object->number()} : std::nullopt; };
    devx::Fte fte{.action = (actions.rewriting.decapsulates ? SetFte::decap : 0) |
                            (actions.rewriting.pops_vlan ? SetFte::pop_vlan : 0),
                  .tag = actions.tag.value_or(0),
                  .pushed_tag = actions.rewriting.pushed_tag,
                  .reformat = number_of(targets.reformat),
                  .modify_header = number_of(targets.modify_header)};
    if (actions.destination == Destination::wire) fte.action |= SetFte::allow;
    if (actions.destination == Destination::drop && !targets.mirror) fte.action |= SetFte::drop;
    if (actions.destination == Destination::vport) fte.vport = actions.vport;
    if (actions.counter) fte.counter = actions.counter->id();
    if (targets.mirror) fte.mirror_tir = targets.mirror->tir_for(HashType::none).number;
    if (targets.queues) fte.tir = targets.queues->tir_for(traffic).number;
    if (targets.next) fte.table = targets.next->object().number();
    fte.ignores_level = targets.next && targets.next->level() <= targets.home->level();
    return fte;
}

}  // namespace

void RuleTable::Remover::operator()(Rule* rule) const noexcept {
    table->forget(*rule);
    table->rules_.erase(place);
}

void RuleTable::check(const Match& match, const RuleActions& /*actions*/) const {
    const auto same = rules_.find(PackedMatch{match});
    if (same == rules_.end()) return;
    throw flow::RuleError{flow::RuleError::Part::rule, 0, EEXIST,
                          format("{} has the same pattern and priority", same->second.name),
                          "destroy that first, or use another priority"};
}

RuleTable::Handle RuleTable::add(const Match& match, std::string name, std::shared_ptr<const RuleActions> actions,
                                 std::optional<Targets> targets) {
    check(match, *actions);
    const auto place = rules_.emplace(match, State{std::move(name), std::move(actions), rules_added_++}).first;
    Handle added{&*place, {this, place}};
    enrol(*added);
    if (targets) activate(*added, std::move(*targets));
    make_way_for(*added);
    return added;
}

void RuleTable::activate(Rule& rule, Targets targets) try {
    rule.second.targets = std::move(targets);
    rule.second.active = true;
    put_on_card(rule);
} catch (...) {
    deactivate(rule);
    throw;
}

void RuleTable::deactivate(Rule& rule) noexcept {
    State& state = rule.second;
    state.active = false;
    state.claims.clear();
    state.entries.clear();
    state.targets = {};
}

void RuleTable::put_on_card(Rule& rule) {
    State& state = rule.second;
    for (const Piece& piece : place(rule.first.unpack(), state.actions->classes).pieces)
        state.entries.push_back(
            state.targets.home->add(piece.match, fte_for(*state.actions, state.targets, piece.traffic)));
}

}  // namespace millrace::mlx5
