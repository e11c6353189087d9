// What testpmd prints. Scripts read these labels and columns, so they are DPDK's.
#pragma once

#include <cstdio>
#include <deque>

#include "modes.hpp"

namespace millrace::testpmd {

/// One line on standard output.
template <typename Pattern, typename... Arguments>
void print(const Pattern& pattern, const Arguments&... arguments) {
    std::puts(format(pattern, arguments...).c_str());
}

/// Prints each port's counters, and its rates since the last time.
class PortStatistics {
public:
    void print_all(std::span<const Port> ports);

private:
    struct Sample {
        PortStats stats;
        std::chrono::steady_clock::time_point time;
    };
    std::vector<std::optional<Sample>> last_;
};

void print_forward_statistics(std::span<const Port> ports, const std::deque<Stream>& streams);

/// One line for each way in which the port lost packets or was held back, with what to do about it.
void print_losses(const Port& port);

}  // namespace millrace::testpmd
