// The send path for every kind of packet, and the specification of the vector path.
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

using prm::segment_bytes;

constexpr unsigned tag_offset = offsetof(EthernetHeader, type);
constexpr unsigned tag_bytes = 4;
constexpr unsigned inline_offset = segment_bytes + offsetof(prm::EthernetSegment, inline_start);

constexpr unsigned segments_for(std::size_t bytes) noexcept { return (bytes + segment_bytes - 1) / segment_bytes; }

// Appends to the WQE at the ring's head.
class WqeWriter {
public:
    WqeWriter(const TxRing& ring, unsigned written) noexcept
        : wqes_{ring.at(0)}, size_{ring.ring_bytes()}, offset_{ring.head() + written} {}

    void copy(const void* bytes, std::uint32_t count) noexcept {
        const std::uint32_t start = offset_ & (size_ - 1);
        const std::uint32_t before_end = std::min(count, size_ - start);
        std::memcpy(wqes_ + start, bytes, before_end);
        if (before_end != count)
            std::memcpy(wqes_, static_cast<const std::byte*>(bytes) + before_end, count - before_end);
        offset_ += count;
    }
    void end_segment() noexcept { offset_ = segments_for(offset_) * segment_bytes; }

    void point_at(const void* bytes, std::uint32_t count, be32 key) noexcept {
        next_segment() = {count, key, reinterpret_cast<std::uintptr_t>(bytes)};
        offset_ += segment_bytes;
    }
    void include(const void* bytes, std::uint32_t count) noexcept {
        next_segment().byte_count = count | prm::DataSegment::inlined;
        offset_ += sizeof(be32);
        copy(bytes, count);
        end_segment();
    }

private:
    prm::DataSegment& next_segment() const noexcept {
        return *reinterpret_cast<prm::DataSegment*>(wqes_ + (offset_ & (size_ - 1)));
    }

    std::byte* wqes_;
    std::uint32_t size_;
    std::uint32_t offset_;
};

// Reads a chain from the front.
struct ChainReader {
    const Mbuf* segment;
    std::uint32_t offset = 0;

    void copy_to(WqeWriter& writer, std::uint32_t count) noexcept {
        for (;; segment = segment->next, offset = 0) {
            const std::uint32_t part = std::min(count, segment->data_len - offset);
            writer.copy(segment->data(offset), part);
            offset += part;
            if ((count -= part) == 0) return;
        }
    }
};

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

std::optional<Drop> plan_segmentation(const TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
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

std::optional<Drop> plan_frame(const TxRing& ring, Plan& plan) noexcept {
    const TxRules& rules = ring.rules;
    if (plan.length < (rules.must_inline != 0 ? TxRules::l2_header : TxRules::shortest_frame)) return Drop::too_short;
    if (plan.length + plan.added() > ring.longest_frame.load(std::memory_order_relaxed)) return Drop::too_long;
    const std::uint32_t least =
        std::max<std::uint32_t>(rules.must_inline, plan.added() != 0 ? TxRules::shortest_frame : 0);
    const bool whole = plan.length <= rules.inline_limit && plan.length >= TxRules::l2_header;
    plan.copied = whole ? plan.length : std::min(plan.length, least);
    return std::nullopt;
}

std::optional<Drop> plan_pointers(TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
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
std::optional<Drop> make_plan(TxRing& ring, const Mbuf& packet, Plan& plan) noexcept {
    plan = {packet.ol_flags & ring.rules.flag_mask, packet.nb_segs == 1 ? packet.data_len : packet.pkt_len};
    const bool segmented = (plan.flags & tx_flag::tcp_segmentation) != 0;
    if (const auto refusal = segmented ? plan_segmentation(ring, packet, plan) : plan_frame(ring, plan)) return refusal;
    return plan_pointers(ring, packet, plan);
}

void write_single(TxRing& ring, Mbuf* packet, const Plan& plan) noexcept {
    ring.write_ethernet(checksums_for(plan.flags), plan.mss, plan.copied + plan.added());
    WqeWriter writer{ring, inline_offset};
    ChainReader reader{packet};
    if (plan.added() != 0) {
        constexpr std::uint32_t vlan_type = 0x8100;
        const be32 tag{vlan_type << 16 | packet->vlan_tci};
        reader.copy_to(writer, tag_offset);
        writer.copy(&tag, sizeof tag);
        reader.copy_to(writer, plan.copied - tag_offset);
    } else if (plan.copied != 0) {
        reader.copy_to(writer, plan.copied);
    }
    writer.end_segment();
    for (; reader.segment != nullptr; reader = {reader.segment->next}) {
        const std::uint8_t* const bytes = reader.segment->data(reader.offset);
        const std::uint32_t count = reader.segment->data_len - reader.offset;
        if (count != 0) writer.point_at(bytes, count, ring.region_of(bytes, count).key);
    }
    ring.commit(plan.mss != 0 ? prm::SendOpcode::tso : prm::SendOpcode::send, plan.segments, &packet, 1, nullptr);
}

// One WQE for the leading packets that are unchained, sendable as they are, and alike in checksums.
unsigned write_multi(TxRing& ring, QueueSlot& slot, Mbuf* const* packets, unsigned count) noexcept {
    const TxRules& rules = ring.rules;
    const unsigned room = std::min<unsigned>(rules.max_segments, ring.free_blocks() * prm::segments_per_block);
    const std::uint32_t longest = ring.longest_frame.load(std::memory_order_relaxed);
    const std::uint64_t flags = packets[0]->ol_flags & rules.flag_mask;
    if ((flags & needs_own_wqe) != 0) return 0;
    WqeWriter writer{ring, header_segments * segment_bytes};
    unsigned segments = header_segments;
    unsigned taken = 0;
    std::uint32_t bytes = 0;
    for (; taken < count; ++taken) {
        const Mbuf& packet = *packets[taken];
        const std::uint32_t length = packet.data_len;
        if (packet.nb_segs != 1 || (packet.ol_flags & rules.flag_mask) != flags) break;
        if (length < TxRules::shortest_frame || length > longest) break;
        const bool copied = length <= rules.multi_inline_limit && length > TxRules::l2_header;
        const unsigned needed = copied ? segments_for(sizeof(be32) + length) : 1;
        if (segments + needed > room) break;
        if (copied) {
            writer.include(packet.data(), length);
        } else {
            const Region region = ring.region_of(packet.data(), length);
            if (region.size == 0) break;
            writer.point_at(packet.data(), length, region.key);
        }
        segments += needed;
        bytes += length;
    }
    if (taken == 0) return 0;
    ring.write_ethernet(checksums_for(flags));
    ring.commit(prm::SendOpcode::multi_packet, segments, packets, taken, nullptr);
    slot.packets.add(taken);
    slot.bytes.add(bytes);
    return taken;
}

// False if there is no room for the packet yet.
bool write_or_refuse(TxRing& ring, QueueSlot& slot, Mbuf* packet) noexcept {
    Plan plan{};
    if (const auto refusal = make_plan(ring, *packet, plan)) {
        slot.count_drop(*refusal);
        free_packet(packet);
        return true;
    }
    if (plan.segments > ring.free_blocks() * prm::segments_per_block) return false;
    write_single(ring, packet, plan);
    slot.packets.add(1);
    slot.bytes.add(plan.length);
    return true;
}

}  // namespace

std::optional<Drop> refusal_of(TxRing& ring, const Mbuf& packet) noexcept {
    Plan plan{};
    return make_plan(ring, packet, plan);
}

unsigned write_packets(TxRing& ring, QueueSlot& slot, Mbuf* const* packets, unsigned count) noexcept {
    count = std::min(count, ring.free_places());
    unsigned taken = 0;
    while (taken < count) {
        const unsigned together = ring.rules.multi_packet ? write_multi(ring, slot, packets + taken, count - taken) : 0;
        if (together == 0 && !write_or_refuse(ring, slot, packets[taken])) break;
        taken += std::max(together, 1U);
    }
    return taken;
}

unsigned send_scalar(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = *static_cast<TxRing*>(slot.state);
    if (!ring.reclaim()) return 0;
    const unsigned taken = write_packets(ring, slot, packets, count);
    ring.ring();
    return taken;
}

}  // namespace millrace::mlx5
