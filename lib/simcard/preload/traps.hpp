// Sharing SIGSEGV with the program. The card sees each fault first, and the program's handler gets the rest.
#pragma once

namespace simcard {

/// `claim` returns true if it has dealt with the fault.
void catch_faults(bool (*claim)(void* address, void* machine_context));

}  // namespace simcard
