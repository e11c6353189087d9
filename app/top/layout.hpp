#pragma once

#include "common/screen.hpp"
#include "reading.hpp"

namespace millrace::top {

/// The most important come first, as a small screen cuts the end off. A wide one gets two columns.
app::Lines lay_out(const Reading& reading, int process, unsigned columns);

}  // namespace millrace::top
