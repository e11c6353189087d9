// Big-endian numbers as the wire and the card store them.
#pragma once

#include <bit>
#include <cstdint>

namespace millrace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
class BigEndian {
public:
    BigEndian() = default;
    constexpr BigEndian(T value) noexcept : stored_{swap(value)} {}
    constexpr operator T() const noexcept { return swap(stored_); }

    /// The bytes as they lie in memory, for copying and comparing without a swap.
    constexpr T raw() const noexcept { return stored_; }

private:
    static constexpr T swap(T value) noexcept {
        if constexpr (sizeof(T) == 2) {
            return __builtin_bswap16(value);
        } else if constexpr (sizeof(T) == 4) {
            return __builtin_bswap32(value);
        } else {
            return __builtin_bswap64(value);
        }
    }

    T stored_;
};

using be16 = BigEndian<std::uint16_t>;
using be32 = BigEndian<std::uint32_t>;
using be64 = BigEndian<std::uint64_t>;

}  // namespace millrace
