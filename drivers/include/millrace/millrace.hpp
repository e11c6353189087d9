// All that a packet-processing application needs.
#pragma once

#include <millrace/clock.hpp>
#include <millrace/direct.hpp>
#include <millrace/eal.hpp>
#include <millrace/port.hpp>
#include <millrace/stream.hpp>

namespace millrace {

/// The drivers of this build, for Devices.
std::span<const Driver* const> builtin_drivers() noexcept;

}  // namespace millrace
