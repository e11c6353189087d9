// What receive and send queues have in common: a ring, a doorbell record, a CQ and a state.
#pragma once

#include "engine/completion_queue.hpp"

namespace simcard {

using prm::QueueState;

struct WqSpec {
    Region ring, record;
    unsigned log_size = 0, log_stride = 0;
    std::shared_ptr<ProtectionDomain> pd;  // null for a queue that touches no buffer
    std::shared_ptr<CompletionQueue> cq;   // null for an RMP
    std::uint32_t user_index = 0;
    bool flush_in_error = true, real_time = false;
    /// Each descriptor names the next, instead of lying before it.
    bool linked = false;
};

/// Refuses a modify command that does not fit a queue in `state`.
void check_move(const Object& queue, QueueState state, QueueState from, QueueState to);

class WorkQueue : public Object {
public:
    WorkQueue(Owner owner, Kind queue_kind, WqSpec wq_spec);
    ~WorkQueue() override;

    QueueState state() const { return state_; }
    /// A modify command, which names the state that it expects to find.
    void move(QueueState from, QueueState to);
    /// Stops the queue for good if its memory has gone.
    void check_mapping();
    /// The card has gone, and nothing that the program did or left undone matters any more.
    void abandon() { halted_ = unmapped_ = true; }
    /// Sends what is posted, or flushes it after an error. True if there was work.
    virtual bool work() = 0;
    /// The time that it waits for, if any.
    virtual std::optional<std::int64_t> due() const { return std::nullopt; }
    bool strikes(Fault fault) const { return is_programs && board().faults.strikes(fault, port().index); }

    WqSpec wq;
    /// The kernel's own queues are spared faults, and need no stepping.
    const bool is_programs;
    /// Descriptors (receive) or 64-byte blocks (send) that the card is done with.
    std::uint16_t consumed = 0;

protected:
    std::uint32_t size() const { return 1U << wq.log_size; }
    std::size_t offset_of(std::uint32_t index) const { return std::size_t{index & (size() - 1)} << wq.log_stride; }
    /// Notes what slots from `first` hold, now that the program has handed them over.
    void remember_posted(std::uint16_t first, std::uint16_t end);
    void check_unchanged(std::uint16_t first, unsigned count);
    /// A violation, after which the queue does nothing until it is reset.
    void halt(std::string_view explanation);
    /// `time` is by instant(), or 0 for now.
    void complete(const Completion& completion, std::int64_t time = 0);
    /// For one that was written in place.
    void stamp(Completion& completion, std::int64_t time);
    virtual void changed_state(QueueState from) = 0;

    PortCounters& counters_;
    QueueState state_ = QueueState::reset;
    bool halted_ = false;

private:
    std::int64_t last_stamp_ = 0;
    std::vector<std::uint8_t> as_posted_;  // empty unless the card is to check
    bool unmapped_ = false;
};

}  // namespace simcard
