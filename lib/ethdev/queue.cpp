// The slow calls of queue handles, and the callbacks around bursts.
#include <millrace/detail/cpu.hpp>

#include "port_state.hpp"

namespace millrace {

using detail::QueueCallback;
using detail::QueueSlot;

namespace {

bool running(const QueueSlot& slot) noexcept { return slot.driver_burst != detail::stopped_burst; }

unsigned run_callbacks(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    // Acquires the store in add_callback that linked each one in.
    for (auto* each = slot.callbacks.load(std::memory_order_acquire); each != nullptr && count != 0;
         each = each->next.load(std::memory_order_acquire)) {
        count = std::min(count, each->function({packets, count}));
    }
    return count;
}

unsigned receive_with_callbacks(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    return run_callbacks(slot, packets, slot.driver_burst(slot, packets, count));
}

unsigned send_with_callbacks(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    return slot.driver_burst(slot, packets, run_callbacks(slot, packets, count));
}

detail::RefusalCount& refusals_of(const QueueSlot& slot) noexcept {
    const DropReason reason = !running(slot)      ? DropReason::queue_stopped
                              : slot.tx->failed() ? DropReason::queue_error
                                                  : DropReason::queue_full;
    return slot.refused[static_cast<std::ptrdiff_t>(reason)];
}

// The link that points at `callback`; for null, the end of the list.
std::atomic<QueueCallback*>& link_to(QueueSlot& slot, const QueueCallback* callback) noexcept {
    std::atomic<QueueCallback*>* link = &slot.callbacks;
    while (*link != callback) link = &link->load()->next;
    return *link;
}

}  // namespace

unsigned detail::stopped_burst(QueueSlot& /*slot*/, Mbuf** /*packets*/, unsigned /*count*/) noexcept { return 0; }

void connect_burst(QueueSlot& slot, Direction direction) noexcept {
    if (slot.callbacks == nullptr || !running(slot)) {
        slot.burst = slot.driver_burst;
    } else {
        slot.burst = direction == Direction::rx ? receive_with_callbacks : send_with_callbacks;
    }
}

std::uint64_t Port::add_callback(Direction direction, unsigned queue, Callback callback) {
    const std::lock_guard lock{state_->mutex};
    QueueSlot& target = slot(direction, queue);
    if (!callback) throw Error{EINVAL, "a queue callback cannot be empty", "give a function"};
    QueueCallback& added = state_->callbacks.emplace_back();
    added.id = ++state_->last_callback_id;
    added.slot = &target;
    added.function = std::move(callback);
    link_to(target, nullptr) = &added;
    connect_burst(target, direction);
    return added.id;
}

void Port::remove_callback(std::uint64_t id) {
    const std::lock_guard lock{state_->mutex};
    for (QueueCallback& callback : state_->callbacks) {
        if (callback.id != id || callback.slot == nullptr) continue;
        QueueSlot& target = *std::exchange(callback.slot, nullptr);
        link_to(target, &callback) = callback.next.load();
        return connect_burst(target, target.rx != nullptr ? Direction::rx : Direction::tx);
    }
    throw Error{ENOENT, format("{} has no callback {}", state_->name(), id), "give an id from add_callback()"};
}

unsigned RxQueue::waiting() const noexcept { return running(*slot_) ? slot_->rx->waiting() : 0; }
int RxQueue::fd() const noexcept { return slot_->rx != nullptr ? slot_->rx->fd() : -1; }

// A queue without buffers must be polled until it finds some, unless it has none because it is stopped.
bool RxQueue::arm() const noexcept { return fd() >= 0 && (slot_->rx->arm() || !running(*slot_)); }

Prepared TxQueue::prepare(std::span<Mbuf* const> packets) const noexcept {
    if (running(*slot_)) return slot_->tx->prepare(packets);
    return {0, "the queue is stopped; start it"};
}

void TxQueue::drop(std::span<Mbuf* const> refused) const noexcept {
    refusals_of(*slot_).fetch_add(refused.size(), std::memory_order_relaxed);
    free_packets(refused);
}

void TxQueue::choose_count(std::shared_ptr<detail::RefusalCount>& count) const noexcept {
    if (auto* const wanted = &refusals_of(*slot_); count.get() != wanted) count = {slot_->refused, wanted};
}

unsigned TxQueue::in_flight() const noexcept { return running(*slot_) ? slot_->tx->in_flight() : 0; }

unsigned TxQueue::cleanup(std::chrono::microseconds patience) const noexcept {
    const unsigned before = in_flight();
    if (before == 0) return 0;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    slot_->tx->reclaim();
    while (in_flight() != 0 && std::chrono::steady_clock::now() < deadline) {
        detail::cpu_relax();
        slot_->tx->reclaim();
    }
    return before - in_flight();
}

}  // namespace millrace
