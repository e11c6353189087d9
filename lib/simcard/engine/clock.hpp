// The card's two clocks: free-running ticks since power-on, and seconds and nanoseconds.
#pragma once

#include <array>
#include <cstdint>

#include "prm/contexts.hpp"

namespace simcard::clock {

/// Where the clocks lie in a function's BAR, and the two within that page.
inline constexpr unsigned page_offset = 0x1000, free_running_offset = 0, real_time_offset = 0x40;
using Registers = std::array<std::uint8_t, real_time_offset + 8>;

void start();
bool offers(millrace::prm::TimestampFormat format);
std::uint64_t ticks(std::int64_t monotonic);
std::uint64_t timestamp(std::int64_t monotonic, bool real_time);
/// The start of that page, as it reads now.
Registers read_registers();

}  // namespace simcard::clock
