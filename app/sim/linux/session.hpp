// --linux: runs the command in a guest, as if it were the launcher's own child.
#pragma once

#include <csignal>

#include "options.hpp"
#include "pump.hpp"

namespace simcard {

struct Outcome {
    int status;
    /// The launcher lost some of the command's output, or of the kernel's.
    bool lost_output = false;
};

/// `signals` are blocked, and passed on. It starts the pump once nothing more is to be forked.
Outcome run_in_guest(const Options& options, const std::string& kernel_folder, const RunFolder& folder, Pump& pump,
                     const sigset_t& signals, FileDescriptor kernel_log);

}  // namespace simcard
