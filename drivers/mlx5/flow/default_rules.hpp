// The rules that make a port take the frames of its filter.
#pragma once

#include <map>

#include <millrace/detail/driver.hpp>

#include "flow/match.hpp"

namespace millrace::mlx5 {

/// With the classes of traffic that each tells apart.
using FilterRules = std::map<Match, HashType>;

/// No two of them overlap. An isolated port has none.
FilterRules default_rules(const detail::PortSetup& setup, const MacAddress& own);

/// Whether the frames of those rules are hashed at all.
inline bool uses_hash(const PortConfig& config) noexcept {
    return *config.rx_queues > 1 || has(config.rx_offloads, RxOffload::rss_hash);
}

}  // namespace millrace::mlx5
