// All that testpmd waits for: keys, signals and the next periodic report.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include <millrace/detail/file_descriptor.hpp>

namespace millrace::testpmd {

using Clock = std::chrono::steady_clock;

class Input {
public:
    /// Must come before any thread is started, so that all of them leave the signals to this.
    Input();

    /// Nothing at the deadline, at the end of standard input, or after a signal.
    std::optional<char> read(Clock::time_point deadline = Clock::time_point::max());
    /// Returns early after a signal.
    void sleep_until(Clock::time_point deadline);

    bool ended() const noexcept { return ended_; }
    /// Whether a signal has asked testpmd to end.
    bool signalled();

    /// Calls `report` this often while waiting, starting at once.
    void every(Clock::duration period, std::function<void()> report);
    /// Is given each report to run, so that whoever has the screen can make way for it, or skip it.
    std::function<void(const std::function<void()>& report)> around_report;

private:
    /// True if standard input is wanted and readable.
    bool wait(bool for_input, Clock::time_point deadline);
    void report_if_due();

    detail::FileDescriptor signals_;
    bool signalled_ = false;
    bool ended_ = false;
    std::string buffer_;
    std::size_t consumed_ = 0;
    std::function<void()> report_;
    Clock::duration period_{};
    Clock::time_point next_report_ = Clock::time_point::max();
};

/// Whether a person is at both ends, so that escape codes are in place.
bool on_terminal();

}  // namespace millrace::testpmd
