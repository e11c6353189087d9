#pragma once

#include <millrace/mbuf.hpp>
#include <millrace/port_stats.hpp>

namespace millrace::testpmd {

/// What `set verbose` shows of a burst.
void print_packets(Direction direction, unsigned port, unsigned queue, std::span<Mbuf* const> packets);

}  // namespace millrace::testpmd
