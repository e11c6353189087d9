// The card's two clocks: free-running ticks since power-on, and seconds and nanoseconds.
#pragma once

#include <rdma/mlx5-abi.h>

#include <cstdint>

namespace simcard::clock {

/// Where the 64-bit tick count lies in the clock's register page.
inline constexpr unsigned register_offset = 0x10;

void start();
std::uint64_t ticks(std::int64_t monotonic);
std::uint64_t timestamp(std::int64_t monotonic, bool real_time);
/// Rewrites the page from which programs convert ticks to the time of day.
void publish(mlx5_ib_clock_info& page);

}  // namespace simcard::clock
