// From the items of a pattern to the card's mask and value.
#pragma once

#include <millrace/flow.hpp>

#include "capabilities.hpp"
#include "flow/match.hpp"

namespace millrace::mlx5 {

/// Throws a flow::RuleError that names the item at fault.
Match translate(const flow::Pattern& pattern, const Capabilities& capabilities);

}  // namespace millrace::mlx5
