// Asks the kernel where frames must go.
#pragma once

#include <millrace/port.hpp>

#include "options.hpp"

namespace millrace::gen {

/// Those of the options, with the port's MAC address, the next hop's, and the kernel's choice of source filled in.
/// `unaddressed` is the next hop where no destination was given. The link must be up.
Addresses complete_addresses(const Options& options, const Port& port, const MacAddress& unaddressed);

}  // namespace millrace::gen
