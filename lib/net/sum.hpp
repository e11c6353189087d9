#pragma once

#include <cstdint>
#include <span>

namespace millrace::detail {

/// ones_complement_sum() as a CPU without AVX2 computes it.
std::uint16_t sum_portable(std::span<const std::uint8_t> bytes) noexcept;

}  // namespace millrace::detail
