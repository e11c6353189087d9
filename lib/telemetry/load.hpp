// How busy the lcores are, and how full their rings, with no help from the application. Measuring costs a reading of
// the CPU's counter for each burst, so it runs only for a while after somebody has asked.
//
// An lcore is busy from a receive or send that moved packets until its next one.
#pragma once

#include <map>
#include <mutex>

#include <millrace/detail/observation.hpp>
#include <millrace/lcore.hpp>
#include <millrace/telemetry.hpp>

namespace millrace::telemetry {

/// For the telemetry thread.
class LoadMeter {
public:
    struct Usage {
        std::uint64_t total_cycles, busy_cycles;
    };

    LoadMeter();
    ~LoadMeter();

    /// Over all the time that has been measured. Nothing for an lcore that has used no queue in that time.
    std::optional<Usage> usage_of(unsigned lcore);
    /// Null for a queue that has not run since measuring began.
    Value describe(unsigned port, Direction direction, unsigned queue);
    /// False unless it is measuring still.
    bool stop_if_unwanted();

private:
    class Gauge;
    struct alignas(64) Lcore {
        detail::Counter busy;
        std::atomic<std::uint64_t> last_event{0};
        bool has_work = false;
    };

    void keep_measuring();

    std::vector<Lcore> lcores_{max_lcores};
    std::uint64_t measured_before_ = 0, began_ = 0, last_asked_ = 0;
    std::mutex gauges_mutex_;
    std::map<std::tuple<unsigned, Direction, unsigned>, std::unique_ptr<Gauge>> gauges_;
    std::optional<detail::Observation> observation_;
};

}  // namespace millrace::telemetry
