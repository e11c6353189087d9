#pragma once

#include <millrace/eal.hpp>

namespace millrace::app {

/// Runs `job` on the first `count` workers, or on the main lcore if there is none, and meanwhile calls `tick` ten times
/// a second on another thread. An exception in a job requests a stop of the others. Signals stay the program's own.
void run_lanes(Eal& eal, unsigned count, const std::function<void(unsigned lane, const std::stop_token&)>& job,
               const std::function<void()>& tick);

}  // namespace millrace::app
