// What an application says of itself on its telemetry socket.
#pragma once

#include <chrono>
#include <map>

#include "common/telemetry_client.hpp"

namespace millrace::top {

struct Count {
    std::uint64_t total = 0;
    /// For each second since the reading before.
    double rate = 0;
};

struct QueueReading {
    bool running = false;
    unsigned descriptors = 0, used = 0;
    std::optional<unsigned> lcore{};
    std::string pool{};
    Count packets{}, bytes{}, calls{}, full_calls{};
};

struct PortReading {
    /// Of an extended counter; 0 for one that the port lacks.
    double rate_of(const std::string& counter) const {
        return counters.contains(counter) ? counters.at(counter).rate : 0;
    }

    std::string address;
    bool started = false, link_up = false;
    unsigned megabits = 0;
    std::map<std::string, Count> counters;
    std::vector<QueueReading> rx, tx;
};

struct PoolReading {
    std::uint64_t size, in_use;
};

struct Reading {
    /// The rates are 0 without a reading from `before`.
    Reading(app::TelemetryClient& application, const Reading* before);

    std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
    std::string program;
    std::map<unsigned, PortReading> ports;
    std::map<std::string, PoolReading> pools;
    /// By lcore.
    std::map<unsigned, std::pair<std::uint64_t, std::uint64_t>> busy_and_total_cycles;
    std::map<unsigned, double> load;
};

}  // namespace millrace::top
