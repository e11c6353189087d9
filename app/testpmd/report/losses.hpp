// Each way in which packets were lost or held back, with what to do about it.
#pragma once

#include "forwarding.hpp"

namespace millrace::testpmd {

/// Those of the port's extended counters that mean loss, and are not 0.
std::vector<NamedCounter> losses_of(const Port& port);
/// The same for what the streams that send on that port let go.
std::vector<NamedCounter> losses_of(const Forwarding& forwarding, unsigned port);

/// One line for each that has risen since the last time.
void print_losses(TestPort& port);
void print_losses(const Forwarding& forwarding);

}  // namespace millrace::testpmd
