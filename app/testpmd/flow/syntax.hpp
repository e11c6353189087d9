// DPDK's grammar of flow rules. A SyntaxError is a malformed rule; an Error is a well-formed one that is not supported.
#pragma once

#include <millrace/flow.hpp>

#include "flow/cursor.hpp"

namespace millrace::testpmd {

/// From behind "pattern" to its "end".
flow::Pattern read_pattern(Cursor& cursor);
/// From behind "actions" to its "end". An rss action that names no types hashes `usual_types`.
std::vector<flow::Action> read_actions(Cursor& cursor, HashType usual_types);

}  // namespace millrace::testpmd
