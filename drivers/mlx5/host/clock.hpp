#pragma once

#include <millrace/port_stats.hpp>

#include "discovery/capabilities.hpp"

namespace millrace::mlx5 {

PortClock read_clock(const Context& context, const Capabilities& capabilities);

}  // namespace millrace::mlx5
