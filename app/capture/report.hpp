// What the user reads: a line each second, and the summary. They go to standard error if the data takes standard
// output.
#pragma once

#include <cstdio>

#include "stream.hpp"

namespace millrace::capture {

class Report {
public:
    using Clock = std::chrono::steady_clock;

    /// Prints the line that says "Listening".
    Report(const Options& options, const Port& port, const std::deque<Stream>& streams, unsigned lanes);

    std::chrono::duration<double> elapsed() const { return Clock::now() - start_; }
    /// Prints only if a line is due.
    void show_rate();
    /// Once the streams have finished.
    void summarise();
    /// Throws if the summary was of a capture that lost all, or if a line could not be printed.
    void check() const;

private:
    void print(const std::string& line) noexcept;
    void summarise_stream(const Stream& stream);
    void summarise_senders(const Senders& senders);

    FILE* const out_;
    int print_error_ = 0;
    bool lost_all_ = false;
    const Options& options_;
    const Port& port_;
    const std::deque<Stream>& streams_;
    const std::uint64_t oversize_before_;
    const Clock::time_point start_ = Clock::now();
    Clock::time_point last_line_ = start_;
    Written last_written_;
};

}  // namespace millrace::capture
