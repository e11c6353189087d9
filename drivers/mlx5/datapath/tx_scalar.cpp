// The send path for every kind of packet, and the specification of the vector path.
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned tag_offset = offsetof(EthernetHeader, type);
constexpr unsigned tag_bytes = 4;
constexpr unsigned inline_offset = prm::segment_bytes + offsetof(prm::EthernetSegment, inline_start);
constexpr unsigned most_wqe_segments = 64;

using Refusal = std::optional<Drop>;

bool can_overshoot(const Mbuf& segment, std::uint32_t copied) noexcept {
    return segment.data_off + copied + WqeWriter::overshoot <= segment.buf_len;
}

// How a packet goes into a WQE of its own.
struct Plan {
    std::uint64_t flags;
    std::uint32_t length;
    std::uint32_t copied = 0;  // leading bytes that go in the WQE
    unsigned segments = 0;
    std::uint16_t mss = 0;

    // A tag is put among the copied bytes. That works on every card, which the card's own insertion does not.
    unsigned added() const noexcept { return (flags & tx_flag::vlan) != 0 ? tag_bytes : 0; }
};

[[gnu::always_inline]] inline Refusal plan_segmentation(const TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
    const unsigned tunnel = (plan.flags & tx_flag::tunnel_mask) / tx_flag::tunnel_vxlan;
    const unsigned outer = tunnel != 0 ? packet.outer_l2_len + packet.outer_l3_len : 0;
    plan.copied = outer + packet.l2_len + packet.l3_len + packet.l4_len;
    constexpr unsigned shortest_ip_or_tcp = 20;
    if (packet.l3_len < shortest_ip_or_tcp || packet.l4_len < shortest_ip_or_tcp || packet.tso_segsz == 0 ||
        outer + packet.l2_len < TxRules::shortest_frame ||
        plan.copied > std::min(plan.length, TxRules::longest_tso_header) ||
        (ring.rules.tunnels_with_tso >> tunnel & 1) == 0) {
        return Drop::bad_segmentation;
    }
    const std::uint32_t payload = plan.length - plan.copied;
    const std::uint32_t first_frame = plan.copied + plan.added() + std::min<std::uint32_t>(payload, packet.tso_segsz);
    if (payload > ring.rules.longest_tso || first_frame > ring.longest_frame.load(std::memory_order_relaxed)) {
        return Drop::too_long;
    }
    plan.mss = payload != 0 ? packet.tso_segsz : 0;
    return std::nullopt;
}

[[gnu::always_inline]] inline Refusal plan_frame(const TxRing& ring, Plan& plan) noexcept {
    const TxRules& rules = ring.rules;
    if (plan.length < (rules.must_inline != 0 ? TxRules::l2_header : TxRules::shortest_frame)) return Drop::too_short;
    if (plan.length + plan.added() > ring.longest_frame.load(std::memory_order_relaxed)) return Drop::too_long;
    const std::uint32_t least =
        std::max<std::uint32_t>(rules.must_inline, plan.added() != 0 ? TxRules::shortest_frame : 0);
    const bool whole = plan.length <= rules.inline_limit && plan.length >= TxRules::l2_header;
    plan.copied = whole ? plan.length : std::min(plan.length, least);
    return std::nullopt;
}

[[gnu::always_inline]] inline Refusal plan_pointers(TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
    plan.segments = segments_for(inline_offset + plan.copied + plan.added());
    std::uint32_t position = 0;
    const Mbuf* segment = &packet;
    for (unsigned left = packet.nb_segs; left != 0; --left, segment = segment->next) {
        if (segment == nullptr) return Drop::bad_chain;
        position += segment->data_len;
        if (position <= plan.copied || segment->data_len == 0) continue;
        if (ring.region_of(segment->data(), segment->data_len).size == 0) return Drop::unregistered_memory;
        ++plan.segments;
    }
    if (segment != nullptr || position != plan.length) return Drop::bad_chain;
    if (plan.segments > ring.rules.max_segments) return Drop::too_many_segments;
    return std::nullopt;
}

// As in DPDK, an unchained packet's length is its data_len.
[[gnu::always_inline]] inline Refusal make_plan(TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
    plan = {packet.ol_flags & ring.rules.flag_mask, packet.nb_segs == 1 ? packet.data_len : packet.pkt_len};
    const bool segmented = (plan.flags & tx_flag::tcp_segmentation) != 0;
    if (const auto refusal = segmented ? plan_segmentation(ring, packet, plan) : plan_frame(ring, plan)) return refusal;
    return plan_pointers(ring, packet, plan);
}

// Brings the bytes to inline into one piece, with the VLAN tag in its place.
[[gnu::noinline]] void gather_header(const Mbuf& packet, std::span<std::uint8_t> header, unsigned added) noexcept {
    packet.copy_to(header.subspan(added));
    if (added == 0) return;
    constexpr std::uint32_t vlan_type = 0x8100;
    const be32 tag{vlan_type << 16 | packet.vlan_tci};
    std::memmove(header.data(), &header[added], tag_offset);
    std::memcpy(&header[tag_offset], &tag, sizeof tag);
}

[[gnu::always_inline]] inline void write_single(TxRing& ring, Mbuf* packet, const Plan& plan) noexcept {
    std::uint8_t gathered[most_wqe_segments * prm::segment_bytes];
    std::span header{packet->data(), plan.copied + plan.added()};
    if (plan.added() != 0 ||
        (plan.copied != 0 && (plan.copied > packet->data_len || !can_overshoot(*packet, plan.copied)))) [[unlikely]] {
        header = {gathered, header.size()};
        gather_header(*packet, header, plan.added());
    }
    WqeWriter writer{ring, checksums_for(plan.flags), plan.mss, header};
    if (plan.copied == plan.length) {
        free_packet(packet);
    } else {
        std::uint32_t skip = plan.copied;
        for (const Mbuf* segment = packet; segment != nullptr; segment = segment->next) {
            const std::uint32_t skipped = std::min<std::uint32_t>(skip, segment->data_len);
            const std::uint32_t count = segment->data_len - skipped;
            skip -= skipped;
            if (count == 0) continue;
            writer.point_at(segment->data(skipped), count, ring.region_of(segment->data(skipped), count).key);
        }
        ring.hold(packet);
    }
    ring.commit(plan.mss != 0 ? prm::SendOpcode::tso : prm::SendOpcode::send, plan.segments, 1, plan.length);
}

// A WQE each, for the leading packets that are unchained, need no more than checksums, and go by pointer. That is
// nearly all that a card without multi-packet WQEs sends, and each takes exactly one block.
unsigned write_blocks(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept {
    const TxRules rules = ring.rules;
    const std::uint32_t longest = ring.longest_frame.load(std::memory_order_relaxed);
    const std::uint32_t shortest = std::max<std::uint32_t>(rules.inline_limit, TxRules::l2_header) + 1;
    if (rules.must_inline != TxRules::l2_header) return 0;
    const Region region = ring.region_of(packets[0]->buf_addr, 1);
    count = std::min(count, ring.free_segments() / prm::segments_per_block);
    unsigned taken = 0;
    for (; taken < count; ++taken) {
        Mbuf* const packet = packets[taken];
        const std::uint8_t* const data = packet->data();
        const std::uint32_t length = packet->data_len;
        const std::uint64_t flags = packet->ol_flags & rules.flag_mask;
        if (packet->nb_segs != 1 || (flags & needs_own_wqe) != 0 || length < shortest || length > longest ||
            !region.holds(data, length)) {
            break;
        }
        WqeWriter writer{ring, checksums_for(flags), 0, {data, TxRules::l2_header}};
        writer.point_at(data + TxRules::l2_header, length - TxRules::l2_header, region.key);
        ring.hold(packet);
        ring.commit(prm::SendOpcode::send, prm::segments_per_block, 1, length);
    }
    return taken;
}

// One WQE for the leading packets that are unchained, sendable as they are, and alike in checksums.
unsigned write_multi(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept {
    const TxRules rules = ring.rules;
    const unsigned room = std::min<unsigned>(rules.max_segments, ring.free_segments());
    const std::uint32_t longest = ring.longest_frame.load(std::memory_order_relaxed);
    const std::uint64_t flags = packets[0]->ol_flags & rules.flag_mask;
    if (room == 0) return 0;
    WqeWriter writer{ring, checksums_for(flags)};
    Mbuf* copied[most_wqe_segments];
    unsigned copies = 0;
    unsigned segments = header_segments;
    unsigned taken = 0;
    std::uint32_t bytes = 0;
    for (; taken < count; ++taken) {
        Mbuf* const packet = packets[taken];
        const std::uint32_t length = packet->data_len;
        if (packet->nb_segs != 1 || (packet->ol_flags & rules.flag_mask) != flags) break;
        if (length < TxRules::shortest_frame || length > longest) break;
        if (length <= rules.multi_inline_limit && length > TxRules::l2_header && can_overshoot(*packet, length)) {
            if (segments + segments_for(sizeof(be32) + length) > room) break;
            segments += segments_for(sizeof(be32) + length);
            writer.include(packet->data(), length);
            copied[copies++] = packet;
        } else {
            const Region region = ring.region_of(packet->data(), length);
            if (segments == room || region.size == 0) break;
            ++segments;
            writer.point_at(packet->data(), length, region.key);
            ring.hold(packet);
        }
        bytes += length;
    }
    if (taken != 0) ring.commit(prm::SendOpcode::multi_packet, segments, taken, bytes);
    if (copies != 0) free_packets({copied, copies});
    return taken;
}

// False if there is no room for the packet yet.
[[gnu::always_inline]] inline bool write_or_refuse(TxRing& ring, Mbuf* packet) noexcept {
    Plan plan{};
    if (const auto refusal = make_plan(ring, *packet, plan)) [[unlikely]] {
        ring.slot.count_drop(*refusal);
        free_packet(packet);
        return true;
    }
    if (plan.segments > ring.free_segments()) return false;
    write_single(ring, packet, plan);
    return true;
}

}  // namespace

std::optional<Drop> refusal_of(TxRing& ring, const Mbuf& packet) noexcept {
    Plan plan{};
    return make_plan(ring, packet, plan);
}

unsigned write_packets(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept {
    count = std::min(count, ring.free_places());
    unsigned taken = 0;
    while (taken < count) {
        Mbuf* const packet = packets[taken];
        if (packet->nb_segs == 1 && (packet->ol_flags & ring.rules.flag_mask & needs_own_wqe) == 0) {
            const unsigned run =
                (ring.rules.multi_packet ? write_multi : write_blocks)(ring, packets + taken, count - taken);
            taken += run;
            if (run != 0) continue;
        }
        if (!write_or_refuse(ring, packet)) break;
        ++taken;
    }
    return taken;
}

unsigned send_scalar(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = *static_cast<TxRing*>(slot.state);
    if (!ring.reclaim()) return 0;
    const unsigned taken = write_packets(ring, packets, count);
    ring.ring();
    return taken;
}

}  // namespace millrace::mlx5
