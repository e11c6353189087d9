#pragma once

#include "rings.hpp"

namespace millrace::dump {

/// One line, much as tcpdump -n prints it. `epoch` is what turns the record's time into nanoseconds since 1970.
std::string describe(const Captured& packet, std::int64_t epoch);

}  // namespace millrace::dump
