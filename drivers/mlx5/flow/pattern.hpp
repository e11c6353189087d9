// From the items of a pattern to the card's mask and value.
#pragma once

#include <millrace/flow.hpp>

#include "discovery/capabilities.hpp"
#include "flow/match.hpp"

namespace millrace::mlx5 {

/// One match, or for ranges of ports several that are disjoint. Throws a flow::RuleError that names the item at fault.
std::vector<Match> translate(const flow::Pattern& pattern, const SteeringAbilities& card, Direction direction);

}  // namespace millrace::mlx5
