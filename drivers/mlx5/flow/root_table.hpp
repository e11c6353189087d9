// Group 0, which is the kernel's root table. A frame that none of its entries takes goes on to the kernel.
//
// With DevX, an entry there is only a gate to a table of our own, where the rule has the same match again and its real
// actions. That table has all actions, counters that no other program shares, and an order that we choose.
//
// A direct entry has its actions itself. Verbs has no other kind, and only that kind can leave a frame to the kernel.
// The kernel puts entries for multicast MAC addresses in one last table, in no dependable order. Among gates that does
// no harm. But where either is direct, such a rule's frames are cut out of each rule that should come after it.
#pragma once

#include "flow/rule_table.hpp"

namespace millrace::mlx5 {

class RootTable final : public RuleTable {
public:
    RootTable(const Context& context, prm::TableType type, const Match& scope, bool has_own_table)
        : entries_{context, type, scope}, context_{context}, type_{type}, has_own_table_{has_own_table} {}

    void check(const Match& match, const RuleActions& actions) const override;
    /// Such a rule needs no Targets::home, and a counter that is alone.
    bool must_be_direct(const RuleActions& actions) const noexcept {
        return !has_own_table_ || actions.destination == RuleActions::Destination::kernel;
    }
    bool lacks_a_counter() const noexcept { return lacks_a_counter_; }

private:
    enum class Hole : std::uint8_t { opens, closes };

    void put_on_card(Rule& rule) override;
    void enrol(Rule& rule) override;
    void make_way_for(Rule& rule) override;
    void forget(Rule& rule) noexcept override;

    const Holes& holes_in(bool direct) const noexcept { return direct ? all_holes_ : direct_holes_; }
    std::vector<Rule*> those_cut_by(const Match& hole, bool direct) const;
    void go_direct(Rule& rule);
    void update(Rule& rule);
    void update_those_behind(const Rule& rule, Hole hole);

    FlowEntries entries_;
    const Context& context_;
    const prm::TableType type_;
    const bool has_own_table_;
    Holes all_holes_, direct_holes_;
    std::map<std::uint64_t, Rule*> all_rules_, direct_rules_;  // by age
    std::size_t cuts_ = 0;
    std::atomic<bool> lacks_a_counter_{false};
};

}  // namespace millrace::mlx5
