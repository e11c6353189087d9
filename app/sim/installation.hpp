// The launcher's other files, which it finds from where it lies itself.
#pragma once

#include <string>

#include "sysfs.hpp"

namespace simcard {

/// A program that only the launcher runs.
std::string find_helper(const std::string& name);
/// The card's library, a path to it that LD_PRELOAD can hold, and putting that there.
std::string find_library();
std::string preloadable(const std::string& library, const RunFolder& folder);
void preload(const std::string& library);

}  // namespace simcard
