#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>

#include <millrace/checksum.hpp>
#include <millrace/detail/cpu.hpp>

namespace millrace {

namespace {

using Bytes = std::span<const std::uint8_t>;

// So that no 32-bit lane can overflow.
constexpr std::size_t longest_summed = 1 << 16;

#if defined(__x86_64__)

/// Eight lanes of two words each. `whole` takes a lane as one number and may wrap; with the upper words' sum known,
/// the lower words' can be had from it. That saves a mask for each load.
struct Lanes {
    __m256i whole;
    __m256i upper;

    [[gnu::target("avx2")]] static Lanes of(__m256i words) noexcept { return {words, _mm256_srli_epi32(words, 16)}; }
    [[gnu::target("avx2")]] static __m256i read(const std::uint8_t* from) noexcept {
        return _mm256_lddqu_si256(reinterpret_cast<const __m256i*>(from));
    }
    [[gnu::target("avx2")]] static Lanes at(const std::uint8_t* from) noexcept { return of(read(from)); }

    [[gnu::target("avx2")]] Lanes operator+(const Lanes& other) const noexcept {
        return {_mm256_add_epi32(whole, other.whole), _mm256_add_epi32(upper, other.upper)};
    }

    [[gnu::target("avx2")]] std::uint64_t total() const noexcept {
        const __m256i eight = _mm256_add_epi32(_mm256_sub_epi32(whole, _mm256_slli_epi32(upper, 16)), upper);
        const __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
        // As one 64-bit number, two lanes fold to the same as their sum.
        return _mm_cvtsi128_si64(_mm_add_epi32(four, _mm_unpackhi_epi64(four, four)));
    }
};

constexpr std::size_t vector_size = sizeof(__m256i);

/// For a vector's worth of bytes up to `longest_summed`.
[[gnu::target("avx2"), gnu::flatten]] std::uint16_t sum_avx2(Bytes bytes) noexcept {
    static constexpr auto last_bytes_mask = [] {
        std::array<std::uint8_t, 2 * vector_size> mask{};
        std::fill(mask.begin() + vector_size, mask.end(), 0xff);
        return mask;
    }();
    const std::size_t even = bytes.size() & ~std::size_t{1};
    const std::uint8_t* at = bytes.data();
    const std::uint8_t* const end = at + (even & ~(vector_size - 1));
    // The words past the last whole vector come from a load that ends with them.
    Lanes sum = Lanes::of(_mm256_and_si256(Lanes::read(at + even - vector_size),
                                           Lanes::read(last_bytes_mask.data() + even % vector_size)));
    for (; end - at >= std::ptrdiff_t{4 * vector_size}; at += 4 * vector_size) {
        sum = sum + ((Lanes::at(at) + Lanes::at(at + vector_size)) +
                     (Lanes::at(at + 2 * vector_size) + Lanes::at(at + 3 * vector_size)));
    }
    for (; at != end; at += vector_size) sum = sum + Lanes::at(at);
    return detail::fold_sum(sum.total() + (even != bytes.size() ? bytes.back() : 0));
}

#endif

std::uint16_t sum_short(Bytes bytes) noexcept {
#if defined(__x86_64__)
    if (bytes.size() >= vector_size && detail::cpu_has_avx2()) return sum_avx2(bytes);
#endif
    return detail::sum_portable(bytes);
}

[[gnu::noinline]] std::uint16_t sum_long(Bytes bytes) noexcept {
    std::uint16_t sum = 0;
    while (!bytes.empty()) {
        const std::size_t part = std::min(bytes.size(), longest_summed);
        sum = ones_complement_add(sum, sum_short(bytes.first(part)));
        bytes = bytes.subspan(part);
    }
    return sum;
}

}  // namespace

std::uint16_t detail::sum_many(Bytes bytes) noexcept {
    return bytes.size() <= longest_summed ? sum_short(bytes) : sum_long(bytes);
}

}  // namespace millrace
