// All that a packet-processing application needs.
#pragma once

#include <millrace/checksum.hpp>
#include <millrace/clock.hpp>
#include <millrace/devices.hpp>
#include <millrace/direct.hpp>
#include <millrace/dma_memory.hpp>
#include <millrace/eal.hpp>
#include <millrace/hairpin.hpp>
#include <millrace/headers.hpp>
#include <millrace/parse.hpp>
#include <millrace/port.hpp>
#include <millrace/ring.hpp>
#include <millrace/send_stream.hpp>
#include <millrace/stream.hpp>
#include <millrace/telemetry.hpp>
#include <millrace/toeplitz.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// The drivers of this build, for Devices.
std::span<const Driver* const> builtin_drivers() noexcept;

}  // namespace millrace
#pragma GCC visibility pop
