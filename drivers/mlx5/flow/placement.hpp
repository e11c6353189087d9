// Which entries in which of the kernel's tables make a rule take its frames, in its turn.
//
// Each priority has three tables, for matches that name an IP protocol, an EtherType, or neither. That lets a rule
// which hashes have an entry for each class of traffic, and keeps DPDK's order among rules of one priority.
//
// A rule for multicast MAC addresses ends up in one last table, where entries have no dependable order. So its frames
// are cut out of every rule that should come after it.
#pragma once

#include <millrace/flow.hpp>

#include "flow/match.hpp"

namespace millrace::mlx5 {

/// That of the port's filter, behind all flow rules.
inline constexpr unsigned filter_priority = flow::Rule::priorities;
inline constexpr unsigned tables_per_priority = 3;

/// `match`, with its table chosen.
Match at_priority(Match match, unsigned priority);
inline unsigned priority_of(const Match& match) noexcept { return match.table / tables_per_priority; }

struct Piece {
    Match match;
    HashType traffic;
};

struct Placement {
    /// The most specific come first.
    std::vector<Piece> pieces;
    /// How many of them are there only because of holes.
    std::size_t cuts = 0;
};

/// Gives up once there are more than `max_cuts`. Of `multicast_rules`, those in earlier tables make holes.
Placement place(const Match& rule, HashType hashed, std::span<const Match* const> multicast_rules,
                std::size_t max_cuts);

}  // namespace millrace::mlx5
