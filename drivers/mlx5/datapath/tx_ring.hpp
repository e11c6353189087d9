// A send ring, and the packets that it holds until the card has sent them.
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
    static constexpr unsigned tag_bytes = 4;
    static constexpr unsigned l2_header = shortest_frame + tag_bytes;  // as the card reckons it, with a VLAN tag
    static constexpr unsigned longest_tso_header = 192;

    std::uint64_t flag_mask;           // the tx_flag bits of the enabled offloads
    std::uint32_t longest_tso;         // payload
    std::uint16_t max_segments;        // in a WQE
    std::uint16_t must_inline;         // leading bytes that the card needs in the WQE itself
    std::uint16_t inline_limit;        // frames up to this long are copied into their WQE,
    std::uint16_t multi_inline_limit;  // or into a multi-packet one
    bool multi_packet;
    bool card_inserts_vlan;
    std::uint8_t tunnels_with_tso;     // bit N for the tunnel type N
    std::uint8_t metadata_offset = 0;  // in a packet that has a dynamic flag of flag_mask; for the scalar code only
};

struct TxRingSetup {
    CompletionRing completions;
    std::byte* wqes;
    std::uint32_t blocks;
    std::uint32_t packets;
    std::uint32_t queue_number;
    be32* doorbell_record;
    void* doorbell;
    bool write_combining;
    const RegionTable* regions;
    TxRules rules;
};

/// What the card puts on the wire for one TSO WQE.
struct Segmented {
    Segmented(std::uint32_t header_bytes, std::uint32_t payload_bytes, unsigned mss) noexcept
        : frames{(payload_bytes + mss - 1) / mss}, bytes{std::uint64_t{frames} * header_bytes + payload_bytes} {}

    std::uint32_t frames;
    std::uint64_t bytes;
};

class TxRing {
public:
    TxRing(const TxRingSetup& setup, QueueSlot& counted_in);

    // Writing. A WQE is built at head(), within the free blocks; its packets are held; and then it is committed.

    std::uint32_t blocks_in_flight() const noexcept { return block_head_ - block_tail_; }
    std::uint32_t free_segments() const noexcept {
        return (block_mask_ + 1 - blocks_in_flight()) * prm::segments_per_block;
    }
    std::uint32_t free_segments_before_end() const noexcept {
        return (block_mask_ + 1 - std::max(blocks_in_flight(), block_head_ & block_mask_)) * prm::segments_per_block;
    }
    static unsigned blocks_for(unsigned segments) noexcept {
        return (segments + prm::segments_per_block - 1) / prm::segments_per_block;
    }
    std::uint32_t held() const noexcept { return held_head_ - held_tail_; }
    std::uint32_t free_places() const noexcept { return held_mask_ + 1 - held(); }

    /// As completions name the WQE at head().
    std::uint16_t head_counter() const noexcept { return block_head_; }
    std::byte* start() const noexcept { return wqes_; }
    std::byte* head() const noexcept { return wqes_ + std::size_t{block_head_ & block_mask_} * prm::block_bytes; }
    /// A WQE may wrap round at any segment.
    std::byte* end() const noexcept { return wqes_end_; }
    void prefetch_blocks(unsigned count) const noexcept {
        std::byte* block = head();
        std::byte* const last = std::min(end(), block + std::size_t{count} * prm::block_bytes);
#pragma GCC unroll 4
        for (; block < last; block += prm::block_bytes) __builtin_prefetch(block, 1);
    }
    void copy_to_head(std::span<const std::byte> wqe) const noexcept;

    /// The region of these bytes, or an empty one. The last two found are tried first.
    [[gnu::always_inline]] Region region_of(const void* bytes, std::size_t count) noexcept {
        if (const Region region = recent_[0]->read(); region.holds(bytes, count)) [[likely]] {
            return region;
        }
        if (const Region region = recent_[1]->read(); region.holds(bytes, count)) return region;
        return find_region(bytes, count) ? recent_[0]->read() : Region{};
    }

    const RegionTable& regions() const noexcept { return *regions_; }
    Region recent(unsigned which) const noexcept { return recent_[which]->read(); }

    /// The caller follows any number of these with note_mixed().
    void hold(Mbuf* packet) noexcept { held_[held_head_++ & held_mask_] = packet; }
    void note_mixed() noexcept {
        mixed_ = held();
        use_pool(nullptr);
    }

    /// `plain_pool`, if not null, is the pool of all these packets, which are unshared, unchained and unattached.
    [[gnu::always_inline]] void hold(Mbuf* const* packets, unsigned count, PacketPool* plain_pool) noexcept {
        if (plain_pool != plain_pool_ || plain_pool == nullptr) [[unlikely]] {
            mixed_ = held() + (plain_pool == nullptr ? count : 0);
            use_pool(plain_pool);
        }
        const std::uint32_t first = held_head_ & held_mask_;
        held_head_ += count;
        if (first + count <= held_mask_ + 1) [[likely]] {
            return detail::copy_pointers(&held_[first], packets, count);
        }
        for (unsigned i = 0; i < count; ++i) held_[(first + i) & held_mask_] = packets[i];
    }

    /// The card counts blocks in 16 bits, here and in the doorbell record.
    [[gnu::always_inline]] void commit(prm::SendOpcode opcode, unsigned segments) noexcept {
        const std::uint32_t block = block_head_;
        last_wqe_ = control_at(head(), block, opcode, queue_bits_ | segments);
        block_head_ = block + blocks_for(segments);
    }

    /// The same for `count` WQEs in a row, which end before the ring does.
    [[gnu::always_inline]] void commit_alike(unsigned count, prm::SendOpcode opcode, unsigned segments) noexcept {
        const unsigned blocks = blocks_for(segments);
        const be32 queue_and_segments = queue_bits_ | segments;
        std::uint32_t block = block_head_;
        std::byte* wqe = head();
#pragma GCC unroll 4
        for (unsigned i = 1; i < count; ++i, block += blocks, wqe += std::size_t{blocks} * prm::block_bytes)
            control_at(wqe, block, opcode, queue_and_segments);
        block_head_ = block;
        commit(opcode, segments);
    }

    /// For a caller that numbers its WQEs itself.
    void write_control(std::byte* wqe, std::uint16_t index, prm::SendOpcode opcode, unsigned segments) const noexcept {
        control_at(wqe, index, opcode, queue_bits_ | segments);
    }
    /// The same for `count` such WQEs of one block each, which end before the ring does.
    void commit_numbered(unsigned count) noexcept {
        last_wqe_ = reinterpret_cast<prm::ControlSegment*>(head() + std::size_t{count - 1} * prm::block_bytes);
        block_head_ += count;
    }

    /// For the WQE that was committed last, before ring().
    void ask_for_completion() noexcept {
        last_wqe_->flags = prm::ControlSegment::complete_always;
        const Milestone now{block_head_, held_head_};
        milestones_[(reinterpret_cast<std::byte*>(last_wqe_) - wqes_) / prm::block_bytes] = asked_ = now;
    }

    void count_sent(unsigned packets, std::uint64_t bytes) const noexcept {
        slot.packets.add(packets);
        slot.bytes.add(bytes);
    }

    /// Tells the card of the WQEs committed since the last time, if any. A completion costs a write across the bus,
    /// so one is asked for only now and then; it stands for all that went before.
    [[gnu::always_inline]] void ring() noexcept {
        const prm::ControlSegment* const last = last_wqe_;
        if (last == nullptr) return;
        if (held_head_ - asked_.held >= packets_per_completion_ || block_head_ - asked_.block > block_mask_ / 8) {
            ask_for_completion();
        }
        last_wqe_ = nullptr;
        before_posting();
        write_doorbell_record(doorbell_record_, block_head_ & 0xffff);
        before_doorbell();  // the card reads the doorbell record as soon as the doorbell rings
        write_doorbell(doorbell_, last);
        if (write_combining_) after_combined_doorbell();
    }

    // Completing.

    struct Unobserved {
        void operator()(const prm::Cqe& /*cqe*/) const noexcept {}
    };

    /// Frees the packets that the card has reported sent, and shows each report. False if the queue has failed.
    template <typename Observer = Unobserved>
    [[gnu::always_inline]] bool reclaim(Observer observe = {}) noexcept {
        if (health.failed()) [[unlikely]] {
            return false;
        }
        // With nothing in flight, a look at the next slot would be a cache miss for nothing.
        while (blocks_in_flight() != 0 && completions_.written(completions_.index)) {
            if (take_completion(observe)) continue;
            health.fail();
            return false;
        }
        return true;
    }

    bool holds_packets_of(const PacketPool& pool) const noexcept;

    /// Posts an empty WQE for the sake of its completion, if WQEs are in flight that no other will cover.
    void ask_for_the_rest() noexcept;

    /// Once the card can reach no packet: frees them all, counting under `reason` those not reported sent.
    void discard(DropReason reason) noexcept;
    /// The same once the card has reset the queue, which then starts from its first WQE.
    void clear(DropReason reason) noexcept;

    QueueHealth health;
    const TxRules rules;
    QueueSlot& slot;
    /// Follows the MTU. It is 0 while the link is down, so that the test of a packet's length serves for both.
    std::atomic<std::uint32_t> longest_frame{0};
    /// Once the vector code has had to give a batch up, it leaves the next few bursts alone.
    struct {
        std::uint8_t bursts = 0;
        std::uint8_t next_time = 0;
    } backoff;

private:
    // Where the ring stood after a WQE that asked for a completion.
    struct Milestone {
        std::uint32_t block;
        std::uint32_t held;
    };

    [[gnu::always_inline]] static prm::ControlSegment* control_at(std::byte* wqe, std::uint32_t block,
                                                                  prm::SendOpcode opcode,
                                                                  be32 queue_and_segments) noexcept {
        auto* const control = reinterpret_cast<prm::ControlSegment*>(wqe);
        *control = {(block & 0xffff) << 8 | static_cast<unsigned>(opcode), queue_and_segments,
                    prm::ControlSegment::complete_on_first_error, 0};
        return control;
    }

    // False for an error, which stays in front. A completion names the first block of its WQE.
    [[gnu::always_inline]] bool take_completion(auto observe) noexcept {
        after_ownership();
        const prm::Cqe& cqe = completions_.at(completions_.index);
        if (cqe.opcode() != prm::CqeOpcode::sent) [[unlikely]] {
            health.note(cqe);
            return false;
        }
        observe(cqe);
        const Milestone reached = milestones_[cqe.wqe_counter & block_mask_];
        block_tail_ = reached.block;
        ++completions_.index;
        completions_.give_back();

        const std::uint32_t count = reached.held - held_tail_;
        const std::uint32_t first = held_tail_ & held_mask_;
        if (mixed_ != 0 || count == 0 || first + count > held_mask_ + 1) [[unlikely]] {
            free_oldest(count);
        } else {
            held_tail_ += count;
            plain_pool_->put_bulk(std::span<Mbuf* const>{&held_[first], count});
        }
        return true;
    }

    void use_pool(PacketPool* plain_pool) noexcept;
    bool find_region(const void* bytes, std::size_t count) noexcept;
    void free_oldest(std::uint32_t count) noexcept;
    unsigned count_as_lost(std::uint32_t block, DropReason reason) const noexcept;

    std::uint32_t block_head_ = 0;
    std::uint32_t block_tail_ = 0;
    std::uint32_t block_mask_;
    std::uint32_t held_head_ = 0;
    std::uint32_t held_tail_ = 0;
    std::uint32_t held_mask_;
    Milestone asked_{};  // the latest
    std::uint32_t packets_per_completion_ = 0;
    std::uint32_t queue_bits_;
    // All held packets but the oldest `mixed_` go back to `plain_pool_` without a look at their headers.
    std::uint32_t mixed_ = 0;
    bool write_combining_;
    PacketPool* plain_pool_ = nullptr;
    std::byte* wqes_;
    std::byte* wqes_end_;
    prm::ControlSegment* last_wqe_ = nullptr;  // until the doorbell
    be32* doorbell_record_;
    void* doorbell_;
    const RegionTable::Entry* recent_[2];
    CompletionRing completions_;
    std::vector<Mbuf*> held_;
    std::vector<Milestone> milestones_;  // by the first block of their WQE
    const RegionTable* regions_;
};

}  // namespace millrace::mlx5
