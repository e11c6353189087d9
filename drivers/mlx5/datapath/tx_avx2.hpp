// The x86-64 instructions of the vector send path. tx_neon.hpp has the same class for arm64.
#pragma once

#include "datapath/tx_header.hpp"

namespace millrace::mlx5::simd {

/// Reads headers two at a time. With `Write`, it also writes the data segments that point at their frames.
template <bool Write, bool WithFlags>
class HeaderReader {
public:
    MILLRACE_VECTOR_INLINE explicit HeaderReader(const Region& region) noexcept
        : start_{region.start, 0, region.start, 0},
          key_{_mm256_blend_epi32(_mm256_setzero_si256(), _mm256_set1_epi32(static_cast<int>(region.key.raw())),
                                  0x22)} {}

    MILLRACE_VECTOR_INLINE void take_two(std::byte* segments, const Mbuf* first, const Mbuf* second) noexcept {
        __m256i place = load_pair(first, second, offsetof(Mbuf, buf_addr));
        if constexpr (!place_is_whole)
            place = _mm256_blend_epi32(place, load_pair(first, second, offsetof(Mbuf, data_off) - 8), 0xcc);
        const __m256i lengths = load_pair(first, second, lengths_at);
        const auto offsets = TwiceWords(TwiceQuads(place) - start_);
        most_place_ = most_place_ > offsets ? most_place_ : offsets;
        most_lengths_ = most_lengths_ > TwiceWords(lengths) ? most_lengths_ : TwiceWords(lengths);
        least_lengths_ = least_lengths_ < TwiceWords(lengths) ? least_lengths_ : TwiceWords(lengths);
        if constexpr (WithFlags) {
            const auto flags = TwiceQuads(lengths);
            any_flags_ |= flags;
            all_flags_ &= flags | (flags >> ipv6_to_ip_checksum & tx_flag::ip_checksum >> flags_shift);
        }

        // Each half becomes {buf_addr + data_off, data_len}, and then the same backwards with the key in the gap.
        // Only a refcnt of 65535 could carry into data_len, and the survey rejects that.
        const __m256i both = _mm256_blend_epi32(place, lengths, 0x88);
        const auto widened = TwiceQuads(_mm256_shuffle_epi8(
            both, _mm256_setr_epi64x(~0xffffLL | 0x0908, ~0xffffLL | 0x0d0c, ~0xffffLL | 0x0908, ~0xffffLL | 0x0d0c)));
        sum_ += widened;
        if constexpr (Write) {
            constexpr char zero = -1;
            const __m128i order = _mm_setr_epi8(zero, zero, 13, 12, zero, zero, zero, zero, 7, 6, 5, 4, 3, 2, 1, 0);
            const __m256i backwards =
                _mm256_shuffle_epi8(__m256i(TwiceQuads(both) + widened), _mm256_setr_m128i(order, order));
            _mm256_store_si256(reinterpret_cast<__m256i*>(segments), _mm256_or_si256(backwards, key_));
        }
    }

    MILLRACE_VECTOR_INLINE Extremes extremes() const noexcept {
        return {Words(_mm_max_epu16(low(most_place_), high(most_place_))),
                Words(_mm_max_epu16(low(most_lengths_), high(most_lengths_))),
                Words(_mm_min_epu16(low(least_lengths_), high(least_lengths_))),
                Quads(low(any_flags_) | high(any_flags_)),
                Quads(low(all_flags_) & high(all_flags_)),
                Quads(low(sum_) + high(sum_))[1]};
    }

private:
    using TwiceWords [[gnu::vector_size(32)]] = std::uint16_t;
    using TwiceQuads [[gnu::vector_size(32)]] = std::uint64_t;

    MILLRACE_VECTOR_INLINE static __m256i load_pair(const Mbuf* first, const Mbuf* second,
                                                    std::size_t offset) noexcept {
        return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(reinterpret_cast<const char*>(second) + offset),
                                   reinterpret_cast<const __m128i*>(reinterpret_cast<const char*>(first) + offset));
    }
    MILLRACE_VECTOR_INLINE static __m128i low(auto pair) noexcept { return _mm256_castsi256_si128(__m256i(pair)); }
    MILLRACE_VECTOR_INLINE static __m128i high(auto pair) noexcept {
        return _mm256_extracti128_si256(__m256i(pair), 1);
    }

    TwiceQuads start_;
    __m256i key_;
    TwiceWords most_place_{};
    TwiceWords most_lengths_{};
    TwiceWords least_lengths_ = ~TwiceWords{};
    TwiceQuads any_flags_{};
    TwiceQuads all_flags_ = ~TwiceQuads{};
    TwiceQuads sum_{};
};

}  // namespace millrace::mlx5::simd
