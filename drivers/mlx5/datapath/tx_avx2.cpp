// The vector send path. It writes a multi-packet WQE first and asks afterwards, of the whole batch at once, whether
// that was right. If not, nothing has been committed, and the scalar path writes over it.
#include <immintrin.h>

#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

constexpr char zero = -1;  // in a shuffle

// The two 16-byte pieces of a header that send reads.
struct Place {
    std::uint64_t buf_addr;
    std::uint16_t data_off, refcnt, nb_segs, port;
};
struct Lengths {
    std::uint64_t ol_flags;
    std::uint32_t pkt_len;
    std::uint16_t data_len, vlan_tci;
};

[[gnu::target("avx2"), gnu::always_inline]] inline __m256i load_pair(const void* low, const void* high) noexcept {
    return _mm256_loadu2_m128i(static_cast<const __m128i*>(high), static_cast<const __m128i*>(low));
}

// Writes data segments two at a time, keeping the extremes of each 16-bit word of the headers.
class BatchWriter {
public:
    [[gnu::target("avx2"), gnu::always_inline]] explicit BatchWriter(const Region& region) noexcept
        : start_{_mm256_broadcastsi128_si256(_mm_cvtsi64_si128(static_cast<long long>(region.start)))},
          key_{_mm256_broadcastsi128_si256(
              _mm_cvtsi64_si128(static_cast<long long>(std::uint64_t{region.key.raw()} << 32)))},
          most_place_{_mm256_setzero_si256()},
          most_lengths_{_mm256_setzero_si256()},
          least_lengths_{_mm256_set1_epi8(-1)},
          sum_{_mm256_setzero_si256()} {}

    [[gnu::target("avx2"), gnu::always_inline]] void two(std::byte* segments, const Mbuf* first,
                                                         const Mbuf* second) noexcept {
        const __m256i place = load_pair(&first->buf_addr, &second->buf_addr);
        const __m256i lengths = load_pair(&first->ol_flags, &second->ol_flags);
        most_place_ = _mm256_max_epu16(most_place_, _mm256_sub_epi64(place, start_));
        most_lengths_ = _mm256_max_epu16(most_lengths_, lengths);
        least_lengths_ = _mm256_min_epu16(least_lengths_, lengths);

        // Each half becomes {buf_addr + data_off, data_len}, and then the same backwards with the key in the gap.
        const __m256i small = _mm256_blend_epi32(place, lengths, 0x88);
        const __m256i widened = _mm256_shuffle_epi8(
            small,
            both(_mm_setr_epi8(8, 9, zero, zero, zero, zero, zero, zero, 12, 13, zero, zero, zero, zero, zero, zero)));
        sum_ = _mm256_add_epi64(sum_, widened);
        // Only a refcnt of 65535 could carry into data_len, and the caller rejects that.
        const __m256i forwards = _mm256_add_epi64(small, widened);
        const __m256i backwards = _mm256_shuffle_epi8(
            forwards, both(_mm_setr_epi8(zero, zero, 13, 12, zero, zero, zero, zero, 7, 6, 5, 4, 3, 2, 1, 0)));
        _mm256_store_si256(reinterpret_cast<__m256i*>(segments), _mm256_or_si256(backwards, key_));
    }

    /// With buf_addr as an offset into the region.
    [[gnu::target("avx2"), gnu::always_inline]] Place most_place() const noexcept {
        return std::bit_cast<Place>(_mm_max_epu16(low(most_place_), high(most_place_)));
    }
    [[gnu::target("avx2"), gnu::always_inline]] Lengths most_lengths() const noexcept {
        return std::bit_cast<Lengths>(_mm_max_epu16(low(most_lengths_), high(most_lengths_)));
    }
    [[gnu::target("avx2"), gnu::always_inline]] Lengths least_lengths() const noexcept {
        return std::bit_cast<Lengths>(_mm_min_epu16(low(least_lengths_), high(least_lengths_)));
    }
    [[gnu::target("avx2"), gnu::always_inline]] std::uint64_t bytes() const noexcept {
        return _mm_extract_epi64(_mm_add_epi64(low(sum_), high(sum_)), 1);
    }

private:
    [[gnu::target("avx2"), gnu::always_inline]] static __m256i both(__m128i half) noexcept {
        return _mm256_set_m128i(half, half);
    }
    [[gnu::target("avx2"), gnu::always_inline]] static __m128i low(__m256i pair) noexcept {
        return _mm256_castsi256_si128(pair);
    }
    [[gnu::target("avx2"), gnu::always_inline]] static __m128i high(__m256i pair) noexcept {
        return _mm256_extracti128_si256(pair, 1);
    }

    __m256i start_, key_, most_place_, most_lengths_, least_lengths_, sum_;
};

[[gnu::target("avx2"), gnu::always_inline]] inline bool write_batch(TxRing& ring, QueueSlot& slot, Mbuf* const* packets,
                                                                    std::size_t count) noexcept {
    const Region region = ring.region_of(packets[0]->buf_addr, 1);
    BatchWriter writer{region};
    std::byte* const wqes = ring.at(0);
    const std::size_t wrap = ring.ring_bytes() - 1;
    const std::size_t first = ring.head() + header_segments * prm::segment_bytes;
    std::size_t offset = first;
    for (std::size_t i = 0; i + 1 < count; i += 2, offset += 2 * prm::segment_bytes) {
        writer.two(wqes + (offset & wrap), packets[i], packets[i + 1]);
    }
    std::uint64_t counted_twice = 0;
    if (count % 2 != 0) {  // the copy falls in the padding of the WQE's last block
        writer.two(wqes + (offset & wrap), packets[count - 1], packets[count - 1]);
        counted_twice = packets[count - 1]->data_len;
    }

    // Words that are extreme one by one make a number at least as extreme as any of those seen.
    const Place place = writer.most_place();
    const Lengths most = writer.most_lengths();
    const Lengths least = writer.least_lengths();
    const std::uint64_t flags = most.ol_flags & ring.rules.flag_mask;
    const bool attached = most.ol_flags >= buffer_flag::external;
    const bool own_buffers = region.pool != nullptr && !attached;
    const std::uint64_t reach = own_buffers ? 1 : std::uint64_t{place.data_off} + most.data_len;
    const bool alike = ring.rules.flag_mask == 0 || (most.ol_flags ^ least.ol_flags) >> 32 == 0;
    if (place.buf_addr >= region.size || reach > region.size - place.buf_addr || place.nb_segs != 1 ||
        place.refcnt == UINT16_MAX || !alike || (flags & needs_own_wqe) != 0 ||
        least.data_len < TxRules::shortest_frame || most.data_len > ring.longest_frame.load(std::memory_order_relaxed))
        [[unlikely]] {
        return false;
    }
    slot.packets.add(count);
    slot.bytes.add(writer.bytes() - counted_twice);
    ring.write_ethernet(checksums_for(flags));
    ring.commit(prm::SendOpcode::multi_packet, header_segments + count, packets, count,
                own_buffers && place.refcnt == 1 ? region.pool : nullptr);
    return true;
}

[[gnu::target("avx2")]] unsigned send(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = *static_cast<TxRing*>(slot.state);
    if (!ring.reclaim()) return 0;
    count = std::min(count, ring.free_places());
    unsigned taken = 0;
    while (taken < count && ring.free_blocks() != 0) {
        const unsigned room = std::min<unsigned>(ring.rules.max_segments, ring.free_blocks() * prm::segments_per_block);
        const unsigned batch = std::min(count - taken, room - header_segments);
        if (!write_batch(ring, slot, packets + taken, batch)) {
            taken += write_packets(ring, slot, packets + taken, count - taken);
            break;
        }
        taken += batch;
    }
    ring.ring();
    return taken;
}

}  // namespace

unsigned send_avx2(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept { return send(slot, packets, count); }

}  // namespace millrace::mlx5
