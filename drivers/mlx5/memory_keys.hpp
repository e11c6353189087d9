// Registers each packet pool and DmaMemory with the card as it appears, under one key.
#pragma once

#include <map>

#include <millrace/detail/dma_listener.hpp>
#include <millrace/memory.hpp>

#include "context.hpp"
#include "datapath/region_table.hpp"

namespace millrace::mlx5 {

class MemoryKeys final : private detail::DmaListener {
public:
    explicit MemoryKeys(const Context& context) : context_{context} { detail::add_dma_listener(*this); }
    MemoryKeys(const MemoryKeys&) = delete;
    MemoryKeys& operator=(const MemoryKeys&) = delete;
    ~MemoryKeys() { detail::remove_dma_listener(*this); }

    const RegionTable& regions() const noexcept { return regions_; }
    /// For all of a range that is registered.
    be32 key_of(const Memory& memory) const noexcept { return regions_.find(memory.data(), memory.size())->read().key; }

private:
    struct Registration {
        Handle<ibv_mr, ibv_dereg_mr> region;
        RegionTable::Entry* entry;
    };

    void map(const DmaMemory& memory) override;
    void unmap(const DmaMemory& memory) noexcept override;

    const Context& context_;
    RegionTable regions_;
    std::map<const DmaMemory*, Registration> registrations_;
};

}  // namespace millrace::mlx5
