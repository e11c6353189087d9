// From the items of a pattern to the card's mask and value.
#pragma once

#include <millrace/flow.hpp>

#include "discovery/capabilities.hpp"
#include "flow/match.hpp"

namespace millrace::mlx5 {

/// One match, or for ranges of ports several that are disjoint. Throws a flow::RuleError that names the item at fault.
std::vector<Match> translate(const flow::Pattern& pattern, const SteeringAbilities& card, flow::Table table);

/// The frames that entered the switch there.
Match from_vport(const Eswitch& eswitch, std::uint16_t number);

}  // namespace millrace::mlx5
