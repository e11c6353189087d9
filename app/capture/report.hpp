// What the user reads: a line each second, and the summary. They go to standard error if the data takes standard
// output.
#pragma once

#include <cstdio>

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
    void summarise(const Records& records, const StreamStats& stats);
    /// Throws if the summary was of a capture that lost all, or if a line could not be printed.
    void check() const;

private:
    void print(const std::string& line) noexcept;
    void summarise_sequences(const Senders& senders);

    FILE* const out_;
    int print_error_ = 0;
    bool lost_all_ = false;
    const Options& options_;
    const Port& port_;
    const StreamRing& ring_;
    const std::uint64_t oversize_before_;
    const Clock::time_point start_ = Clock::now();
    Clock::time_point last_line_ = start_;
    Written last_written_;
};

}  // namespace millrace::capture
