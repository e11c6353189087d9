// The arm64 instructions of the vector receive path. rx_avx2.hpp has the same functions for x86-64.
#pragma once

#include "datapath/rx_lengths.hpp"
#include "datapath/simd.hpp"
#include "prm/cqe.hpp"
#include "prm/wqe.hpp"

namespace millrace::mlx5::simd {

/// One of the two 16-byte stores that fill a header. Memory is loaded and stored as bytes, which may stand for any
/// type.
using Vector16 = uint8x16_t;
/// The same store for two headers.
using Vector32 = uint8x16x2_t;

inline Vector16 load(const void* from) noexcept { return vld1q_u8(static_cast<const std::uint8_t*>(from)); }
inline void store(void* to, Vector16 bytes) noexcept { vst1q_u8(static_cast<std::uint8_t*>(to), bytes); }

inline Vector16 join(std::uint64_t low, std::uint64_t high) noexcept {
    return vreinterpretq_u8_u64(uint64x2_t{low, high});
}
inline Vector16 with_high(Vector16 bytes, std::uint64_t high) noexcept {
    return vreinterpretq_u8_u64(vsetq_lane_u64(high, vreinterpretq_u64_u8(bytes), 1));
}

inline Vector32 twice(Vector16 bytes) noexcept { return {bytes, bytes}; }
inline Vector32 alone(Vector16 bytes) noexcept { return {bytes, Vector16{}}; }
inline Vector16 first(Vector32 both) noexcept { return both.val[0]; }
inline Vector16 second(Vector32 both) noexcept { return both.val[1]; }

inline Vector16 add_words(Vector16 left, Vector16 right) noexcept {
    return vreinterpretq_u8_u32(vaddq_u32(vreinterpretq_u32_u8(left), vreinterpretq_u32_u8(right)));
}
inline Vector32 add_words(Vector32 left, Vector32 right) noexcept {
    return {add_words(first(left), first(right)), add_words(second(left), second(right))};
}
inline std::uint32_t pkt_len_in(Vector16 bytes) noexcept { return vreinterpretq_u32_u8(bytes)[lengths::pkt_len / 4]; }
inline Vector16 as_vector(lengths::Shuffle order) noexcept { return __builtin_bit_cast(Vector16, order); }

inline Vector16 lengths_of(const prm::Cqe& cqe, std::uint32_t packet_type) noexcept {
    // The completion's first 48 bytes hold the byte count at 44, the VLAN tag at 30 and the hash at 12.
    const Vector16 order = as_vector(lengths::gathering(44, 12, 30));
    const Vector16 gathered = vqtbl3q_u8(vld1q_u8_x3(reinterpret_cast<const std::uint8_t*>(&cqe)), order);
    return vreinterpretq_u8_u32(vsetq_lane_u32(packet_type, vreinterpretq_u32_u8(gathered), lengths::packet_type / 4));
}

/// `shared` has the VLAN tag and the packet type in their places.
inline Vector16 lengths_of_first(Vector16 minis, Vector16 shared) noexcept {
    return vqtbx1q_u8(shared, minis, as_vector(lengths::from_first_mini));
}
inline Vector16 lengths_of(const prm::MiniCqe& mini, Vector32 shared) noexcept {
    const uint8x8_t one = vld1_u8(reinterpret_cast<const std::uint8_t*>(&mini));
    return lengths_of_first(vcombine_u8(one, uint8x8_t{}), first(shared));
}
inline Vector32 lengths_of_two(const prm::MiniCqe* minis, Vector32 shared) noexcept {
    const Vector16 two = load(minis);
    return {lengths_of_first(two, first(shared)),
            vqtbx1q_u8(second(shared), two, as_vector(lengths::from_second_mini))};
}

/// Points four WQEs at `distance` bytes past four pointers. All the WQEs of a ring have one length and key.
class WqeWriter {
public:
    WqeWriter(const prm::DataSegment& any, std::uint64_t distance) noexcept
        : distance_{vdupq_n_u64(distance)}, length_and_key_{vdupq_laneq_u64(vreinterpretq_u64_u8(load(&any)), 0)} {}

    void write_four(prm::DataSegment* wqes, const void* pointers) const noexcept {
        write_two(wqes, load(pointers));
        write_two(wqes + 2, load(static_cast<const Vector16*>(pointers) + 1));
    }

private:
    void write_two(prm::DataSegment* wqes, Vector16 pointers) const noexcept {
        const uint64x2_t native = vaddq_u64(vreinterpretq_u64_u8(pointers), distance_);
        const uint64x2_t addresses = vreinterpretq_u64_u8(vrev64q_u8(vreinterpretq_u8_u64(native)));
        store(&wqes[0], vreinterpretq_u8_u64(vzip1q_u64(length_and_key_, addresses)));
        store(&wqes[1], vreinterpretq_u8_u64(vzip2q_u64(length_and_key_, addresses)));
    }

    uint64x2_t distance_;
    uint64x2_t length_and_key_;
};

}  // namespace millrace::mlx5::simd
