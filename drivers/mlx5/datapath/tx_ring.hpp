// A send ring, and the packets that stay with it until the card has sent them.
#pragma once

#include <vector>

#include <millrace/detail/queue_slot.hpp>
#include <millrace/packet_pool.hpp>

#include "datapath/completion_ring.hpp"
#include "datapath/region_table.hpp"
#include "prm/wqe.hpp"

namespace millrace::mlx5 {

using detail::QueueSlot;

/// What a queue's descriptors may be like.
struct TxRules {
    static constexpr unsigned shortest_frame = sizeof(EthernetHeader);
    static constexpr unsigned l2_header = shortest_frame + 4;  // as the card reckons it, with a VLAN tag
    static constexpr unsigned longest_tso_header = 192;

    std::uint64_t flag_mask;           // the tx_flag bits of the enabled offloads
    std::uint32_t longest_tso;         // payload
    std::uint16_t max_segments;        // in a WQE
    std::uint16_t must_inline;         // leading bytes that the card needs in the WQE itself
    std::uint16_t inline_limit;        // frames up to this long are copied into their WQE,
    std::uint16_t multi_inline_limit;  // or into a multi-packet one
    bool multi_packet;
    std::uint8_t tunnels_with_tso;  // bit N for the tunnel type N
};

struct TxRingSetup {
    CompletionRing completions;
    std::byte* wqes;
    std::uint32_t blocks;
    std::uint32_t packets;
    std::uint32_t queue_number;
    be32* record;
    void* doorbell;
    bool write_combining;
    const RegionTable* regions;
    TxRules rules;
};

class TxRing {
public:
    explicit TxRing(const TxRingSetup& setup);

    // Writing. A WQE is built at head(), within the free blocks, and then committed.

    std::uint32_t free_blocks() const noexcept { return block_mask_ + 1 - (block_head_ - block_tail_); }
    std::uint32_t free_places() const noexcept { return packet_mask_ + 1 - in_flight(); }
    std::uint32_t in_flight() const noexcept { return packet_head_ - packet_tail_; }
    std::uint32_t ring_bytes() const noexcept { return (block_mask_ + 1) * prm::block_bytes; }
    std::uint32_t head() const noexcept { return (block_head_ & block_mask_) * prm::block_bytes; }
    /// A WQE may wrap round the ring's end at any segment.
    std::byte* at(std::uint32_t offset) const noexcept { return wqes_ + (offset & (ring_bytes() - 1)); }

    void write_ethernet(std::uint8_t checksums, std::uint16_t mss = 0, std::uint16_t inline_length = 0) noexcept {
        *reinterpret_cast<prm::EthernetSegment*>(wqes_ + head() + prm::segment_bytes) = {0, checksums,     0, mss,
                                                                                         0, inline_length, {}};
    }

    /// `plain_pool`, if not null, is the pool of all these packets, which are unshared, unchained and unattached.
    void commit(prm::SendOpcode opcode, unsigned segments, Mbuf* const* packets, unsigned count,
                PacketPool* plain_pool) noexcept {
        last_wqe_ = reinterpret_cast<prm::ControlSegment*>(wqes_ + head());
        *last_wqe_ = {(block_head_ & 0xffff) << 8 | static_cast<unsigned>(opcode), queue_number_ << 8 | segments,
                      prm::ControlSegment::complete_on_first_error, 0};
        const unsigned blocks = (segments + prm::segments_per_block - 1) / prm::segments_per_block;
        contents_[block_head_ & block_mask_] = {static_cast<std::uint16_t>(packet_head_),
                                                static_cast<std::uint8_t>(count), static_cast<std::uint8_t>(blocks)};
        block_head_ += blocks;
        if (plain_pool != plain_pool_ && plain_pool != nullptr) {
            mixed_ = in_flight();
            plain_pool_ = plain_pool;
        }
        keep(packets, count);
        if (plain_pool == nullptr) mixed_ = in_flight();
    }

    /// Tells the card of the WQEs committed since the last time, if any. A completion costs a write across the bus,
    /// so one is asked for only now and then; it stands for all that went before.
    void ring() noexcept {
        if (last_wqe_ == nullptr) return;
        if (packet_head_ - asked_packet_ >= packets_per_completion_ || block_head_ - asked_block_ > block_mask_ / 8) {
            ask_for_completion();
        }
        before_posting();
        write_record(record_, block_head_ & 0xffff);
        around_doorbell();
        write_doorbell(doorbell_, std::exchange(last_wqe_, nullptr));
        if (write_combining_) around_doorbell();
    }

    /// The region of these bytes, or an empty one. The last one found is tried first.
    Region region_of(const void* bytes, std::size_t count) noexcept {
        const Region region = region_->read();
        if (region.holds(bytes, count)) [[likely]] {
            return region;
        }
        return find_region(bytes, count);
    }

    // Completing.

    /// Frees the packets that the card has reported sent. False if the queue has failed.
    bool reclaim() noexcept {
        if (health.failed()) return false;
        if (!completions_.written(completions_.index)) return true;
        if (take_completions()) [[likely]] {
            return true;
        }
        health.set_failed(true);
        return false;
    }

    /// Posts an empty WQE for the sake of its completion, if packets are in flight that no other will cover.
    void ask_for_the_rest() noexcept;

    /// Once the card has reset the queue: frees all packets, counting under `reason` those not reported sent.
    void clear(QueueSlot& slot, Drop reason) noexcept;

    QueueHealth health;
    const TxRules rules;
    /// Follows the MTU.
    std::atomic<std::uint32_t> longest_frame{0};

private:
    struct Contents {
        std::uint16_t first_packet;
        std::uint8_t packets;
        std::uint8_t blocks;
    };

    void keep(Mbuf* const* packets, unsigned count) noexcept {
        const std::uint32_t first = packet_head_ & packet_mask_;
        packet_head_ += count;
        if (first + count <= packet_mask_ + 1) [[likely]] {
            detail::copy_pointers(&packets_[first], packets, count);
        } else {
            for (unsigned i = 0; i < count; ++i) packets_[(first + i) & packet_mask_] = packets[i];
        }
    }

    void ask_for_completion() noexcept {
        last_wqe_->flags = prm::ControlSegment::complete_always;
        asked_packet_ = packet_head_;
        asked_block_ = block_head_;
    }

    Region find_region(const void* bytes, std::size_t count) noexcept;
    bool take_completions() noexcept;
    void free_sent(std::uint16_t up_to) noexcept;

    std::uint32_t block_head_ = 0;
    std::uint32_t block_tail_ = 0;
    std::uint32_t block_mask_;
    std::uint32_t packet_head_ = 0;
    std::uint32_t packet_tail_ = 0;
    std::uint32_t packet_mask_;
    std::uint32_t asked_block_ = 0;  // where the last WQE that asked for a completion ends
    std::uint32_t asked_packet_ = 0;
    std::uint32_t packets_per_completion_;
    std::uint32_t queue_number_;
    // All packets in flight but the oldest `mixed_` go back to `plain_pool_` without a look at their headers.
    std::uint32_t mixed_ = 0;
    bool write_combining_;
    PacketPool* plain_pool_ = nullptr;
    std::byte* wqes_;
    prm::ControlSegment* last_wqe_ = nullptr;  // until the doorbell
    be32* record_;
    void* doorbell_;
    const RegionTable::Entry* region_;
    CompletionRing completions_;
    std::vector<Mbuf*> packets_;
    std::vector<Contents> contents_;  // of the WQE that starts at each block
    const RegionTable* regions_;
};

}  // namespace millrace::mlx5
