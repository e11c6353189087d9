// The card's own counters, under DPDK's names.
#pragma once

#include "backend.hpp"
#include "kernel_port.hpp"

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

    explicit MissedFrames(Source source) : source_{std::move(source)} { read(); }

    std::uint64_t read();
    /// The card counts in 32 bits, which at its full rate lasts 14 seconds.
    void outrun_wrap();

private:
    Source source_;
    WideCounter missed_;
    std::chrono::steady_clock::time_point last_read_;
};

/// They keep their last values when the card can no longer be asked.
class Counters {
public:
    Counters(Backend& backend, const KernelPort& port)
        : port_{port}, missed_{[&backend] { return backend.out_of_buffer(); }} {}

    std::uint64_t missed() { return missed_.read(); }
    /// The port's counts include the kernel's traffic.
    std::vector<NamedCounter> all();
    void outrun_wrap() { missed_.outrun_wrap(); }

private:
    const KernelPort& port_;
    MissedFrames missed_;
    std::vector<NamedCounter> last_statistics_;
};

}  // namespace millrace::mlx5
