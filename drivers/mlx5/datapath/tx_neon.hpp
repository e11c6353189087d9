// The arm64 instructions of the vector send path. tx_avx2.hpp has the same class for x86-64.
#pragma once

#include "datapath/tx_header.hpp"

namespace millrace::mlx5::simd {

/// Reads headers. With `Write`, it also writes the data segments that point at their frames.
template <bool Write, bool WithFlags>
class HeaderReader {
public:
    explicit HeaderReader(const Region& region) noexcept
        : start_{region.start, 0}, key_{std::uint64_t{region.key.raw()} << 32, 0} {}

    [[gnu::always_inline]] void take_two(std::byte* segments, const Mbuf* first, const Mbuf* second) noexcept {
        take(segments, first);
        take(segments + prm::segment_bytes, second);
    }

    Extremes extremes() const noexcept {
        return {most_place_, most_lengths_, least_lengths_, any_flags_, all_flags_, sum_[1]};
    }

private:
    static uint8x16_t load(const Mbuf* packet, std::size_t offset) noexcept {
        return vld1q_u8(reinterpret_cast<const std::uint8_t*>(packet) + offset);
    }

    [[gnu::always_inline]] void take(std::byte* segment, const Mbuf* packet) noexcept {
        constexpr std::uint8_t no = 0xff;
        auto place = Quads(load(packet, offsetof(Mbuf, buf_addr)));
        if constexpr (!place_is_whole) place[1] = Quads(load(packet, offsetof(Mbuf, data_off)))[0];
        const uint8x16_t lengths = load(packet, lengths_at);
        most_place_ = vmaxq_u16(most_place_, Words(place - start_));
        most_lengths_ = vmaxq_u16(most_lengths_, Words(lengths));
        least_lengths_ = vminq_u16(least_lengths_, Words(lengths));
        if constexpr (WithFlags) {
            const auto flags = Quads(lengths);
            any_flags_ |= flags;
            all_flags_ &= flags | (flags >> ipv6_to_ip_checksum & tx_flag::ip_checksum >> flags_shift);
        }

        // As in tx_avx2.hpp: {buf_addr + data_off, data_len}, and then the same backwards with the key in the gap.
        const uint8x16_t both = vbslq_u8(uint8x16_t(uint32x4_t{0, 0, 0, ~0U}), lengths, uint8x16_t(place));
        const auto widened =
            Quads(vqtbl1q_u8(both, uint8x16_t{8, 9, no, no, no, no, no, no, 12, 13, no, no, no, no, no, no}));
        sum_ += widened;
        if constexpr (Write) {
            const uint8x16_t order{no, no, 13, 12, no, no, no, no, 7, 6, 5, 4, 3, 2, 1, 0};
            const auto backwards = Quads(vqtbl1q_u8(uint8x16_t(Quads(both) + widened), order));
            vst1q_u8(reinterpret_cast<std::uint8_t*>(segment), uint8x16_t(backwards | key_));
        }
    }

    Quads start_;
    Quads key_;
    Words most_place_{};
    Words most_lengths_{};
    Words least_lengths_ = ~Words{};
    Quads any_flags_{};
    Quads all_flags_ = ~Quads{};
    Quads sum_{};
};

}  // namespace millrace::mlx5::simd
