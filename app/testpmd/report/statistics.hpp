// Counters, as text or as JSON.
#pragma once

#include "testpmd.hpp"

namespace millrace::testpmd {

/// From now on standard output carries the JSON alone, and text goes to standard error.
void keep_standard_output_for_json();

/// With the rates since the last time.
void print_port_statistics(TestPort& port, const ReportOptions& options);
void print_extended_statistics(const Port& port, const ReportOptions& options);
void print_periodic_statistics(Testpmd& testpmd);
void print_forward_statistics(Testpmd& testpmd);

/// 0 if the counter was cleared in between.
constexpr std::uint64_t rise(std::uint64_t now, std::uint64_t before) noexcept {
    return now > before ? now - before : 0;
}

}  // namespace millrace::testpmd
