// Receive queues that draw on one ring. Each has an RQ of its own, which starts, stops and fails by itself; the ring
// lasts from the first one's creation to the last one's end, and is polled through any of them.
#pragma once

#include <mutex>

#include "queues/rx_queue.hpp"

namespace millrace::mlx5 {

/// Of one adapter.
class SharedRings {
public:
    std::unique_ptr<RxQueue> create_queue(const QueueParts& parts, const detail::QueueSetup& setup,
                                          const ReceiveShape& shape, RxQueue::AfterOutage after_outage);

private:
    class Ring;
    class Member;

    std::mutex mutex_;
    std::unique_ptr<Backend> backend_;  // since a port's may go first
    std::map<std::uint32_t, std::weak_ptr<Ring>> rings_;
};

}  // namespace millrace::mlx5
