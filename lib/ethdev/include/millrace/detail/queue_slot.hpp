// Where the queue handles of applications meet the burst functions of drivers.
#pragma once

#include <atomic>

#include <millrace/mbuf.hpp>
#include <millrace/port_stats.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// One writer, which needs no locked instruction, and any number of readers.
class Counter {
public:
    void add(std::uint64_t amount) noexcept { value_.store(get() + amount, std::memory_order_relaxed); }
    void subtract(std::uint64_t amount) noexcept { add(-amount); }
    std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::uint64_t> value_{0};
};

struct QueueSlot;
class RxQueueDriver;
class TxQueueDriver;
class QueueObserver;
struct QueueCallback;

inline constexpr unsigned most_observers = 9;

using BurstFunction = unsigned (*)(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;

unsigned stopped_burst(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;

/// Never freed, so that no handle and no Burst can outlast it. Its counts never start again from 0.
struct alignas(128) QueueSlot {
    std::atomic<BurstFunction> burst{stopped_burst};  ///< driver_burst, or a wrapper for callbacks and observers
    void* state = nullptr;                            ///< the driver's
    Counter packets;
    Counter bytes;
    Counter no_buffers;
    Counter slow_path;
    Counter drops[drop_reasons];
    Counter merged;

    BurstFunction driver_burst = stopped_burst;
    std::atomic<QueueCallback*> callbacks{nullptr};
    RxQueueDriver* rx = nullptr;
    TxQueueDriver* tx = nullptr;
    unsigned descriptors = 0;
    /// Packets that were freed after send() had refused them. A Burst may do that on any thread.
    RefusalCount refused[drop_reasons]{};
    std::atomic<bool> observed{false};
    /// Odd while a burst may be using its observers.
    std::atomic<unsigned> observing{0};
    std::atomic<QueueObserver*> observers[most_observers]{};

    bool running() const noexcept { return driver_burst != stopped_burst; }
    void count_drop(DropReason reason, std::uint64_t count = 1) noexcept {
        drops[static_cast<std::size_t>(reason)].add(count);
    }
};

}  // namespace millrace::detail
#pragma GCC visibility pop
