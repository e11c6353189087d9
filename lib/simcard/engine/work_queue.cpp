#include "engine/work_queue.hpp"

#include "engine/clock.hpp"
#include "engine/function.hpp"

namespace simcard {
namespace {

const char* name_of(QueueState state) {
    switch (state) {
        case QueueState::reset: return "RST";
        case QueueState::ready: return "RDY";
        case QueueState::error: return "ERR";
    }
    return "an unknown state";
}

bool is_allowed(QueueState from, QueueState to) {
    using enum QueueState;
    if (from == ready) return to == reset || to == ready || to == error;
    return to == reset || (from == reset && to == ready);
}

}  // namespace

WorkQueue::WorkQueue(Owner owner, Kind queue_kind, WqSpec wq_spec)
    : Object{owner, queue_kind},
      wq{std::move(wq_spec)},
      is_programs{wq.pd && !wq.pd->is_kernels},
      counters_{is_programs ? port().counters : function.kernel_counters} {
    if ((function.sees_doorbells() || settings().awkward) && !wq.linked) as_posted_.resize(wq.ring.size);
    if (wq.cq) wq.cq->serves_program |= is_programs;
    function.work_queues.push_back(this);
}

WorkQueue::~WorkQueue() {
    // The program may look for its last completions once the destroy command has returned.
    if (wq.cq) wq.cq->flush();
    std::erase(function.work_queues, this);
}

void check_move(const Object& queue, QueueState state, QueueState from, QueueState to) {
    firmware_requires(from == state, prm::Status::bad_resource_state, "{} is in {}, but the command says {}",
                      queue.name(), name_of(state), name_of(from));
    check_parameter(is_allowed(from, to), "a queue cannot go from {} to {}", name_of(from), name_of(to));
}

void WorkQueue::move(QueueState from, QueueState to) {
    check_move(*this, state_, from, to);
    state_ = to;
    if (from != to) changed_state(from);
    if (to == QueueState::reset) {
        consumed = 0;
        halted_ = unmapped_;
    }
    if (to == QueueState::error) work();
    wq.cq->flush();
}

void WorkQueue::check_mapping() {
    if (unmapped_) return;
    const bool own = wq.ring.is_mapped() && wq.record.is_mapped();
    if (own && (!wq.cq || (wq.cq->spec.ring.is_mapped() && wq.cq->spec.record.is_mapped()))) return;
    if (state_ != QueueState::reset) {
        report_violation(port(), format("the ring or doorbell record of {} was unmapped while the queue was live; "
                                        "destroy it first",
                                        own ? wq.cq->name() : name()));
    }
    unmapped_ = halted_ = true;
}

void WorkQueue::remember_posted(std::uint16_t first, std::uint16_t end) {
    if (as_posted_.empty()) return;
    for (std::uint16_t index = first; index != end; ++index) {
        std::memcpy(&as_posted_[offset_of(index)], wq.ring.at(offset_of(index)), 1U << wq.log_stride);
    }
}

void WorkQueue::check_unchanged(std::uint16_t first, unsigned count) {
    if (as_posted_.empty()) return;
    for (unsigned index = first; index != first + count; ++index) {
        const std::size_t offset = offset_of(index);
        if (std::memcmp(&as_posted_[offset], wq.ring.at(offset), 1U << wq.log_stride) == 0) continue;
        return report_violation(port(), format("descriptor {} of {} changed after it was posted; the card may read it "
                                               "at any time until it completes",
                                               first, name()));
    }
}

void WorkQueue::halt(std::string_view explanation) {
    report_violation(port(), explanation);
    halted_ = true;
}

void WorkQueue::complete(const Completion& completion, std::int64_t time) { stamp(wq.cq->add(completion), time); }

void WorkQueue::stamp(Completion& completion, std::int64_t time) {
    completion.cqe.srqn_uidx = htobe32(wq.user_index);
    if (completion.opcode() == MLX5_CQE_REQ_ERR || completion.opcode() == MLX5_CQE_RESP_ERR) {
        counters_.error_completions.add();
    } else {
        last_stamp_ = std::max(last_stamp_, time != 0 ? time : function.next_instant());
        completion.cqe.timestamp = htobe64(clock::timestamp(last_stamp_, wq.real_time));
    }
}

}  // namespace simcard
