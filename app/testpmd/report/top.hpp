#pragma once

#include "testpmd.hpp"

namespace millrace::testpmd {

/// Each queue's rate as a bar, each core's load and the drops by reason. On a terminal it is redrawn every `period`
/// until q is pressed; anywhere else it is printed once.
void run_top(Testpmd& testpmd, Clock::duration period);

}  // namespace millrace::testpmd
