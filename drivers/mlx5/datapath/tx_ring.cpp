#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

namespace {
constexpr std::uint32_t most_packets_per_completion = 32;
}

TxRing::TxRing(const TxRingSetup& setup, QueueSlot& counted_in)
    : rules{setup.rules},
      slot{counted_in},
      block_mask_{setup.blocks - 1},
      held_mask_{setup.packets - 1},
      packets_per_completion_{std::min(setup.packets / 4, most_packets_per_completion)},
      queue_bits_{setup.queue_number << 8},
      write_combining_{setup.write_combining},
      wqes_{setup.wqes},
      wqes_end_{setup.wqes + std::size_t{setup.blocks} * prm::block_bytes},
      record_{setup.record},
      doorbell_{setup.doorbell},
      region_{&setup.regions->first()},
      completions_{setup.completions},
      held_(setup.packets),
      contents_(setup.blocks),
      regions_{setup.regions} {}

void TxRing::copy_to_head(std::span<const std::byte> wqe) const noexcept {
    const std::size_t before_end = std::min<std::size_t>(wqe.size(), end() - head());
    std::memcpy(head(), wqe.data(), before_end);
    std::memcpy(start(), wqe.data() + before_end, wqe.size() - before_end);
}

bool TxRing::find_region(const void* bytes, std::size_t count) noexcept {
    const RegionTable::Entry* const found = regions_->find(bytes, count);
    if (found != nullptr) region_ = found;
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

void TxRing::ask_for_the_rest() noexcept {
    if (asked_block_ == block_head_ || free_segments() == 0) return;
    commit(prm::SendOpcode::nop, 1, 0, 0);
    ask_for_completion();
    ring();
}

// The card does not say how far it got within the WQE that failed, so all its packets count as lost.
void TxRing::clear(Drop reason) noexcept {
    while (completions_.written(completions_.index) && take_completion()) {
    }
    for (; completions_.written(completions_.index); ++completions_.index) reason = Drop::queue_error;
    completions_.give_back();

    if (blocks_in_flight() != 0) {
        const Contents& first_lost = contents_[block_tail_ & block_mask_];
        const std::uint32_t lost = static_cast<std::uint32_t>(slot.packets.get()) - first_lost.packets_before;
        slot.bytes.subtract(slot.bytes.get() - first_lost.bytes_before);
        slot.packets.subtract(lost);
        slot.count_drop(reason, lost);
    }
    free_oldest(held());

    block_head_ = block_tail_ = asked_block_ = 0;
    asked_held_ = held_head_;
    write_record(record_, 0);
}

}  // namespace millrace::mlx5
