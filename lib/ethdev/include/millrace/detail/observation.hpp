// Watching the bursts of all polled queues in the process. A queue that nobody watches runs no code for it.
#pragma once

#include <functional>

#include <millrace/detail/queue_slot.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// Called on the thread that uses the queue, right beside the driver. It must not wait.
class QueueObserver {
public:
    /// After each receive, an empty one too.
    virtual void received(std::span<Mbuf* const> packets) noexcept = 0;
    /// Before each send, as the packets may be gone after it; and then with how many the queue took.
    virtual void offered(std::span<Mbuf* const> /*packets*/) noexcept {}
    virtual void taken(unsigned count) noexcept = 0;

protected:
    ~QueueObserver() = default;
};

struct ObservedQueue {
    unsigned port;
    Direction direction;
    unsigned index;
    /// It gives the packets of other ports too.
    bool shared;
    const QueueSlot& slot;
    const PacketPool* pool;  ///< for receive
};

class Observation {
public:
    /// Is asked once for each queue that runs now or starts later, by one thread at a time. It may give null.
    using Choice = std::function<QueueObserver*(const ObservedQueue&)>;

    /// Throws if there are most_observers already.
    explicit Observation(Choice choice);
    Observation(const Observation&) = delete;
    Observation& operator=(const Observation&) = delete;
    /// Waits until no observer of its own is running.
    ~Observation();

private:
    Choice choice_;
    unsigned place_;
};

}  // namespace millrace::detail
#pragma GCC visibility pop
