// What the user reads, and the same figures as JSON.
#pragma once

#include <millrace/eal.hpp>
#include <millrace/port.hpp>
#include <millrace/telemetry.hpp>

#include "common/output.hpp"
#include "options.hpp"
#include "outlet.hpp"

namespace millrace::gen {

using Json = telemetry::Value;

inline constexpr const char* sizes_and_rates =
    "Sizes count the FCS. Bit rates count that, and 20 bytes of preamble and gap.";

/// "10.00 Mpps, 6.72 Gbps"
std::string both_rates(double frames_per_second, double size);
std::string describe(const Addresses& addresses);
Json to_json(const Addresses& addresses);

/// What became of send, replay or stream.
struct Outcome {
    /// Adds one queue's evidence. `clock_error` is in seconds.
    void add(const Timeline& timeline, double clock_error);

    /// "card", "CPU" or "none".
    const char* pacing = "none";
    /// Of those that left, added up.
    double sizes = 0;
    double seconds = 0;
    /// 0 where only the time from start to end can tell.
    double frames_per_second = 0;
    bool on_time = true;
    double worst_lag = 0;
    /// There was an end to reach, and Ctrl-C came first.
    bool cut_short = false;
    /// What went wrong besides.
    std::vector<Error> failures{};
};

class Report {
public:
    /// Opens the files, and leaves what they hold until finish().
    Report(const Eal& eal, const Options& options);

    /// On standard output, unless the JSON goes there.
    void say(const std::string& line);
    /// On a terminal only, where the next replaces it. `done` is a share, or negative if there is no end.
    void show_progress(const std::string& activity, const Port& port, double done);

    void add(std::string name, Json value) { members_.emplace_back(std::move(name), std::move(value)); }
    void add_port(const char* role, const Port& port, const Link& link);
    /// Of a port that has stopped. Gives the summary, and then throws unless all went as asked.
    void conclude(const Port& port, Outcome outcome);
    /// Writes the files, and then reports the failures, of which it throws the last.
    void finish(const std::vector<Error>& failures, std::string_view chart = {});

private:
    const Options& options_;
    FILE* const text_;
    const bool on_terminal_;
    std::optional<app::Output> json_, svg_;
    Json::Members members_;
    double last_shown_ = 0;
    QueueStats last_sent_;
    std::string live_rates_;
};

}  // namespace millrace::gen
