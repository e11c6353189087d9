// Which entries, of which ranks, make a rule take its frames in its turn.
//
// Within a priority, a match that names an IP protocol ranks first, then one that names an EtherType, then the rest;
// and within those the same goes for inner headers. That lets a rule which hashes have an entry for each class of
// traffic, and keeps DPDK's order among rules of one priority. The kernel has a table for each outer depth.
#pragma once

#include <map>

#include <millrace/flow.hpp>

#include "flow/match.hpp"

namespace millrace::mlx5 {

/// That of the port's filter, behind all flow rules of group 0.
inline constexpr unsigned filter_priority = flow::Rule::priorities;
inline constexpr unsigned depths = 3;
/// One more than the inner depths, which leaves rank 0 to the driver's own rules.
inline constexpr unsigned ranks_per_depth = depths + 1;

/// `match`, with its rank chosen.
Match at_priority(Match match, unsigned priority);
inline unsigned priority_of(const Match& match) noexcept { return match.rank / (depths * ranks_per_depth); }
inline unsigned kernel_priority_of(const Match& match) noexcept { return match.rank / ranks_per_depth; }

/// The classes of traffic that need a TIR of their own.
struct Classes {
    HashType hashed = HashType::none;
    bool inner = false;  // they are told apart by the inner headers
};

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

/// Matches to cut out, in a dependable order.
using Holes = std::map<std::uint64_t, Match>;

/// In a table of our own.
Placement place(const Match& rule, Classes classes);
/// In the kernel's. Those of `holes` that rank before the rule are cut out. Gives up after `max_cuts`.
Placement place_in_kernel(const Match& rule, Classes classes, const Holes& holes, std::size_t max_cuts);

}  // namespace millrace::mlx5
