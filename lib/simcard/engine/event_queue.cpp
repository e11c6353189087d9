#include "engine/event_queue.hpp"

#include "engine/function.hpp"

namespace simcard {

Event Event::of(Type type, std::uint32_t word) {
    Event event{};
    event[type_at] = type;
    store32(&event[type == completion ? completed_cq_at : data_at], word);
    return event;
}

EventQueue::EventQueue(Owner owner, EqSpec eq_spec) : ObjectOf{owner}, spec{std::move(eq_spec)} {
    function.event_queues.push_back(this);
}

EventQueue::~EventQueue() { std::erase(function.event_queues, this); }

void EventQueue::post(Event event) {
    const std::uint32_t size = 1U << spec.log_size;
    if (((produced_ - consumed_) & index_mask) >= size)
        return report_violation(port(), format("{} overran: its {} entries were all unread", name(), size));
    std::uint8_t* const slot = spec.ring.at((produced_ & (size - 1)) * sizeof event);
    std::memcpy(slot, event.data(), Event::owner_at);
    __atomic_store_n(slot + Event::owner_at, produced_ >> spec.log_size & 1, __ATOMIC_RELEASE);
    ++produced_;
    interrupt_if_due();
}

void EventQueue::ring(std::uint32_t consumer_index, bool arms) {
    consumed_ = consumer_index;
    armed_ |= arms;
    interrupt_if_due();
}

void EventQueue::interrupt_if_due() {
    if (!armed_ || ((produced_ - consumed_) & index_mask) == 0) return;
    armed_ = false;
    function.bus.interrupt(function, spec.vector);
}

}  // namespace simcard
