#include "memory_keys.hpp"

namespace millrace::mlx5 {

void MemoryKeys::map(const DmaMemory& memory) {
    const auto range = memory.range();
    auto region = context_.pin(range);
    Registration& added = registrations_[&memory];
    added.entry =
        &regions_.add({reinterpret_cast<std::uintptr_t>(range.data()), range.size(), memory.pool(), region->lkey});
    added.region = std::move(region);
}

void MemoryKeys::unmap(const DmaMemory& memory) noexcept {
    if (const auto removed = registrations_.extract(&memory)) removed.mapped().entry->clear();
}

}  // namespace millrace::mlx5
