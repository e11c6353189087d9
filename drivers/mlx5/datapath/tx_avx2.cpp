// The vector send path. It writes a multi-packet WQE first and asks afterwards, of the whole batch at once, whether
// that was right. If not, nothing has been committed, and the scalar path writes over it.
#include "datapath/avx2.hpp"
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

using Words [[gnu::vector_size(32)]] = std::uint16_t;
using Quads [[gnu::vector_size(32)]] = std::uint64_t;

using avx2::zero;

constexpr std::size_t pair_bytes = 2 * prm::segment_bytes;

// Send reads two 16-byte pieces of a header. The "place" is buf_addr, then data_off to port. The "lengths" end with
// vlan_tci, and start with ol_flags or its upper half, which has every flag that send heeds.
constexpr std::size_t lengths_at = offsetof(Mbuf, vlan_tci) + sizeof(Mbuf::vlan_tci) - 16;
// In DPDK's header, neither holds.
constexpr bool place_is_whole = offsetof(Mbuf, data_off) == offsetof(Mbuf, buf_addr) + 8;
constexpr bool next_is_near = offsetof(Mbuf, next) < 64;
constexpr int data_off_word = 4, data_len_word = 6;
constexpr int refcnt_shift = 16, nb_segs_shift = 32;

MILLRACE_AVX2 std::uint64_t flags_in(__m128i lengths) noexcept {
    return static_cast<std::uint64_t>(_mm_cvtsi128_si64(lengths)) << 8 * (lengths_at - offsetof(Mbuf, ol_flags));
}

// The extremes of each 16-bit word of those. Together such words make a number at least as extreme as any seen.
struct Extremes {
    __m128i most_place;  // with buf_addr as an offset into the region
    __m128i most_lengths;
    __m128i least_lengths;
};

// Writes data segments two at a time.
class BatchWriter {
public:
    MILLRACE_AVX2 explicit BatchWriter(const Region& region) noexcept
        : pool_{region.pool},
          start_{region.start, 0, region.start, 0},
          key_{_mm256_blend_epi32(_mm256_setzero_si256(), _mm256_set1_epi32(static_cast<int>(region.key.raw())),
                                  0x22)} {}

    MILLRACE_AVX2 void write_two(std::byte* segments, const Mbuf* first, const Mbuf* second) noexcept {
        __m256i place = load_pair(first, second, offsetof(Mbuf, buf_addr));
        if constexpr (!place_is_whole)
            place = _mm256_blend_epi32(place, load_pair(first, second, offsetof(Mbuf, data_off) - 8), 0xcc);
        const __m256i lengths = load_pair(first, second, lengths_at);
        if constexpr (next_is_near)
            links_ |= reinterpret_cast<std::uintptr_t>(first->next) | reinterpret_cast<std::uintptr_t>(second->next);
        if (!PacketPool::always_regular && (first->pool != pool_ || second->pool != pool_)) [[unlikely]] {
            pool_ = nullptr;
            asm("");  // keeps it a branch, which costs less than working the answer out
        }
        const auto offsets = Words(Quads(place) - start_);
        most_place_ = most_place_ > offsets ? most_place_ : offsets;
        most_lengths_ = most_lengths_ > Words(lengths) ? most_lengths_ : Words(lengths);
        least_lengths_ = least_lengths_ < Words(lengths) ? least_lengths_ : Words(lengths);

        // Each half becomes {buf_addr + data_off, data_len}, and then the same backwards with the key in the gap.
        // Only a refcnt of 65535 could carry into data_len, and the checks reject that.
        const __m256i both = _mm256_blend_epi32(place, lengths, 0x88);
        const auto widened = Quads(_mm256_shuffle_epi8(
            both, _mm256_setr_epi64x(~0xffffLL | 0x0908, ~0xffffLL | 0x0d0c, ~0xffffLL | 0x0908, ~0xffffLL | 0x0d0c)));
        sum_ += widened;
        const __m256i backwards =
            _mm256_shuffle_epi8(__m256i(Quads(both) + widened),
                                _mm256_setr_epi8(zero, zero, 13, 12, zero, zero, zero, zero, 7, 6, 5, 4, 3, 2, 1, 0,  //
                                                 zero, zero, 13, 12, zero, zero, zero, zero, 7, 6, 5, 4, 3, 2, 1, 0));
        _mm256_store_si256(reinterpret_cast<__m256i*>(segments), _mm256_or_si256(backwards, key_));
    }

    /// The region's, unless a packet is another's.
    PacketPool* pool() const noexcept { return pool_; }
    bool saw_links() const noexcept { return links_ != 0; }
    MILLRACE_AVX2 Extremes extremes() const noexcept {
        return {_mm_max_epu16(low(most_place_), high(most_place_)),
                _mm_max_epu16(low(most_lengths_), high(most_lengths_)),
                _mm_min_epu16(low(least_lengths_), high(least_lengths_))};
    }
    MILLRACE_AVX2 std::uint64_t bytes() const noexcept {
        return _mm_extract_epi64(_mm_add_epi64(low(Words(sum_)), high(Words(sum_))), 1);
    }

private:
    MILLRACE_AVX2 static __m256i load_pair(const Mbuf* first, const Mbuf* second, std::size_t offset) noexcept {
        return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(reinterpret_cast<const char*>(second) + offset),
                                   reinterpret_cast<const __m128i*>(reinterpret_cast<const char*>(first) + offset));
    }
    MILLRACE_AVX2 static __m128i low(Words pair) noexcept { return _mm256_castsi256_si128(__m256i(pair)); }
    MILLRACE_AVX2 static __m128i high(Words pair) noexcept { return _mm256_extracti128_si256(__m256i(pair), 1); }

    PacketPool* pool_;
    Quads start_;
    __m256i key_;
    Words most_place_{};
    Words most_lengths_{};
    Words least_lengths_ = ~Words{};
    Quads sum_{};
    std::uintptr_t links_ = 0;
};

// Returns the bytes pointed at.
MILLRACE_AVX2 std::uint64_t write_segments(const TxRing& ring, BatchWriter& writer, Mbuf* const* packet,
                                           std::size_t count) noexcept {
    Mbuf* const* const end = packet + count;
    std::byte* segments = ring.head() + pair_bytes;
    if (segments + count * prm::segment_bytes <= ring.end()) [[likely]] {
        for (; end - packet >= 4; packet += 4, segments += 2 * pair_bytes) {
            writer.write_two(segments, packet[0], packet[1]);
            writer.write_two(segments + pair_bytes, packet[2], packet[3]);
        }
    }
    // An odd last packet is paired with itself. The copy falls in the padding of the WQE's last block.
    for (; packet < end; packet += 2, segments += pair_bytes) {
        if (segments == ring.end()) segments = ring.start();
        const bool alone = packet + 1 == end;
        writer.write_two(segments, packet[0], packet[alone ? 0 : 1]);
        if (alone) return writer.bytes() - packet[0]->data_len;
    }
    return writer.bytes();
}

// Past 4 GiB, the greatest words of several offsets can make up one that lies outside though none of them does.
MILLRACE_AVX2 std::uint64_t exact_furthest(std::uintptr_t start, Mbuf* const* packets, std::size_t count) noexcept {
    std::uint64_t furthest[2] = {0, reinterpret_cast<std::uintptr_t>(packets[count - 1]->buf_addr) - start};
    for (std::size_t i = 0; i + 1 < count; i += 2) {
        furthest[0] = std::max(furthest[0], reinterpret_cast<std::uintptr_t>(packets[i]->buf_addr) - start);
        furthest[1] = std::max(furthest[1], reinterpret_cast<std::uintptr_t>(packets[i + 1]->buf_addr) - start);
    }
    return std::max(furthest[0], furthest[1]);
}

MILLRACE_AVX2 bool write_batch(TxRing& ring, Mbuf* const* packets, std::size_t count) noexcept {
    if (packets[0]->nb_segs != 1 || (packets[0]->ol_flags & ring.rules.flag_mask & needs_own_wqe) != 0) return false;
    const Region region = ring.region_of(packets[0]->buf_addr, 1);
    BatchWriter writer{region};
    const std::uint64_t bytes = write_segments(ring, writer, packets, count);

    const Extremes seen = writer.extremes();
    std::uint64_t furthest = _mm_cvtsi128_si64(seen.most_place);
    const std::uint64_t counts = _mm_extract_epi64(seen.most_place, 1);
    const std::uint64_t flags = flags_in(seen.most_lengths);
    const unsigned longest = _mm_extract_epi16(seen.most_lengths, data_len_word);
    if (furthest >= region.size) [[unlikely]] {
        furthest = exact_furthest(region.start, packets, count);
        if (furthest >= region.size) return false;
    }
    if (writer.saw_links() || longest > ring.longest_frame.load(std::memory_order_relaxed) ||
        static_cast<unsigned>(_mm_extract_epi16(seen.least_lengths, data_len_word)) < TxRules::shortest_frame)
        [[unlikely]] {
        return false;
    }
    PacketPool* plain_pool = writer.pool();
    if (static_cast<std::uint32_t>(counts >> refcnt_shift) != 0x10001 || flags >= buffer_flag::external ||
        plain_pool == nullptr) [[unlikely]] {
        const std::uint64_t reach = _mm_extract_epi16(seen.most_place, data_off_word) + longest;
        if (static_cast<std::uint16_t>(counts >> nb_segs_shift) != 1 ||
            static_cast<std::uint16_t>(counts >> refcnt_shift) == UINT16_MAX || reach > region.size - furthest) {
            return false;
        }
        plain_pool = nullptr;
    }
    const std::uint64_t asked = flags & ring.rules.flag_mask;
    if (ring.rules.flag_mask != 0 &&
        ((asked & needs_own_wqe) != 0 || (flags ^ flags_in(seen.least_lengths)) >> 32 != 0)) {
        return false;
    }
    write_ethernet(ring.head(), checksums_for(asked));
    ring.hold(packets, count, plain_pool);
    ring.commit(prm::SendOpcode::multi_packet, header_segments + count);
    ring.count_sent(count, bytes);
    return true;
}

[[gnu::target("avx2")]] unsigned send(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = *static_cast<TxRing*>(slot.state);
    if (!ring.reclaim()) return 0;
    count = std::min(count, ring.free_places());
    unsigned taken = 0;
    while (taken < count && ring.free_segments() != 0) {
        const unsigned room = std::min<unsigned>(ring.rules.max_segments, ring.free_segments());
        const unsigned batch = std::min(count - taken, room - header_segments);
        if (!write_batch(ring, packets + taken, batch)) [[unlikely]] {
            taken += write_packets(ring, packets + taken, count - taken);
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
