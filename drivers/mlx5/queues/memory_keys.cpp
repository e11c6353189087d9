#include "queues/memory_keys.hpp"

namespace millrace::mlx5 {

be32 MemoryKeys::key_of(std::span<const std::byte> range) const {
    if (const RegionTable::Entry* const entry = regions_.find(range.data(), range.size())) return entry->read().key;
    throw context_.failure(ENODEV, "pinning a pool");
}

void MemoryKeys::map(const DmaMemory& memory) try {
    const auto range = memory.range();
    Registration& own = registrations_[&memory];
    if (own.entry != nullptr && own.entry->read().size == range.size()) return;
    const be32 key = own.regions.emplace_back(context_.pin(memory.memory()))->lkey;
    const Region region{reinterpret_cast<std::uintptr_t>(range.data()), range.size(), memory.pool(), key};
    if (own.entry != nullptr) return own.entry->write(region);
    own.entry = &regions_.add(region, !memory.memory().cpu_may_touch);
} catch (const Error& error) {
    // A card that is gone reaches no memory, and must not keep it from the others.
    if (!means_removed(error)) throw;
}

void MemoryKeys::unmap(const DmaMemory& memory) noexcept {
    const auto removed = registrations_.extract(&memory);
    if (removed && removed.mapped().entry != nullptr) regions_.remove(*removed.mapped().entry);
}

}  // namespace millrace::mlx5
