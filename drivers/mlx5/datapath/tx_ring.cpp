#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

namespace {
constexpr std::uint32_t most_packets_per_completion = 32;
}

TxRing::TxRing(const TxRingSetup& setup)
    : rules{setup.rules},
      block_mask_{setup.blocks - 1},
      packet_mask_{setup.packets - 1},
      packets_per_completion_{std::min(setup.packets / 4, most_packets_per_completion)},
      queue_number_{setup.queue_number},
      write_combining_{setup.write_combining},
      wqes_{setup.wqes},
      record_{setup.record},
      doorbell_{setup.doorbell},
      region_{&setup.regions->first()},
      completions_{setup.completions},
      packets_(setup.packets),
      contents_(setup.blocks),
      regions_{setup.regions} {}

Region TxRing::find_region(const void* bytes, std::size_t count) noexcept {
    const RegionTable::Entry* const found = regions_->find(bytes, count);
    if (found == nullptr) return {};
    region_ = found;
    return found->read();
}

void TxRing::free_sent(std::uint16_t up_to) noexcept {
    for (std::uint32_t left = static_cast<std::uint16_t>(up_to - packet_tail_); left != 0;) {
        const std::uint32_t first = packet_tail_ & packet_mask_;
        const std::uint32_t count = std::min({left, packet_mask_ + 1 - first, mixed_ != 0 ? mixed_ : left});
        const std::span<Mbuf* const> sent{&packets_[first], count};
        packet_tail_ += count;
        left -= count;
        if (mixed_ == 0) {
            plain_pool_->put_bulk(sent);
        } else {
            mixed_ -= count;
            free_packets(sent);
        }
    }
}

// Stops at an error, which stays in front. A completion names the first block of its WQE.
bool TxRing::take_completions() noexcept {
    auto sent_up_to = static_cast<std::uint16_t>(packet_tail_);
    bool healthy = true;
    for (; completions_.written(completions_.index); ++completions_.index) {
        after_ownership();
        const prm::Cqe& cqe = completions_.at(completions_.index);
        const Contents contents = contents_[cqe.wqe_counter & block_mask_];
        sent_up_to = contents.first_packet;
        if (cqe.opcode() != prm::CqeOpcode::sent) [[unlikely]] {
            health.note(cqe);
            healthy = false;
            break;
        }
        sent_up_to += contents.packets;
        block_tail_ += static_cast<std::uint16_t>(cqe.wqe_counter - block_tail_) + contents.blocks;
    }
    completions_.give_back();
    free_sent(sent_up_to);
    return healthy;
}

void TxRing::ask_for_the_rest() noexcept {
    if (asked_packet_ == packet_head_ || free_blocks() == 0) return;
    commit(prm::SendOpcode::nop, 1, packets_.data(), 0, plain_pool_);
    ask_for_completion();
    ring();
}

// The card does not say how far it got within the WQE that failed, so all its packets count as lost.
void TxRing::clear(QueueSlot& slot, Drop reason) noexcept {
    if (!take_completions()) reason = Drop::queue_error;
    while (completions_.written(completions_.index)) ++completions_.index;
    completions_.give_back();

    for (std::uint32_t i = packet_tail_; i != packet_head_; ++i)
        slot.bytes.subtract(packets_[i & packet_mask_]->pkt_len);
    slot.packets.subtract(in_flight());
    slot.count_drop(reason, in_flight());
    free_sent(packet_head_);

    block_head_ = block_tail_ = asked_block_ = 0;
    asked_packet_ = packet_head_;
    write_record(record_, 0);
}

}  // namespace millrace::mlx5
