// The send path of a queue whose packets may wait for a time, or report the time at which they left.
#pragma once

#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

/// Of all a port's queues.
struct MistimedPackets {
    std::atomic<std::uint64_t> late{0};
    /// Further ahead than the card can wait, which takes them for past.
    std::atomic<std::uint64_t> early{0};
};

class TxTimer {
public:
    struct Setup {
        std::uint64_t flags;  // those of detail::send_time_flag() and tx_flag::report_time that it heeds
        bool real_time;
        std::uint64_t ticks_per_second;
        int skew_nanoseconds;
        bool vector;
        unsigned blocks;
        unsigned packets;
    };

    TxTimer(TxRing& ring, const Setup& setup, MistimedPackets& mistimed);

    static unsigned send(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    /// In place of the ring's.
    bool reclaim() noexcept;
    unsigned take_send_times(std::span<SendTime> times) noexcept;
    /// When the ring is cleared.
    void forget() noexcept;

    const std::uint64_t flags;

private:
    template <typename T>
    struct Fifo {
        explicit Fifo(std::size_t size) : items(size), mask(size - 1) {}
        bool empty() const noexcept { return head == tail; }
        void push(const T& item) noexcept { items[head++ & mask] = item; }
        T& front() noexcept { return items[tail & mask]; }
        T& back() noexcept { return items[(head - 1) & mask]; }
        T pop() noexcept { return items[tail++ & mask]; }

        std::vector<T> items;
        std::uint32_t mask, head = 0, tail = 0;
    };
    /// A WQE whose completion is wanted for its timestamp.
    struct Watch {
        std::uint16_t wqe_counter;
        std::uint64_t value;
    };

    template <bool RealTime>
    void write_pairs(std::span<const std::uint64_t> times, std::uint8_t checksums) noexcept;
    unsigned write_alike(std::span<Mbuf* const> packets) noexcept;
    bool write_one(Mbuf* packet) noexcept;
    void write_wait(std::byte* wqe, std::uint64_t time) const noexcept;
    void watch_burst(std::uint16_t wqe_counter) noexcept;
    void observe(const prm::Cqe& cqe) noexcept;
    void judge(std::uint64_t reached, std::uint32_t times_end) noexcept;

    TxRing& ring_;
    const std::uint64_t time_flag_;
    const bool real_time_, vector_;
    const std::uint64_t skew_, tolerance_, mask_, horizon_;  // in ticks
    bool burst_is_watched_ = false;
    Fifo<std::uint64_t> times_;      // of the timed packets in flight
    std::uint32_t rising_from_ = 0;  // the place in times_ from which none is before the one in front
    Fifo<Watch> bursts_;             // the first timed packet of each, and where its times end
    Fifo<Watch> reports_due_;        // and their numbers
    Fifo<SendTime> reports_;
    std::uint64_t next_report_ = 0;
    MistimedPackets& mistimed_;
};

}  // namespace millrace::mlx5
