// Where packets are being lost, and what to change.
#pragma once

#include "reading.hpp"

namespace millrace::top {

/// Whether an extended counter is of lost packets, or of a cause of that.
bool is_of_loss(std::string_view counter);

/// One sentence for each cause that has been at work since the reading before.
std::vector<std::string> diagnose(const Reading& reading);

}  // namespace millrace::top
