// From the items of a pattern to the card's mask and value.
#pragma once

#include <millrace/flow.hpp>

#include "flow/match.hpp"

namespace millrace::mlx5 {

/// The headers whose type and code the port can match.
struct Parsers {
    bool icmp = false;
    bool icmp6 = false;
};

/// Throws a flow::RuleError that names the item at fault.
Match translate(const flow::Pattern& pattern, Parsers parsers);

}  // namespace millrace::mlx5
