// Linux's placement of programs' rules in flow tables, with the order and the merging that it really has.
#pragma once

#include <set>

#include "kernel/channel.hpp"

namespace simcard {

/// Tables are searched in rising order. Each of the 16 priorities has two, the first for rules that let frames go on.
/// The interface's own tables come next, and the leftovers behind those. A sniffer is beside them all.
namespace level {
inline constexpr unsigned priorities = 16, multicast = 2 * priorities, interface = multicast + 1,
                          leftovers = interface + 1, sniffer = leftovers + 1;
constexpr unsigned of(unsigned priority, bool goes_on = false) { return 2 * priority + (goes_on ? 0 : 1); }
}  // namespace level

struct RuleSpec {
    enum class Action : std::uint8_t { forward, drop, kernel, send };
    /// The numbers of firmware objects, or 0.
    struct Rewriting {
        std::uint32_t modify_header = 0, reformat = 0;
        bool decapsulates = false;

        bool operator==(const Rewriting&) const = default;
    };

    unsigned level = 0;
    MatchKey mask{}, value{};
    /// A bit for each section of the mask that counts.
    unsigned criteria = 0;
    Action action = Action::forward;
    std::uint32_t tir = 0, table = 0, counter = 0;
    Rewriting rewriting{};
    std::optional<std::uint32_t> tag;
};

class Steering {
    struct Table;
    struct Mask;
    struct Entry;

public:
    /// On the card for as long as it lives.
    class Rule {
    public:
        Rule(Steering& steering, const RuleSpec& spec);
        Rule(const Rule&) = delete;
        Rule& operator=(const Rule&) = delete;
        ~Rule();

    private:
        friend class Steering;
        std::shared_ptr<Table> next_;
        std::shared_ptr<Entry> entry_;
        const std::uint32_t tir_, table_, counter_;
    };

    Steering(const CommandChannel& channel, TableType type) : channel_{channel}, type_{type} {}
    bool has_rules() const { return !tables_.empty(); }

private:
    std::shared_ptr<Table> table(unsigned level);
    /// Makes the table before `level` lead to the first from there on.
    void relink(unsigned level) const;
    void take_port() const;

    const CommandChannel& channel_;
    const TableType type_;
    std::map<unsigned, Table*> tables_;
};

}  // namespace simcard
