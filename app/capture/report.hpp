// What the user reads: a line each second, and the summary.
#pragma once

#include "records.hpp"

namespace millrace::capture {

class Report {
public:
    using Clock = std::chrono::steady_clock;

    /// Prints the line that says "Listening".
    Report(const Options& options, const Port& port, const StreamRing& ring);

    std::chrono::duration<double> elapsed() const { return Clock::now() - start_; }
    /// Prints only if a line is due.
    void show_rate(const Written& written);
    /// `stats` are those of the moment when the capture ended.
    void summarise(const Written& written, const StreamStats& stats) const;

private:
    const Options& options_;
    const Port& port_;
    const StreamRing& ring_;
    const std::uint64_t oversize_before_;
    const Clock::time_point start_ = Clock::now();
    Clock::time_point last_line_ = start_;
    Written last_written_;
};

}  // namespace millrace::capture
