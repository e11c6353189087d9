// What a function makes of stores to its UAR pages.
#include "engine/function.hpp"

namespace simcard {

void Function::store_to_uar(std::uint32_t page, unsigned offset, Bytes value) {
    if (offset == EventQueue::arming_doorbell || offset == EventQueue::quiet_doorbell)
        return ring_event_queue(page, offset == EventQueue::arming_doorbell, value);
    if (offset > Uar::first_register && offset % Uar::register_size != 0) {
        // The rest of a send register takes BlueFlame's copy of the descriptor.
        const bool follows = page == last_doorbell_.page && offset == last_doorbell_.offset + 8 && value.size() >= 4;
        if (SendQueue* const queue = follows ? send_queue(last_doorbell_.queue) : nullptr) queue->take_copy(value);
        return;
    }
    if (offset != MLX5_CQ_DOORBELL && offset < Uar::first_register) {
        return report_violation(port, format("offset {:#x} of a UAR page was written, and holds no doorbell", offset));
    }
    if (value.size() < 8) {
        return report_violation(port, format("a doorbell was rung with a {}-byte store; use one of 8", value.size()));
    }
    offset == MLX5_CQ_DOORBELL ? arm_completion_queue(page, value) : ring_send_queue(page, offset, value);
}

void Function::ring_event_queue(std::uint32_t page, bool arms, Bytes value) {
    auto* const queue = static_cast<EventQueue*>(value.size() == 4 ? lookup(Kind::eq, value[0]) : nullptr);
    if (queue != nullptr && queue->spec.uar->number == page) return queue->ring(load32(value.data()) & 0xffffff, arms);
    report_violation(port, format("UAR page {:#x} got an EQ's doorbell, and has no such EQ", page));
}

void Function::arm_completion_queue(std::uint32_t page, Bytes value) {
    const std::uint32_t number = load32(&value[4]) & 0xffffff;
    auto* const cq = static_cast<CompletionQueue*>(lookup(Kind::cq, number));
    if (cq == nullptr)
        return report_violation(port, format("a doorbell names cq {:#x}, which does not exist on this port", number));
    if (cq->spec.uar->number == page) return cq->arm(load32(value.data()));
    report_violation(port, format("{} was armed on UAR page {:#x}, where the card ignores it; use page {:#x}, which "
                                  "the queue was created with",
                                  cq->name(), page, cq->spec.uar->number));
}

void Function::watch_arming(std::uint32_t cq) const {
    static_cast<CompletionQueue&>(find(Kind::cq, 0, cq)).record_is_watched = true;
}

SendQueue* Function::send_queue(std::uint32_t number) const {
    Object* const queue = lookup(Kind::sq, number);
    return dynamic_cast<SendQueue*>(queue != nullptr ? queue : lookup(Kind::qp, number));
}

void Function::ring_send_queue(std::uint32_t page, unsigned offset, Bytes value) {
    const std::uint32_t number = load32(&value[4]) >> 8;
    SendQueue* const queue = send_queue(number);
    if (queue == nullptr)
        return report_violation(port, format("a doorbell names sq {:#x}, which does not exist on this port", number));
    mlx5_wqe_ctrl_seg first_words{};
    std::memcpy(&first_words, value.data(), 8);
    last_doorbell_ = {page, offset, number};
    queue->ring(page, first_words);
}

}  // namespace simcard
