// The rules of one direction and group, in order, and their entries in a flow table of our own.
#pragma once

#include "flow/actions.hpp"
#include "flow/flow_entries.hpp"
#include "flow/flow_table.hpp"

namespace millrace::mlx5 {

/// The objects that a rule's entries name. Rules share them. Those that it does not need are null.
struct Targets {
    std::shared_ptr<FlowTable> home{}, next{};
    std::shared_ptr<RssContext> queues{}, mirror{};
    std::shared_ptr<devx::Object> modify_header{}, reformat{};
};

class RuleTable {
public:
    struct State {
        std::string name;
        std::shared_ptr<const RuleActions> actions;
        std::uint64_t age = 0;  // later rules have greater ones
        bool active = false;
        Targets targets{};
        std::vector<FlowTable::Entry> entries{};
        // For RootTable.
        bool direct = false;
        std::size_t cuts = 0;
        std::vector<FlowEntries::Claim> claims{};
    };
    using Rules = std::map<PackedMatch, State>;
    using Rule = Rules::value_type;

    struct Remover {
        RuleTable* table;
        Rules::iterator place;
        void operator()(Rule* /*unused*/) const noexcept;
    };
    using Handle = std::unique_ptr<Rule, Remover>;

    RuleTable() = default;
    RuleTable(const RuleTable&) = delete;
    RuleTable& operator=(const RuleTable&) = delete;
    virtual ~RuleTable() = default;

    /// Throws a flow::RuleError if the rule repeats another, or would take too many entries.
    virtual void check(const Match& match, const RuleActions& actions) const;
    /// Checks it too. Without targets it only keeps its place.
    Handle add(const Match& match, std::string name, std::shared_ptr<const RuleActions> actions,
               std::optional<Targets> targets);
    /// Those that take a frame first come first.
    Rules& rules() noexcept { return rules_; }

    /// Puts the rule on the card, or leaves it off.
    void activate(Rule& rule, Targets targets);
    static void deactivate(Rule& rule) noexcept;

protected:
    virtual void put_on_card(Rule& rule);
    /// Around a rule's life in the table: before and after it first goes on the card, and before it goes.
    virtual void enrol(Rule& /*rule*/) {}
    virtual void make_way_for(Rule& /*rule*/) {}
    virtual void forget(Rule& /*rule*/) noexcept {}

    Rules rules_;

private:
    std::uint64_t rules_added_ = 0;
};

}  // namespace millrace::mlx5
