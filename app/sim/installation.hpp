// The launcher's other files, which it finds from where it lies itself.
#pragma once

#include <string>

#include "sysfs.hpp"

namespace simcard {

/// A program that only the launcher runs.
std::string find_helper(const std::string& name);
/// Puts the card's library into LD_PRELOAD.
void preload_library(const RunFolder& folder);

}  // namespace simcard
