// The card throws away a frame that is past the MTU or meets a link that is down, and reports it sent.
// Anyone may change either at any time, so the send queues must be told.
#pragma once

#include "host/kernel_port.hpp"

namespace millrace::mlx5 {

class LinkWatch {
public:
    explicit LinkWatch(const KernelPort& port) noexcept : port_{port} {}

    /// The longest frame that can leave; 0 while the link is down.
    std::uint32_t longest_frame() const noexcept { return longest_frame_; }
    /// Starts afresh, for new queues.
    void begin();
    /// Reads the link and the MTU again.
    void look();
    /// Without an interface, nothing announces a new MTU.
    bool is_overdue() const noexcept;

    /// Between a change and the moment that the queues hear of it, only the port's own counters see the loss. A
    /// virtual function has none. They are slow to read, so that is done only for a short while after a change; but
    /// always on a bond, which loses frames at a failover while its link stays up.
    void expect_discards() noexcept;
    /// `sent` is all that the port's queues have ever counted.
    void count_discards(const QueueStats& sent);
    bool has_last_discards_to_count() const noexcept { return discards_end_ && Clock::now() > *discards_end_; }
    const QueueStats& discards() const noexcept { return discards_; }

private:
    using Clock = std::chrono::steady_clock;

    /// The port's counts of discarded frames so far, whoever sent them.
    std::optional<QueueStats> read_port() const;

    const KernelPort& port_;
    std::uint32_t longest_frame_ = 0;
    Clock::time_point last_look_;
    std::optional<Clock::time_point> discards_end_;
    std::optional<QueueStats> port_before_;
    QueueStats discards_;
};

}  // namespace millrace::mlx5
