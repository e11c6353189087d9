// User-mode memory registration (UMR): a send descriptor that changes a memory key.
#pragma once

#include "engine/memory.hpp"

namespace simcard {

/// `descriptor` is all of it. Throws a DescriptorError, and then the key is as it was.
void execute_umr(Function& function, const ProtectionDomain* pd, Bytes descriptor);

}  // namespace simcard
