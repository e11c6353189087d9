// Sizes and bit rates as RFC 2544 has them: a size counts the FCS, and a bit rate the preamble and the gap too.
#pragma once

#include <algorithm>
#include <chrono>

namespace millrace::gen {

inline constexpr unsigned fcs_bytes = 4, preamble_and_gap_bytes = 20, smallest_size = 64;

/// Of a frame with this many bytes in memory.
constexpr unsigned size_of(std::size_t length) noexcept {
    return std::max<std::size_t>(length + fcs_bytes, smallest_size);
}
constexpr double bits_on_wire(double size) noexcept { return 8 * (size + preamble_and_gap_bytes); }

/// In seconds, from any start.
inline double now() noexcept {
    return std::chrono::duration<double>{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

}  // namespace millrace::gen
