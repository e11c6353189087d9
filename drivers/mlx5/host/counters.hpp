// The card's own counters, under DPDK's names.
#pragma once

#include "flow/steering.hpp"
#include "host/kernel_port.hpp"
#include "queues/backend.hpp"

namespace millrace::mlx5 {

/// Follows a 32-bit count, which must be read at least once in each wrap, from its first reading on.
class WideCounter {
public:
    void update(std::optional<std::uint32_t> reading) noexcept {
        if (!reading) return;
        total_ += *reading - last_.value_or(*reading);
        last_ = reading;
    }
    std::uint64_t total() const noexcept { return total_; }

private:
    std::optional<std::uint32_t> last_;
    std::uint64_t total_ = 0;
};

/// The card's count of missed frames. It keeps its last value when the card can no longer be asked.
class MissedFrames {
public:
    using Source = std::function<std::optional<std::uint32_t>()>;

    explicit MissedFrames(Source source) : source_{std::move(source)} { read_afresh(); }

    std::uint64_t read() noexcept;
    /// Throws, where read() would give the last value.
    std::uint64_t read_afresh();
    /// The card counts in 32 bits, which at its full rate lasts 14 seconds.
    void outrun_wrap();

private:
    Source source_;
    WideCounter missed_;
    std::chrono::steady_clock::time_point last_read_;
};

/// A receive queue that has failed, or is being reset, drops frames and counts none. They are what the rules sent its
/// way, less all that is otherwise accounted for.
class OutageLosses {
public:
    /// It may throw an Error.
    using Count = std::function<std::uint64_t()>;

    OutageLosses(Count steered, Count accounted) : steered_{std::move(steered)}, accounted_{std::move(accounted)} {}

    /// Errs on the low side while frames arrive or wait unread; a later call makes up for that.
    void settle(std::uint64_t unread_at_most) noexcept;
    std::uint64_t total() const noexcept { return total_; }

private:
    Count steered_;
    Count accounted_;
    std::uint64_t total_ = 0;
};

/// They keep their last values when the card can no longer be asked.
class Counters {
public:
    /// `taken` counts what the receive queues have delivered or dropped.
    Counters(Backend& backend, const KernelPort& port, Steering& steering, const OutageLosses::Count& taken);

    std::uint64_t missed() { return missed_.read() + missed_hairpins_.read() + outages_.total(); }
    /// Takes a bounded time. Where there are many rules, go_on_settling() reads the rest in steps.
    void settle_outages(std::uint64_t unread_at_most) noexcept;
    bool is_settling() const noexcept { return settling_; }
    void go_on_settling(std::uint64_t unread_at_most) noexcept;
    /// Once the rules are off the card, and the queues empty.
    void settle_outages_in_full() noexcept;
    /// The port's counts include the kernel's traffic.
    std::vector<NamedCounter> all();
    void outrun_wrap() {
        missed_.outrun_wrap();
        missed_hairpins_.outrun_wrap();
    }

private:
    void settle(std::uint64_t unread_at_most, std::size_t most_counters) noexcept;

    const KernelPort& port_;
    Steering& steering_;
    MissedFrames missed_, missed_hairpins_;
    OutageLosses outages_;
    bool settling_ = false;
    std::vector<NamedCounter> last_rule_counts_;
    KernelPort::Statistics last_statistics_;
};

}  // namespace millrace::mlx5
