// All rules of a port, in order, and the card's entries that carry them out.
#pragma once

#include "backend.hpp"
#include "flow/counter.hpp"
#include "flow/placement.hpp"
#include "flow/rule_table.hpp"

namespace millrace::mlx5 {

/// What a rule does with its frames.
struct Fate {
    enum class Kind : std::uint8_t { deliver, drop, kernel };

    Kind kind = Kind::deliver;
    /// The classes of traffic that need a destination of their own.
    HashType hashed = HashType::none;
    std::uint32_t tag = 0;
    std::shared_ptr<FlowCounter> counter;
    /// False if the counter is the driver's own idea, which the rule can do without.
    bool needs_counter = false;
};

class RuleSet {
public:
    struct State {
        std::string name;
        Fate fate;
        bool active = false;
        std::shared_ptr<Spreader> spreader;
        std::size_t cuts = 0;
        std::vector<RuleTable::Claim> claims;
    };
    using Rule = std::pair<const Match, State>;
    using Place = std::map<Match, State>::iterator;

    explicit RuleSet(const Context& context) : table_{context} {}

    /// Throws a flow::RuleError if the rule repeats another, or would take too many entries.
    void check(const Match& match, HashType hashed) const;
    /// Checks it too. An inactive rule only keeps its place. `name` is for messages.
    Place add(const Match& match, std::string name, Fate fate, bool active, std::shared_ptr<Spreader> spreader);
    void remove(Place place) noexcept;

    /// Puts the rule on the card. Only Fate::Kind::deliver needs a spreader.
    void activate(Rule& rule, std::shared_ptr<Spreader> spreader);
    static void deactivate(Rule& rule) noexcept;

    bool lacks_a_counter() const noexcept { return table_.lacks_a_counter(); }

private:
    enum class Hole : std::uint8_t { opens, closes };

    void update(Rule& rule);
    void update_those_behind(const Match& match, Hole hole);

    RuleTable table_;
    std::map<Match, State> rules_;
    std::vector<const Match*> multicast_rules_;
    std::size_t cuts_ = 0;
};

}  // namespace millrace::mlx5
