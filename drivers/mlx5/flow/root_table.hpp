// The receive table of group 0, which is the kernel's: a port's rules in order, and the entries that carry them out.
#pragma once

#include "flow/actions.hpp"
#include "flow/flow_entries.hpp"
#include "flow/placement.hpp"
#include "queues/backend.hpp"

namespace millrace::mlx5 {

class RootTable {
public:
    struct State {
        std::string name;
        RuleActions actions;
        bool active = false;
        std::shared_ptr<RssContext> rss_context{};
        std::uint64_t age = 0;  // later rules have greater ones
        std::size_t cuts = 0;
        std::vector<FlowEntries::Claim> claims{};
    };
    using Rules = std::map<Match, State>;
    using Rule = Rules::value_type;

    struct Remover {
        RootTable* table;
        Rules::iterator place;
        void operator()(Rule* /*unused*/) const noexcept { table->remove(place); }
    };
    using Handle = std::unique_ptr<Rule, Remover>;

    explicit RootTable(const Context& context) : entries_{context} {}

    /// Throws a flow::RuleError if the rule repeats another, or would take too many entries.
    void check(const Match& match, HashType hashed) const;
    /// Checks it too. An inactive rule only keeps its place.
    Handle add(const Match& match, State state);
    /// Those that take a frame first come first.
    Rules& rules() noexcept { return rules_; }

    /// Puts the rule on the card. It needs an RssContext if its destination is queues.
    void activate(Rule& rule, std::shared_ptr<RssContext> rss_context);
    static void deactivate(Rule& rule) noexcept;

    bool lacks_a_counter() const noexcept { return entries_.lacks_a_counter(); }

private:
    enum class Hole : std::uint8_t { opens, closes };

    void remove(Rules::iterator place) noexcept;
    void update(Rule& rule);
    void update_those_behind(const Match& match, Hole hole);

    FlowEntries entries_;
    Rules rules_;
    std::vector<const Match*> multicast_rules_;
    std::size_t cuts_ = 0;
    std::uint64_t rules_added_ = 0;
};

}  // namespace millrace::mlx5
