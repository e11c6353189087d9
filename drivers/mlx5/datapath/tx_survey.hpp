// The first stage of the vector send: it asks of a whole batch at once whether the packets are alike and can be sent.
#pragma once

#if defined(__x86_64__)
#include "datapath/tx_avx2.hpp"
#else
#include "datapath/tx_neon.hpp"
#endif

namespace millrace::mlx5::simd {

using Packets = std::span<Mbuf* const>;

/// Unchained packets in one region, which ask for the same offloads.
struct Batch {
    be32 key;
    PacketPool* plain_pool;  // as TxRing::hold() takes it
    std::uint64_t asked;
    std::uint64_t bytes;
    unsigned shortest;
    unsigned longest;
};

[[gnu::always_inline]] inline bool fits_the_link(const TxRing& ring, const Batch& batch, unsigned added = 0) noexcept {
    return batch.shortest >= TxRules::shortest_frame &&
           batch.longest + added <= ring.longest_frame.load(std::memory_order_relaxed);
}

/// With `Write`, it also fills in the data segments of a multi-packet WQE at the ring's head. If the batch then turns
/// out unfit, nothing has been committed, and the scalar path writes over them.
template <bool Write, bool WithFlags>
class Survey {
public:
    MILLRACE_VECTOR_INLINE Survey(TxRing& ring, Packets packets) noexcept
        : ring_{ring}, packets_{packets}, region_{ring.region_of(packets[0]->buf_addr, 1)} {}

    MILLRACE_VECTOR_INLINE bool run(Batch& batch) noexcept {
        const Extremes seen = read_headers();
        batch = {.key = region_.key,
                 .plain_pool = pool_,
                 .asked = WithFlags ? seen.any_flags[0] << flags_shift & ring_.rules.flag_mask : 0,
                 .bytes = seen.bytes,
                 .shortest = seen.least_lengths[data_len_word],
                 .longest = seen.most_lengths[data_len_word]};
        std::uint64_t furthest = Quads(seen.most_place)[0];
        if (furthest >= region_.size) [[unlikely]] {
            furthest = exact_furthest();
            if (furthest >= region_.size) return false;
        }
        if (links_ != 0 || (batch.asked & ~(seen.all_flags[0] << flags_shift)) != 0) [[unlikely]] {
            return false;
        }
        const bool one_each =
            static_cast<std::uint32_t>(Quads(seen.most_place)[1] >> 16) == 0x10001;  // refcnt, nb_segs
        const bool attached = Quads(seen.most_lengths)[0] << flags_shift >= buffer_flag::external;
        if (one_each && !attached && pool_ != nullptr) [[likely]] {
            return true;
        }
        batch.plain_pool = nullptr;
        return seen.most_place[nb_segs_word] == 1 && seen.most_place[refcnt_word] != UINT16_MAX &&
               seen.most_place[data_off_word] + batch.longest <= region_.size - furthest;
    }

private:
    static constexpr std::size_t pair_bytes = 2 * prm::segment_bytes;

    MILLRACE_VECTOR_INLINE void take_two(std::byte* segments, const Mbuf* first, const Mbuf* second) noexcept {
        reader_.take_two(segments, first, second);
        if constexpr (next_is_near)
            links_ |= reinterpret_cast<std::uintptr_t>(first->next) | reinterpret_cast<std::uintptr_t>(second->next);
        if (!PacketPool::always_regular && (first->pool != pool_ || second->pool != pool_)) [[unlikely]] {
            pool_ = nullptr;
            asm("");  // keeps it a branch, which costs less than working the answer out
        }
    }

    MILLRACE_VECTOR_INLINE Extremes read_headers() noexcept {
        Mbuf* const* packet = packets_.data();
        Mbuf* const* const end = packet + packets_.size();
        std::byte* segments = ring_.head() + header_segments * prm::segment_bytes;
        if (!Write || segments + packets_.size() * prm::segment_bytes <= ring_.end()) [[likely]] {
            for (std::size_t fours = packets_.size() / 4; fours != 0; --fours, packet += 4) {
                take_two(segments, packet[0], packet[1]);
                take_two(segments + pair_bytes, packet[2], packet[3]);
                if (Write) segments += 2 * pair_bytes;
            }
        }
        // An odd last packet is paired with itself. The copy falls in the padding of the WQE's last block.
        std::uint64_t twice = 0;
        for (; packet < end; packet += 2, segments += Write ? pair_bytes : 0) {
            if (Write && segments == ring_.end()) segments = ring_.start();
            const bool alone = packet + 1 == end;
            take_two(segments, packet[0], packet[alone ? 0 : 1]);
            if (alone) twice = packet[0]->data_len;
        }
        Extremes seen = reader_.extremes();
        seen.bytes -= twice;
        return seen;
    }

    // Past 4 GiB, the greatest words of several offsets can make up one that lies outside though none of them does.
    MILLRACE_VECTOR_INLINE std::uint64_t exact_furthest() const noexcept {
        std::uint64_t furthest = 0;
#pragma GCC unroll 4
        for (const Mbuf* packet : packets_)
            furthest = std::max(furthest, reinterpret_cast<std::uintptr_t>(packet->buf_addr) - region_.start);
        return furthest;
    }

    TxRing& ring_;
    const Packets packets_;
    const Region region_;
    HeaderReader<Write, WithFlags> reader_{region_};
    PacketPool* pool_ = region_.pool;  // unless a packet is another's
    std::uintptr_t links_ = 0;
};

}  // namespace millrace::mlx5::simd
