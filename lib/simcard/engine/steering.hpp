// The kernel's bypass flow tables, with the order and the merging that they really have.
#pragma once

#include <list>
#include <set>
#include <unordered_map>

#include "engine/spreading.hpp"
#include "packet/match_key.hpp"

namespace simcard {

/// Tables are searched in rising order. Each of the 16 priorities has two, the first for rules that let frames go on.
namespace flow_table {
inline constexpr unsigned priorities = 16, multicast = 2 * priorities, leftovers = multicast + 1,
                          sniffer = leftovers + 1;
constexpr unsigned of(unsigned priority, bool goes_on = false) { return 2 * priority + (goes_on ? 0 : 1); }
}  // namespace flow_table

struct RuleSpec {
    enum class Fate : std::uint8_t { queue, drop, kernel };
    unsigned table = 0;
    MatchKey mask{}, value{};
    Fate fate = Fate::queue;
    std::shared_ptr<Tir> destination;
    std::optional<std::uint32_t> tag;
    std::shared_ptr<FlowCounter> counter;
};

class Rule;

/// Rules of one table with the same mask and value share an entry, and each gets its copy of a frame.
struct FlowEntry {
    std::vector<const Rule*> rules;
    unsigned group_start = 0;
};

class FlowTable {
public:
    void add(const Rule& rule);
    void remove(const Rule& rule);
    const FlowEntry* find(const MatchKey& key) const;
    bool empty() const { return masks_.empty(); }

private:
    struct TextHash : std::hash<std::string_view> {
        using is_transparent = void;
    };
    /// A run of positions for one mask. Among overlapping masks, the lowest position wins.
    struct Group {
        unsigned size = 0, used = 0;
    };
    struct Mask {
        MatchKey bits;
        std::vector<unsigned> words;  // those of `bits` that are not zero
        std::unordered_map<std::string, FlowEntry, TextHash, std::equal_to<>> entries;
        std::map<unsigned, Group> groups;
        std::set<unsigned> open_groups;  // those with room

        std::string_view apply(const MatchKey& key, MatchKey& scratch) const;
    };
    static constexpr unsigned capacity = 65536, large_groups = 6;

    std::list<Mask>::iterator mask_for(const MatchKey& bits);
    unsigned place(Mask& mask);
    void release(Mask& mask, unsigned start);

    std::list<Mask> masks_;
    std::map<unsigned, unsigned> gaps_{{0, capacity}};
    unsigned large_groups_used_ = 0;
};

class Rule : public ObjectOf<Kind::flow> {
public:
    Rule(Owner owner, RuleSpec rule_spec);
    ~Rule() override;

    const RuleSpec spec;
    /// The matcher and the queue pair that it was made from, which the kernel keeps in use.
    std::vector<std::shared_ptr<Object>> origins;
};

struct Matcher : ObjectOf<Kind::matcher> {
    using ObjectOf::ObjectOf;
    MatchKey mask{};
    unsigned criteria = 0, priority = 0;
};

}  // namespace simcard
