// The loops behind ones_complement_sum().
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// The loops add little-endian words and put off the carries. This makes that the sum of the big-endian words.
constexpr std::uint16_t fold_sum(std::uint64_t sum) noexcept {
    // Adding a number to itself rotated leaves the halves' sum, with its carry, in the upper half.
    const auto half = static_cast<std::uint32_t>((sum + (sum << 32 | sum >> 32)) >> 32);
    return __builtin_bswap16((half + (half << 16 | half >> 16)) >> 16);
}

/// With no vectors, which would not pay for a header.
[[gnu::always_inline]] inline std::uint16_t sum_portable(std::span<const std::uint8_t> bytes) noexcept {
    const std::uint8_t* at = bytes.data();
    const auto next = [&](auto word) { return std::memcpy(&word, at, sizeof word), at += sizeof word, word; };
    std::uint64_t sum = 0;
    std::uint64_t rest = 0;  // the carries, and the last few bytes
    const auto add_eight = [&] { rest += __builtin_add_overflow(sum, next(std::uint64_t{}), &sum) ? 1 : 0; };
    for (std::size_t pairs = bytes.size() / 16; pairs != 0; --pairs) add_eight(), add_eight();
    if ((bytes.size() & 8) != 0) add_eight();
    if ((bytes.size() & 4) != 0) rest += next(std::uint32_t{});
    if ((bytes.size() & 3) != 0) [[unlikely]] {
        if ((bytes.size() & 2) != 0) rest += next(std::uint16_t{});
        if ((bytes.size() & 1) != 0) rest += *at;
    }
    const bool carry = __builtin_add_overflow(sum, rest, &sum);
    return fold_sum(sum + (carry ? 1 : 0));
}

/// With vectors, if the CPU has them.
std::uint16_t sum_many(std::span<const std::uint8_t> bytes) noexcept;

}  // namespace millrace::detail
#pragma GCC visibility pop
