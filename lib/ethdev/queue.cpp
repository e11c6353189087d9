// The slow calls of queue handles.
#include <millrace/detail/cpu.hpp>
#include <millrace/detail/driver.hpp>

namespace millrace {

unsigned detail::stopped_burst(QueueSlot& /*slot*/, Mbuf** /*packets*/, unsigned /*count*/) noexcept { return 0; }

unsigned RxQueue::waiting() const noexcept { return slot_->running() ? slot_->rx->waiting() : 0; }
int RxQueue::fd() const noexcept { return slot_->rx != nullptr ? slot_->rx->fd() : -1; }

// A queue without buffers must be polled until it finds some, unless it has none because it is stopped.
bool RxQueue::arm() const noexcept { return fd() >= 0 && (slot_->rx->arm() || !slot_->running()); }

Prepared TxQueue::prepare(std::span<Mbuf* const> packets) const noexcept {
    if (slot_->running()) return slot_->tx->prepare(packets);
    return {0, "the queue is stopped; start it"};
}

void TxQueue::drop(std::span<Mbuf* const> refused) const noexcept {
    refusals().fetch_add(refused.size(), std::memory_order_relaxed);
    free_packets(refused);
}

detail::RefusalCount& TxQueue::refusals() const noexcept {
    const DropReason reason = !slot_->running()     ? DropReason::queue_stopped
                              : slot_->tx->failed() ? DropReason::queue_error
                                                    : DropReason::queue_full;
    return slot_->refused[static_cast<std::size_t>(reason)];
}

unsigned TxQueue::take_send_times(std::span<SendTime> times) const noexcept {
    return slot_->running() ? slot_->tx->take_send_times(times) : 0;
}

unsigned TxQueue::in_flight() const noexcept { return slot_->running() ? slot_->tx->in_flight() : 0; }

unsigned TxQueue::cleanup(std::chrono::microseconds patience) const noexcept {
    if (!slot_->running()) return 0;
    const unsigned before = in_flight();
    const auto deadline = std::chrono::steady_clock::now() + patience;
    // What a failed queue holds is freed, and counted as lost, by its repair.
    do {
        if (in_flight() != 0) slot_->tx->reclaim();
        if (in_flight() == 0 && !slot_->tx->failed()) break;
        detail::cpu_relax();
    } while (std::chrono::steady_clock::now() < deadline);
    return before - in_flight();
}

}  // namespace millrace
