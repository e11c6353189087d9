#pragma once

#include <string>

namespace simcard {

/// What --report writes: JSON.
std::string make_report(int command_status);

}  // namespace simcard
