// The data path. A queue handle is the size of a pointer; one thread at a time may use a queue, and none while its
// port is started, stopped or configured. A handle names a queue of a device by its number, for good: while there is no
// such queue, or the port is closed, it behaves as a stopped one.
#pragma once

#include <millrace/detail/queue_slot.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class RxQueue {
public:
    explicit RxQueue(detail::QueueSlot& slot) noexcept : slot_{&slot} {}

    /// Fills the start of `packets` with those that have arrived, now the caller's, and returns how many.
    [[nodiscard]] unsigned receive(std::span<Mbuf*> packets) const noexcept {
        return slot_->burst.load(std::memory_order_relaxed)(*slot_, packets.data(), packets.size());
    }

    template <unsigned N>
    unsigned receive(Burst<N>& burst) const noexcept {
        const unsigned count = receive(burst.space());
        burst.adopt(count);
        return count;
    }

    /// Completions that the card has written and receive() has not read.
    unsigned waiting() const noexcept;
    /// The size of its ring; 0 while the port is stopped.
    unsigned descriptors() const noexcept { return slot_->descriptors; }

    /// With PortConfig::waitable, a descriptor for poll or epoll that is valid until the port stops; otherwise -1.
    int fd() const noexcept;

    /// Call this before each sleep on fd(). True means that the next frame will make fd() readable; false, that there
    /// is work for receive() already, or no descriptor. Unlike the rest of the data path, it calls the kernel.
    [[nodiscard]] bool arm() const noexcept;

private:
    detail::QueueSlot* slot_;
};

/// The outcome of TxQueue::prepare.
struct Prepared {
    unsigned count;       ///< leading packets that can be sent as they ask
    const char* problem;  ///< with the next packet, and its cure; null if all passed
};

class TxQueue {
public:
    explicit TxQueue(detail::QueueSlot& slot) noexcept : slot_{&slot} {}

    /// Takes packets from the front for as long as there is room, and returns how many; the rest stay the caller's.
    /// One that cannot be sent is taken too, and is freed and counted under its DropReason.
    [[nodiscard]] unsigned send(std::span<Mbuf*> packets) const noexcept {
        return slot_->burst.load(std::memory_order_relaxed)(*slot_, packets.data(), packets.size());
    }

    template <unsigned N>
    unsigned send(Burst<N>& burst) const noexcept {
        if (burst.empty()) return 0;
        const unsigned count = send(burst.packets());
        burst.release(count);
        if (!burst.empty()) [[unlikely]] {
            burst.refused_end_ = burst.last_;
            burst.refusals_ = &refusals();
        }
        return count;
    }

    /// Frees packets that send() did not take, and counts them as dropped. A Burst does this by itself.
    void drop(std::span<Mbuf* const> refused) const noexcept;

    /// Finds the first packet that send() would drop, or whose offload it would ignore as not enabled. Optional:
    /// it changes nothing, and send() is safe without it.
    Prepared prepare(std::span<Mbuf* const> packets) const noexcept;

    /// Frees the packets that have left, which send() does only as more follow. Spins for up to `patience` while any
    /// are in flight, or wait for the repair of a failed queue. Returns how many it freed.
    unsigned cleanup(std::chrono::microseconds patience = std::chrono::milliseconds{10}) const noexcept;

    /// With PortConfig::send_timestamps: fills the start of `times` with those not yet taken, oldest first, and returns
    /// how many. It keeps the latest descriptors() of them. A packet that was dropped has none.
    unsigned take_send_times(std::span<SendTime> times) const noexcept;

    /// Packets that the queue has taken and not yet freed. One that is copied into its descriptor is freed at once.
    unsigned in_flight() const noexcept;
    /// The most that can be; 0 while the port is stopped.
    unsigned descriptors() const noexcept { return slot_->descriptors; }

private:
    /// The count for the reason why the queue now refuses packets.
    detail::RefusalCount& refusals() const noexcept;

    detail::QueueSlot* slot_;
};

/// Keeps a polling loop spinning while there is traffic and asleep while there is none. Needs PortConfig::waitable.
class Idler {
public:
    struct Config {
        /// How long to keep polling after the last packet.
        std::chrono::microseconds spin{200};
        /// How long the loop may go without a turn, as to notice that it should end.
        std::chrono::milliseconds longest_sleep{100};
    };

    explicit Idler(std::span<const RxQueue> queues) : Idler{queues, Config{}} {}
    Idler(std::span<const RxQueue> queues, const Config& config);
    ~Idler();

    /// Call once per turn of the loop, with the number of packets that the turn received.
    void after_poll(unsigned received) noexcept {
        if (received != 0) {
            busy_ = true;
        } else {
            idle();
        }
    }

private:
    struct [[gnu::visibility("hidden")]] State;
    void idle() noexcept;

    bool busy_ = true;
    std::unique_ptr<State> state_;
};

}  // namespace millrace
#pragma GCC visibility pop
