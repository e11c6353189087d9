// What is wrong with a rule on any device.
#pragma once

#include <millrace/port.hpp>

namespace millrace {

/// Throws a flow::RuleError, or returns the rule with the key and types of its Rss filled in.
flow::Rule checked(flow::Rule rule, const Port::State& state);

}  // namespace millrace
