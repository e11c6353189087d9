// What receive and send queues share: how one is stopped, and how one that has failed comes back.
#pragma once

#include <millrace/detail/driver.hpp>

#include "discovery/arguments.hpp"
#include "queues/backend.hpp"
#include "queues/memory_keys.hpp"

namespace millrace::mlx5 {

/// What queues are made from.
struct PortParts {
    Environment& environment;
    const Context& context;
    const Capabilities& capabilities;
    const Arguments& arguments;
    Backend& backend;
    int alarm_fd;  // a poller writes to it when its queue fails
};

/// Only those that use packet pools have the card pin them.
struct QueueParts : PortParts {
    const MemoryKeys& keys;
};

class Queue {
public:
    Queue(const PortParts& parts, QueueSlot& slot, Direction direction, unsigned index) noexcept
        : context_{parts.context}, slot_{slot}, alarm_fd_{parts.alarm_fd}, direction_{direction}, index_{index} {}

    /// If the poller has given up the queue, resets it and hands it back. A reset that fails is tried again next time.
    void repair(std::vector<PortEvent>& events);
    /// After a stop: whether the card refused the reset.
    bool may_hold_buffers() const noexcept { return has_started_ && !ready_; }

protected:
    ~Queue() = default;

    virtual WorkQueue& work_queue() const noexcept = 0;
    virtual QueueHealth& health() const noexcept = 0;
    /// Frees what the ring held when the card let go of it.
    virtual void clear(DropReason reason) noexcept = 0;
    /// Follows a repair.
    virtual void restock() noexcept {}

    /// Leaves the queue ready and empty.
    void renew(DropReason reason);
    /// The same for a stop, which cannot fail. A card that will not let go keeps the buffers for now.
    void renew_for_stop() noexcept;
    void renew_for_start();
    std::optional<QueueError> decode_last_error() const;
    std::optional<QueueError> decode_untold_failure() const {
        return failure_untold_ ? decode_last_error() : std::nullopt;
    }

    const Context& context_;
    QueueSlot& slot_;

private:
    void insist_on_renewal() noexcept;

    int alarm_fd_;
    Direction direction_;
    unsigned index_;
    bool has_started_ = false;
    bool ready_ = false;
    bool failure_reported_ = false;
    bool failure_untold_ = false;  // at the last stop
};

}  // namespace millrace::mlx5
