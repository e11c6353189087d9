// The x86-64 instructions of the vector receive path. rx_neon.hpp has the same functions for arm64.
#pragma once

#include "datapath/rx_lengths.hpp"
#include "datapath/simd.hpp"
#include "prm/cqe.hpp"
#include "prm/wqe.hpp"

namespace millrace::mlx5::simd {

/// One of the two 16-byte stores that fill a header.
using Vector16 = __m128i;
/// The same store for two headers.
using Vector32 = __m256i;

MILLRACE_VECTOR_INLINE __m128i load_at(const void* base, std::size_t offset) noexcept {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(static_cast<const char*>(base) + offset));
}
MILLRACE_VECTOR_INLINE void store(void* to, Vector16 bytes) noexcept {
    _mm_store_si128(static_cast<__m128i*>(to), bytes);
}

MILLRACE_VECTOR_INLINE Vector16 join(std::uint64_t low, std::uint64_t high) noexcept {
    return _mm_set_epi64x(static_cast<long long>(high), static_cast<long long>(low));
}
MILLRACE_VECTOR_INLINE Vector16 with_high(Vector16 bytes, std::uint64_t high) noexcept {
    return _mm_insert_epi64(bytes, static_cast<long long>(high), 1);
}

MILLRACE_VECTOR_INLINE Vector32 twice(Vector16 bytes) noexcept { return _mm256_broadcastsi128_si256(bytes); }
MILLRACE_VECTOR_INLINE Vector32 alone(Vector16 bytes) noexcept { return _mm256_zextsi128_si256(bytes); }
MILLRACE_VECTOR_INLINE Vector16 first(Vector32 both) noexcept { return _mm256_castsi256_si128(both); }
MILLRACE_VECTOR_INLINE Vector16 second(Vector32 both) noexcept { return _mm256_extracti128_si256(both, 1); }

MILLRACE_VECTOR_INLINE Vector16 add_words(Vector16 left, Vector16 right) noexcept { return _mm_add_epi32(left, right); }
MILLRACE_VECTOR_INLINE Vector32 add_words(Vector32 left, Vector32 right) noexcept {
    return _mm256_add_epi32(left, right);
}
MILLRACE_VECTOR_INLINE std::uint32_t pkt_len_in(Vector16 bytes) noexcept { return __v4su(bytes)[lengths::pkt_len / 4]; }
MILLRACE_VECTOR_INLINE __m128i as_vector(lengths::Shuffle order) noexcept { return __builtin_bit_cast(__m128i, order); }

MILLRACE_VECTOR_INLINE Vector16 lengths_of(const prm::Cqe& cqe, std::uint32_t packet_type) noexcept {
    // From words 1, 2 and 3, which are loaded with the VLAN tag, the byte count and the hash.
    const __m128i order = as_vector(lengths::gathering(8, 12, 6));
    __m128i words = load_at(&cqe, 0);
    words = _mm_blend_epi32(words, load_at(&cqe, offsetof(prm::Cqe, checks) - 4), 1 << 1);
    words = _mm_blend_epi32(words, load_at(&cqe, offsetof(prm::Cqe, byte_count) - 8), 1 << 2);
    return _mm_insert_epi32(_mm_shuffle_epi8(words, order), static_cast<int>(packet_type), lengths::packet_type / 4);
}

/// Of two entries, the low half takes the first and the high half the second.
MILLRACE_VECTOR_INLINE __m256i order_of_minis() noexcept {
    return _mm256_setr_m128i(as_vector(lengths::from_first_mini), as_vector(lengths::from_second_mini));
}

/// `shared` has the VLAN tag and the packet type in their places, and is zero elsewhere.
MILLRACE_VECTOR_INLINE Vector16 lengths_of(const prm::MiniCqe& mini, Vector32 shared) noexcept {
    const __m128i one = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(&mini));
    return _mm_or_si128(_mm_shuffle_epi8(one, first(order_of_minis())), first(shared));
}
MILLRACE_VECTOR_INLINE Vector32 lengths_of_two(const prm::MiniCqe* minis, Vector32 shared) noexcept {
    return _mm256_or_si256(_mm256_shuffle_epi8(twice(load_at(minis, 0)), order_of_minis()), shared);
}

/// Points four WQEs at `distance` bytes past four pointers. They all get the length and key of `any`.
class WqeWriter {
public:
    MILLRACE_VECTOR_INLINE WqeWriter(const prm::DataSegment& any, std::uint64_t distance) noexcept
        : distance_{_mm256_set1_epi64x(static_cast<long long>(distance))},
          length_and_key_{_mm256_broadcastq_epi64(load_at(&any, 0))} {}

    MILLRACE_VECTOR_INLINE void write_four(prm::DataSegment* wqes, const void* pointers) const noexcept {
        const __m256i swap = _mm256_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8,  //
                                              7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8);
        // In the order 0, 2, 1, 3, as the unpacking works within halves.
        const __m256i four = _mm256_permute4x64_epi64(_mm256_loadu_si256(static_cast<const __m256i*>(pointers)), 0xd8);
        const __m256i addresses = _mm256_shuffle_epi8(_mm256_add_epi64(four, distance_), swap);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[0]), _mm256_unpacklo_epi64(length_and_key_, addresses));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[2]), _mm256_unpackhi_epi64(length_and_key_, addresses));
    }

private:
    __m256i distance_;
    __m256i length_and_key_;
};

}  // namespace millrace::mlx5::simd
