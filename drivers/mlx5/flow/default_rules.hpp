// The rules that make a port take the frames of its filter.
#pragma once

#include <millrace/detail/driver.hpp>

#include "flow/rule_table.hpp"

namespace millrace::mlx5 {

/// Each match, and the class of traffic that it stands for. Without `hashed`, all are of HashType::none.
std::map<Match, HashType> default_rules(const detail::PortSetup& setup, const MacAddress& own, bool hashed);

}  // namespace millrace::mlx5
