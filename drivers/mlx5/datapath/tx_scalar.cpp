// The send path for every kind of packet, and the specification of the vector path.
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

using prm::inline_offset;
using prm::segment_bytes;
using prm::segments_for;

constexpr unsigned most_wqe_segments = 64;
// The most that drafting a WQE can touch.
constexpr unsigned draft_bytes = most_wqe_segments * segment_bytes;

[[gnu::always_inline]] inline void copy_front(std::byte* to, const Mbuf& packet, std::size_t count) noexcept {
    if (count <= packet.data_len && count >= 16) [[likely]] {
        copy_inline(to, packet.data<std::byte>(), count);
    } else if (count != 0) {
        packet.copy_to({reinterpret_cast<std::uint8_t*>(to), count});
    }
}

[[gnu::noinline]] bool starts_in_host_memory(const RegionTable& regions, const Mbuf& packet,
                                             std::size_t count) noexcept {
    for (const Mbuf* segment = &packet; segment != nullptr && count != 0; segment = segment->next) {
        if (segment->data_len != 0 && regions.is_device_memory(segment->data())) return false;
        count -= std::min<std::size_t>(count, segment->data_len);
    }
    return true;
}

// A WQE is drafted in its place, or aside if it might wrap round the ring or not fit. So writing needs no checks.
class Sender {
public:
    // Kept outside, as taking an address within this object would keep all of it out of registers.
    struct alignas(segment_bytes) Aside {
        std::byte bytes[draft_bytes];
    };

    Sender(TxRing& ring, Aside& aside) noexcept
        : ring_{ring},
          rules_{ring.rules},
          longest_{ring.longest_frame.load(std::memory_order_relaxed)},
          aside_{aside.bytes} {}

    /// Of `taken` packets, all were sent that were not refused.
    void finish(unsigned taken) const noexcept {
        ring_.note_mixed();
        ring_.slot.slow_path.add(taken);
        ring_.count_sent(taken - refused_ + further_frames_, bytes_);
    }

    bool is_simple(const Mbuf& packet) const noexcept {
        return packet.nb_segs == 1 && (packet.ol_flags & rules_.flag_mask & (needs_own_wqe | dynamic_flags)) == 0;
    }

    // One WQE for the leading packets that are simple, sendable as they are, and alike in checksums.
    [[gnu::always_inline]] unsigned send_together(Mbuf* const* packets, unsigned count) noexcept {
        const std::uint64_t flags = packets[0]->ol_flags & rules_.flag_mask;
        std::byte* const wqe = place_to_draft();
        const std::byte* const end =
            wqe + std::min<unsigned>(rules_.max_segments, ring_.free_segments()) * segment_bytes;
        std::byte* next = wqe + header_segments * segment_bytes;
        Mbuf* copied[most_wqe_segments];
        Mbuf** last_copied = copied;
        Mbuf* const* packet = packets;
        for (; packet != packets + count; ++packet) {
            const Mbuf& each = **packet;
            const std::uint32_t length = each.data_len;
            if (each.nb_segs != 1 || (each.ol_flags & rules_.flag_mask) != flags || length > longest_) break;
            if (length <= rules_.multi_inline_limit && length > TxRules::l2_header && may_copy(each, length)) {
                if (next + inlined_bytes(length) > end) break;
                next = write_inlined(next, each.data<std::byte>(), length);
                *last_copied++ = *packet;
            } else {
                if (next >= end || length < TxRules::shortest_frame || !point_at(next, each.data(), length)) break;
                next += segment_bytes;
                ring_.hold(*packet);
            }
            bytes_ += length;
        }
        if (packet == packets) return 0;
        write_ethernet(wqe, checksums_for(flags));
        commit(wqe, prm::SendOpcode::multi_packet, (next - wqe) / segment_bytes);
        if (last_copied != copied) free_packets({copied, last_copied});
        return packet - packets;
    }

    // Any packet, in a WQE of its own. False if there is no room for it yet.
    [[gnu::always_inline]] bool send_alone(Mbuf* packet) noexcept {
        Draft draft{place_to_draft()};
        if (!write(draft, *packet)) [[unlikely]] {
            ++refused_;
            ring_.slot.count_drop(refusal_);
            free_packet(packet);
            return true;
        }
        if (draft.segments > ring_.free_segments()) return false;
        draft.copied == draft.length ? free_packet(packet) : ring_.hold(packet);
        commit(draft.wqe, draft.mss != 0 ? prm::SendOpcode::tso : prm::SendOpcode::send, draft.segments);
        if (draft.mss != 0) {
            const Segmented wire{draft.copied + draft.added, draft.length - draft.copied, draft.mss};
            further_frames_ += wire.frames - 1;
            bytes_ += wire.bytes;
        } else {
            bytes_ += draft.length + draft.added;
        }
        return true;
    }

    [[gnu::always_inline]] std::optional<DropReason> rehearse(const Mbuf& packet) noexcept {
        Draft draft{aside_};
        return write(draft, packet) ? std::nullopt : std::optional{refusal_};
    }

private:
    struct Draft {
        std::byte* wqe;
        std::uint64_t flags = 0;
        std::uint32_t length = 0;
        std::uint32_t copied = 0;  // leading bytes that go in the WQE
        std::uint32_t added = 0;   // to those, by a VLAN tag
        unsigned segments = 0;
        unsigned mss = 0;

        std::uint32_t inlined() const noexcept { return copied != 0 ? copied + added : 0; }
    };

    bool refuse(DropReason reason) noexcept {
        refusal_ = reason;
        return false;
    }

    std::byte* place_to_draft() noexcept {
        const bool clear =
            ring_.free_segments() >= segments_for(draft_bytes) && ring_.end() - ring_.head() >= draft_bytes;
        return clear ? ring_.head() : aside_;
    }

    [[gnu::always_inline]] void commit(const std::byte* wqe, prm::SendOpcode opcode, unsigned segments) noexcept {
        if (wqe == aside_) [[unlikely]] {
            ring_.copy_to_head({aside_, segments * segment_bytes});
        }
        ring_.commit(opcode, segments);
    }

    [[gnu::always_inline]] bool may_copy(const Mbuf& packet, std::size_t count) const noexcept {
        return !ring_.regions().has_device_memory() || starts_in_host_memory(ring_.regions(), packet, count);
    }

    // False if the card cannot reach the bytes.
    [[gnu::always_inline]] bool point_at(std::byte* segment, const void* bytes, std::uint32_t count) noexcept {
        if (!region_.holds(bytes, count)) [[unlikely]] {
            region_ = ring_.region_of(bytes, count);
            if (region_.size == 0) return false;
        }
        mlx5::point_at(segment, bytes, count, region_.key);
        return true;
    }

    [[gnu::always_inline]] bool plan_segmentation(Draft& draft, const Mbuf& packet) noexcept {
        draft.copied = tso_header_bytes(rules_, packet, draft.flags);
        draft.mss = packet.tso_segsz;
        if (draft.copied == 0 || draft.copied > draft.length) return refuse(DropReason::bad_segmentation);
        const std::uint32_t payload = draft.length - draft.copied;
        if (payload > rules_.longest_tso || draft.copied + draft.added + std::min(payload, draft.mss) > longest_)
            [[unlikely]] {
            return refuse(DropReason::too_long);
        }
        if (payload == 0) draft.mss = 0;
        return true;
    }

    [[gnu::always_inline]] bool plan_frame(Draft& draft, const Mbuf& packet) noexcept {
        if (draft.length < (rules_.must_inline != 0 ? TxRules::l2_header : TxRules::shortest_frame))
            return refuse(DropReason::too_short);
        if (draft.length > longest_ - draft.added) return refuse(DropReason::too_long);
        std::uint32_t least = rules_.must_inline;  // which the tag counts towards
        if (draft.added != 0 && !rules_.card_inserts_vlan) least = std::max(least, TxRules::l2_header) - draft.added;
        const bool whole =
            draft.length <= rules_.inline_limit && draft.length >= TxRules::l2_header && may_copy(packet, draft.length);
        draft.copied = whole ? draft.length : std::min(draft.length, least);
        return true;
    }

    // The card can insert a tag only where nothing is inlined. Otherwise the tag is put among the copied bytes.
    [[gnu::always_inline]] void write_header(const Draft& draft, const Mbuf& packet) const noexcept {
        write_ethernet(draft.wqe, checksums_for(draft.flags), draft.mss, draft.inlined());
        if ((draft.flags & dynamic_flags) != 0) [[unlikely]] {
            reinterpret_cast<prm::EthernetSegment*>(draft.wqe + segment_bytes)->metadata =
                *reinterpret_cast<const std::uint32_t*>(reinterpret_cast<const std::byte*>(&packet) +
                                                        rules_.metadata_offset);
        }
        if (draft.copied == 0) return draft.added != 0 ? ask_for_vlan_tag(draft.wqe, packet.vlan_tci) : void();
        std::byte* const header = draft.wqe + inline_offset;
        copy_front(header + draft.added, packet, draft.copied);
        if (draft.added != 0) insert_vlan_tag(header, packet.vlan_tci);
    }

    [[gnu::always_inline]] bool write_pointers(Draft& draft, const Mbuf& packet) noexcept {
        draft.segments = segments_for(inline_offset + draft.inlined());
        if (packet.nb_segs == 1 && draft.copied < draft.length) [[likely]] {  // the loop below, unrolled
            return point_at(draft.wqe + draft.segments++ * segment_bytes, packet.data(draft.copied),
                            draft.length - draft.copied) ||
                   refuse(DropReason::unregistered_memory);
        }
        std::uint32_t position = 0;
        unsigned links = 0;
        for (const Mbuf* segment = &packet; segment != nullptr && links++ < packet.nb_segs; segment = segment->next) {
            const std::uint32_t start = std::max(position, draft.copied);
            const std::uint8_t* const bytes = segment->data(start - position);
            position += segment->data_len;
            if (position <= start) continue;
            if (draft.segments == rules_.max_segments) return refuse(DropReason::too_many_segments);
            if (!point_at(draft.wqe + draft.segments++ * segment_bytes, bytes, position - start))
                return refuse(DropReason::unregistered_memory);
        }
        return (links == packet.nb_segs && position == draft.length) || refuse(DropReason::bad_chain);
    }

    // As in DPDK, an unchained packet's length is its data_len.
    [[gnu::always_inline]] bool write(Draft& draft, const Mbuf& packet) noexcept {
        if (longest_ == 0) [[unlikely]] {
            return refuse(DropReason::link_down);
        }
        draft.flags = packet.ol_flags & rules_.flag_mask;
        draft.length = packet.nb_segs == 1 ? packet.data_len : packet.pkt_len;
        draft.added = (draft.flags & tx_flag::vlan) != 0 ? TxRules::tag_bytes : 0;
        if (!((draft.flags & tx_flag::tcp_segmentation) != 0 ? plan_segmentation(draft, packet)
                                                             : plan_frame(draft, packet)))
            return false;
        if (draft.copied != 0 && !may_copy(packet, draft.copied)) return refuse(DropReason::device_memory);
        write_header(draft, packet);
        return write_pointers(draft, packet);
    }

    TxRing& ring_;
    const TxRules rules_;
    const std::uint32_t longest_;
    std::byte* const aside_;
    std::uint64_t bytes_ = 0;
    unsigned refused_ = 0;
    unsigned further_frames_ = 0;  // that TSO makes
    Region region_{};
    DropReason refusal_{};
};

}  // namespace

std::optional<DropReason> refusal_of(TxRing& ring, const Mbuf& packet) noexcept {
    Sender::Aside aside;
    return Sender{ring, aside}.rehearse(packet);
}

unsigned write_packets(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept {
    Sender::Aside aside;
    Sender sender{ring, aside};
    count = std::min(count, ring.free_places());
    // As in DPDK, nb_segs of 1 cuts a packet off from whatever it still points to.
    for (Mbuf* packet : std::span{packets, count}) {
        if (packet->next != nullptr && packet->nb_segs == 1) [[unlikely]]
            packet->next = nullptr;
    }
    unsigned taken = 0;
    while (taken < count) {
        if (ring.rules.multi_packet && sender.is_simple(*packets[taken])) {
            const unsigned run = sender.send_together(packets + taken, count - taken);
            taken += run;
            if (run != 0) continue;
        }
        if (!sender.send_alone(packets[taken])) break;
        ++taken;
    }
    sender.finish(taken);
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
