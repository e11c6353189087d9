#include "memory_keys.hpp"

namespace millrace::mlx5 {

void MemoryKeys::map(const DmaMemory& memory) {
    const auto range = memory.range();
    Handle<ibv_mr, ibv_dereg_mr> region{ibv_reg_mr(context_.pd(), range.data(), range.size(), IBV_ACCESS_LOCAL_WRITE)};
    if (!region) throw context_.pinning_failure(errno, range.size());
    Registration& added = registrations_[&memory];
    added.entry =
        &regions_.add({reinterpret_cast<std::uintptr_t>(range.data()), range.size(), memory.pool(), region->lkey});
    added.region = std::move(region);
}

void MemoryKeys::unmap(const DmaMemory& memory) noexcept {
    if (const auto removed = registrations_.extract(&memory)) removed.mapped().entry->clear();
}

}  // namespace millrace::mlx5
