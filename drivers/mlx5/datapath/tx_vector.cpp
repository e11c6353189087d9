// The vector send path. Once a survey has found a batch alike, its WQEs are written with no further checks. Each writer
// returns how many packets it took; if none, the scalar path takes them.
#include "datapath/tx_survey.hpp"

namespace millrace::mlx5 {

namespace {

using prm::segment_bytes;
using simd::Batch;
using simd::fits_the_link;
using simd::Packets;
using simd::Survey;

constexpr unsigned longest_batch = 64;
constexpr unsigned longest_backoff = 15;

// The room depends on a completion, which is a cache miss. As a branch, this lets the CPU go on while it waits.
[[gnu::always_inline]] inline unsigned at_most(unsigned wanted, unsigned room) noexcept {
    if (wanted <= room) [[likely]] {
        return wanted;
    }
    asm volatile("" : "+r"(room));
    return room;
}

// One multi-packet WQE of pointers, which the survey itself writes.
template <bool WithFlags>
MILLRACE_VECTOR_INLINE unsigned write_pointers(TxRing& ring, Packets packets) noexcept {
    const unsigned room = at_most(ring.rules.max_segments, ring.free_segments()) - header_segments;
    packets = packets.first(std::min<std::size_t>(packets.size(), room));
    Batch batch;
    if (!Survey<true, WithFlags>{ring, packets}.run(batch) || !fits_the_link(ring, batch) ||
        (batch.asked & needs_own_wqe) != 0) [[unlikely]] {
        return 0;
    }
    write_ethernet(ring.head(), checksums_for(batch.asked));
    ring.hold(packets.data(), packets.size(), batch.plain_pool);
    ring.commit(prm::SendOpcode::multi_packet, header_segments + packets.size());
    ring.count_sent(packets.size(), batch.bytes);
    return packets.size();
}

// Multi-packet WQEs with the short frames copied in. Those packets are freed at once.
MILLRACE_VECTOR_INLINE unsigned write_copies(TxRing& ring, Packets packets, const Batch& batch) noexcept {
    if (!fits_the_link(ring, batch) || batch.shortest <= TxRules::l2_header) return 0;
    const std::uint32_t limit = ring.rules.multi_inline_limit;
    const std::uint8_t checksums = checksums_for(batch.asked);
    Mbuf *copied[longest_batch], *pointed_at[longest_batch];
    std::size_t copies = 0, pointers = 0;
    Mbuf* const* packet = packets.data();
    Mbuf* const* const last = packet + packets.size();
    while (packet != last) {
        std::byte* const wqe = ring.head();
        const std::byte* const end =
            wqe + std::min<unsigned>(ring.rules.max_segments, ring.free_segments_before_end()) * segment_bytes;
        std::byte* next = wqe + header_segments * segment_bytes;
        Mbuf* const* const first = packet;
        for (; packet != last; ++packet) {
            Mbuf* const each = *packet;
            const std::uint32_t length = each->data_len;
            if (length <= limit) [[likely]] {
                if (next + inlined_bytes(length) > end) break;
                next = write_inlined(next, each->data<std::byte>(), length);
                copied[copies++] = each;
            } else {
                if (next >= end) break;
                point_at(std::exchange(next, next + segment_bytes), each->data<std::byte>(), length, batch.key);
                pointed_at[pointers++] = each;
            }
        }
        if (packet == first) break;
        write_ethernet(wqe, checksums);
        ring.commit(prm::SendOpcode::multi_packet, (next - wqe) / segment_bytes);
    }
    std::uint64_t bytes = batch.bytes;
    for (; packet != last; ++packet) bytes -= (*packet)->data_len;
    ring.count_sent(copies + pointers, bytes);
    if (pointers != 0) ring.hold(pointed_at, pointers, batch.plain_pool);
    const Packets done{copied, copies};
    batch.plain_pool != nullptr ? batch.plain_pool->put_bulk(done) : free_packets(done);
    return copies + pointers;
}

// WQEs of one size for one packet each: `header` bytes inlined, and a pointer to the rest.
class SingleWriter {
public:
    MILLRACE_VECTOR_INLINE SingleWriter(TxRing& ring, const Batch& batch, unsigned header, unsigned mss = 0) noexcept
        : ring_{ring}, batch_{batch}, header_{header}, mss_{mss} {}

    /// `finish(wqe, packet)` completes each WQE, or returns false to stop before it.
    MILLRACE_VECTOR_INLINE unsigned write(Packets packets, auto finish) const noexcept {
        const unsigned segments = prm::segments_for(prm::inline_offset + header_) + 1;
        const unsigned blocks = TxRing::blocks_for(segments);
        const std::size_t count = std::min<std::size_t>(
            packets.size(), ring_.free_segments_before_end() / (blocks * prm::segments_per_block));
        const prm::EthernetSegment ethernet{0, checksums_for(batch_.asked),         0, static_cast<std::uint16_t>(mss_),
                                            0, static_cast<std::uint16_t>(header_), {}};
        const auto ethernet_bytes = __builtin_bit_cast(simd::Quads, ethernet);
        const be32 key = batch_.key;
        const std::size_t header = header_;
        std::byte* wqe = ring_.head();
        std::size_t taken = 0;
        for (; taken != count; ++taken, wqe += std::size_t{blocks} * prm::block_bytes) {
            const Mbuf& packet = *packets[taken];
            const auto* const data = packet.data<std::byte>();
            point_at(wqe + (segments - 1) * segment_bytes, data + header, packet.data_len - header, key);
            std::memcpy(wqe + segment_bytes, &ethernet_bytes, segment_bytes);
            if (!finish(wqe, packet)) break;
            if (header != 0) copy_inline(wqe + prm::inline_offset, data, header);
        }
        if (taken == 0) return 0;
        ring_.hold(packets.data(), taken, batch_.plain_pool);
        ring_.commit_alike(taken, mss_ != 0 ? prm::SendOpcode::tso : prm::SendOpcode::send, segments);
        std::uint64_t bytes = batch_.bytes;
        for (const Mbuf* left : packets.subspan(taken)) bytes -= left->data_len;
        ring_.count_sent(taken, bytes);
        return taken;
    }

private:
    TxRing& ring_;
    const Batch& batch_;
    const unsigned header_;
    const unsigned mss_;
};

// For as long as the packets have the first one's header lengths and segment size.
MILLRACE_VECTOR_INLINE unsigned write_tso(TxRing& ring, Packets packets, const Batch& batch) noexcept {
    const auto lengths_of = [](const Mbuf& packet) {
        std::uint64_t lengths = 0;  // the bit fields from l2_len on
        std::memcpy(&lengths, reinterpret_cast<const std::byte*>(&packet.next + 1), sizeof lengths);
        return lengths;
    };
    const unsigned header = tso_header_bytes(ring.rules, *packets[0], batch.asked), mss = packets[0]->tso_segsz;
    if (header == 0 || batch.shortest <= header || batch.longest - header > ring.rules.longest_tso ||
        std::min(header + mss, batch.longest) > ring.longest_frame.load(std::memory_order_relaxed)) {
        return 0;
    }
    const std::uint64_t alike = lengths_of(*packets[0]);
    std::uint32_t further_frames = 0;
    const unsigned taken = SingleWriter{ring, batch, header, mss}.write(packets, [&](std::byte*, const Mbuf& packet) {
        if (lengths_of(packet) != alike) return false;
        further_frames += (packet.data_len - header - 1) / mss;
        return true;
    });
    ring.count_sent(further_frames, std::uint64_t{further_frames} * header);
    return taken;
}

MILLRACE_VECTOR_INLINE unsigned write_tagged(TxRing& ring, Packets packets, const Batch& batch) noexcept {
    if (!ring.rules.card_inserts_vlan || batch.shortest <= ring.rules.inline_limit ||
        !fits_the_link(ring, batch, TxRules::tag_bytes)) {
        return 0;
    }
    const unsigned taken = SingleWriter{ring, batch, 0}.write(
        packets, [](std::byte* wqe, const Mbuf& packet) { return ask_for_vlan_tag(wqe, packet.vlan_tci), true; });
    ring.count_sent(0, std::uint64_t{taken} * TxRules::tag_bytes);
    return taken;
}

// A ConnectX-4 has no multi-packet WQEs, and needs each L2 header inlined.
MILLRACE_VECTOR_INLINE unsigned write_singles(TxRing& ring, Packets packets, const Batch& batch) noexcept {
    const TxRules& rules = ring.rules;
    if (batch.shortest <= std::max(rules.inline_limit, rules.must_inline) || !fits_the_link(ring, batch)) return 0;
    const auto as_it_is = [](std::byte*, const Mbuf&) { return true; };
    if (rules.must_inline == TxRules::l2_header)  // worth a loop in which that is a constant
        return SingleWriter{ring, batch, TxRules::l2_header}.write(packets, as_it_is);
    return SingleWriter{ring, batch, rules.must_inline}.write(packets, as_it_is);
}

template <bool WithFlags>
[[gnu::noinline]] MILLRACE_VECTOR unsigned survey_and_write(TxRing& ring, Packets packets) noexcept {
    packets = packets.first(std::min<std::size_t>(packets.size(), longest_batch));
    Batch batch;
    if (!Survey<false, WithFlags>{ring, packets}.run(batch) || ring.regions().is_device_memory(packets[0]->buf_addr))
        return 0;
    switch (batch.asked & needs_own_wqe) {
        case 0:
            return ring.rules.multi_packet ? write_copies(ring, packets, batch) : write_singles(ring, packets, batch);
        case tx_flag::tcp_segmentation: return write_tso(ring, packets, batch);
        case tx_flag::vlan: return write_tagged(ring, packets, batch);
        default: return 0;
    }
}

// Where batch after batch is varied, each survey would be wasted.
[[gnu::noinline]] unsigned give_up(TxRing& ring, Packets packets) noexcept {
    if (ring.backoff.bursts != 0) {
        --ring.backoff.bursts;
    } else {
        ring.backoff.bursts = ring.backoff.next_time;
        ring.backoff.next_time = std::min(2U * ring.backoff.next_time + 1, longest_backoff);
    }
    return write_varied(ring, packets.data(), packets.size());
}

template <bool Pointers, bool WithFlags>
MILLRACE_VECTOR unsigned send(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = *static_cast<TxRing*>(slot.state);
    if (!ring.reclaim()) return 0;
    const std::uint32_t in_flight = ring.blocks_in_flight();
    Packets rest{packets, at_most(count, ring.free_places())};
    while (!rest.empty() && ring.free_segments() != 0) {
        const bool shares = Pointers && (!WithFlags || (rest[0]->ol_flags & ring.rules.flag_mask & needs_own_wqe) == 0);
        unsigned taken = 0;
        if (rest[0]->nb_segs == 1 && ring.backoff.bursts == 0) [[likely]] {
            taken = shares ? write_pointers<WithFlags>(ring, rest) : survey_and_write<WithFlags>(ring, rest);
        }
        if (taken == 0) [[unlikely]] {
            rest = rest.subspan(give_up(ring, rest));
            break;
        }
        ring.backoff.next_time = 0;
        rest = rest.subspan(taken);
    }
    ring.ring();
    // For a next burst like this one. A WQE of pointers has too few blocks for it to pay.
    if (!Pointers) ring.prefetch_blocks(ring.blocks_in_flight() - in_flight);
    return rest.data() - packets;
}

}  // namespace

detail::BurstFunction vector_send_for(const TxRules& rules) noexcept {
    if (rules.multi_packet && rules.multi_inline_limit == 0)
        return rules.flag_mask != 0 ? send<true, true> : send<true, false>;
    return rules.flag_mask != 0 ? send<false, true> : send<false, false>;
}

}  // namespace millrace::mlx5
