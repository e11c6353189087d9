// Each throws an Error unless all went as asked.
#pragma once

#include <millrace/devices.hpp>

#include "report.hpp"

namespace millrace::gen {

/// How well a time is known: from the card's pacing and stamps, or where the CPU has a part in it.
inline constexpr double card_clock_error = 50e-6, cpu_clock_error = 1e-3;
/// DPDK's testpmd sends there too. Nobody has this address.
inline constexpr MacAddress nobody{{2, 0, 0, 0, 0, 0}};

void send(Eal& eal, Devices& devices, const Options& options, Report& report);
void replay(Eal& eal, Devices& devices, const Options& options, Report& report);
void stream(Eal& eal, Devices& devices, const Options& options, Report& report);
void measure(Eal& eal, Devices& devices, const Options& options, Report& report);

}  // namespace millrace::gen
