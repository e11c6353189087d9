#include "queues/rx_queue.hpp"

namespace millrace::mlx5 {

namespace {

std::uint64_t frames_counted_in(const QueueSlot& slot) noexcept {
    std::uint64_t frames = slot.packets.get() + slot.merged.get();
    for (const detail::Counter& dropped : slot.drops) frames += dropped.get();
    return frames;
}

std::uint64_t errors_counted_in(const QueueSlot& slot) noexcept {
    return slot.drops[static_cast<std::size_t>(DropReason::queue_error)].get();
}

}  // namespace

RxQueue::RxQueue(const PortParts& parts, const detail::QueueSetup& setup, std::shared_ptr<RxSource> source,
                 AfterOutage after_outage)
    : Queue{parts, setup.slot, Direction::rx, setup.index},
      after_outage_{std::move(after_outage)},
      source_{std::move(source)},
      taken_earlier_{frames_counted_in(slot_)},
      errors_earlier_{errors_counted_in(slot_)} {}

// A stopped queue stays ready with no buffers, so that the card counts the frames that come for it.
BurstFunction RxQueue::start() {
    renew_for_start();
    if (!source_->post_buffers(slot_)) {
        renew_for_stop();
        throw source_->shortage(context_);
    }
    slot_.state = &ring();
    return ring().confirming_burst();
}

void RxQueue::stop() noexcept {
    renew_for_stop();
    after_outage_(may_hold_buffers() ? nullptr : this);
}

void RxQueue::restock() noexcept {
    after_outage_(this);
    ring().post_buffers(slot_);
}

std::uint64_t RxQueue::taken() const noexcept { return frames_counted_in(slot_) - taken_earlier_; }

std::uint64_t RxQueue::most_unread() const noexcept {
    const ReceiveQueue& queue = source_->queue();
    return 2 * (std::uint64_t{queue.completions.mask} + 1) * (queue.lro.longest != 0 ? UINT8_MAX : 1);
}

bool RxQueue::has_failed_before() const noexcept { return errors_counted_in(slot_) != errors_earlier_; }

bool RxQueue::arm() noexcept {
    if (ring().health.failed()) return false;
    source_->queue().arm(ring().completions.ring);
    return !ring().completions.ready() && !ring().starved();
}

}  // namespace millrace::mlx5
