#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

TxRing::TxRing(const TxRingSetup& setup, QueueSlot& counted_in)
    : rules{setup.rules},
      slot{counted_in},
      block_mask_{setup.blocks - 1},
      held_mask_{setup.packets - 1},
      queue_bits_{setup.queue_number << 8},
      write_combining_{setup.write_combining},
      wqes_{setup.wqes},
      wqes_end_{setup.wqes + std::size_t{setup.blocks} * prm::block_bytes},
      doorbell_record_{setup.doorbell_record},
      doorbell_{setup.doorbell},
      recent_{&setup.regions->first(), &setup.regions->first()},
      completions_{setup.completions},
      held_(setup.packets),
      milestones_(setup.blocks),
      regions_{setup.regions} {
    use_pool(nullptr);
}

// Each completion is a cache miss. They can be rarer where nobody waits for the packets: the pool has plenty more, and
// its cache takes them back at once.
void TxRing::use_pool(PacketPool* plain_pool) noexcept {
    plain_pool_ = plain_pool;
    const bool plentiful = plain_pool != nullptr && plain_pool->size() >= 8000 && plain_pool->cache_size() >= 250;
    packets_per_completion_ = std::min((held_mask_ + 1) / 4, plentiful ? 128U : 32U);
}

void TxRing::copy_to_head(std::span<const std::byte> wqe) const noexcept {
    const std::size_t before_end = std::min<std::size_t>(wqe.size(), end() - head());
    std::memcpy(head(), wqe.data(), before_end);
    std::memcpy(start(), wqe.data() + before_end, wqe.size() - before_end);
}

bool TxRing::find_region(const void* bytes, std::size_t count) noexcept {
    const RegionTable::Entry* found = regions_->find(bytes, count);
    if (found == nullptr && detail::map_late(bytes, count)) found = regions_->find(bytes, count);
    if (found != nullptr) recent_[1] = std::exchange(recent_[0], found);
    return found != nullptr;
}

void TxRing::free_oldest(std::uint32_t count) noexcept {
    while (count != 0) {
        const std::uint32_t first = held_tail_ & held_mask_;
        const std::uint32_t part = std::min({count, held_mask_ + 1 - first, mixed_ != 0 ? mixed_ : count});
        const std::span<Mbuf* const> sent{&held_[first], part};
        held_tail_ += part;
        count -= part;
        if (mixed_ == 0) {
            plain_pool_->put_bulk(sent);
        } else {
            mixed_ -= part;
            free_packets(sent);
        }
    }
}

bool TxRing::holds_packets_of(const PacketPool& pool) const noexcept {
    for (std::uint32_t place = held_tail_, end = held_head_; place != end; ++place) {
        if (pool.has_part_of(*held_[place & held_mask_])) return true;
    }
    return false;
}

void TxRing::ask_for_the_rest() noexcept {
    if (asked_.block == block_head_ || free_segments() == 0) return;
    commit(prm::SendOpcode::nop, 1);
    ask_for_completion();
    ring();
}

// Reads back what the WQE at `block` was to send, which spares sending any record of it. Returns its blocks.
unsigned TxRing::count_as_lost(std::uint32_t block, DropReason reason) const noexcept {
    const auto segment = [&](unsigned number) {
        return wqes_ + (block * prm::block_bytes + number * prm::segment_bytes) % (end() - start());
    };
    const auto& control = *reinterpret_cast<const prm::ControlSegment*>(segment(0));
    const auto opcode = static_cast<prm::SendOpcode>(control.index_and_opcode & prm::ControlSegment::opcode_mask);
    const unsigned segments = control.queue_and_segments & 0xff;
    if (opcode == prm::SendOpcode::nop || opcode == prm::SendOpcode::wait_on_time) return 1;

    const auto& ethernet = *reinterpret_cast<const prm::EthernetSegment*>(segment(1));
    const bool tagged = ethernet.inline_length == prm::EthernetSegment::insert_vlan;
    std::uint64_t bytes = tagged ? 0 : std::uint16_t{ethernet.inline_length};
    unsigned pieces = 0;
    for (unsigned next = prm::segments_for(prm::inline_offset + bytes); next < segments; ++pieces) {
        const std::uint32_t word = reinterpret_cast<const prm::DataSegment*>(segment(next))->byte_count;
        const std::uint32_t length = word & ~prm::DataSegment::inlined;
        bytes += length;
        next += word == length ? 1 : prm::segments_for(sizeof word + length);
    }
    unsigned packets = opcode == prm::SendOpcode::multi_packet ? pieces : 1;
    if (opcode == prm::SendOpcode::tso) {
        const Segmented wire(ethernet.inline_length, bytes - ethernet.inline_length, ethernet.mss);
        packets = wire.frames;
        bytes = wire.bytes;
    }
    slot.packets.subtract(packets);
    slot.bytes.subtract(bytes + (tagged ? TxRules::tag_bytes : 0));
    slot.count_drop(reason, packets);
    return blocks_for(segments);
}

// The card does not say how far it got within the WQE that failed, so all its packets count as lost.
void TxRing::discard(DropReason reason) noexcept {
    while (completions_.written(completions_.index) && take_completion(Unobserved{})) {
    }
    if (completions_.written(completions_.index)) {
        block_tail_ += static_cast<std::uint16_t>(completions_.at(completions_.index).wqe_counter - block_tail_);
        reason = DropReason::queue_error;
    }
    while (completions_.written(completions_.index)) ++completions_.index;
    completions_.give_back();

    while (static_cast<std::int32_t>(blocks_in_flight()) > 0) block_tail_ += count_as_lost(block_tail_, reason);
    free_oldest(held());
}

void TxRing::clear(DropReason reason) noexcept {
    discard(reason);
    block_head_ = block_tail_ = 0;
    asked_ = {0, held_head_};
    write_doorbell_record(doorbell_record_, 0);
}

}  // namespace millrace::mlx5
