// Registers each packet pool and DmaMemory with the card as it appears, under one key at a time.
#pragma once

#include <map>

#include <millrace/detail/dma_listener.hpp>

#include "datapath/region_table.hpp"
#include "discovery/context.hpp"

namespace millrace::mlx5 {

class MemoryKeys final : private detail::DmaListener {
public:
    explicit MemoryKeys(const Context& context) : context_{context} { detail::add_dma_listener(*this); }
    MemoryKeys(const MemoryKeys&) = delete;
    MemoryKeys& operator=(const MemoryKeys&) = delete;
    ~MemoryKeys() { detail::remove_dma_listener(*this); }

    const RegionTable& regions() const noexcept { return regions_; }
    /// Of memory that one DmaMemory covers.
    be32 key_of(std::span<const std::byte> range) const;

private:
    struct Registration {
        /// The last covers the whole range. WQEs that are posted may still name an earlier one.
        std::vector<Handle<ibv_mr, ibv_dereg_mr>> regions;
        RegionTable::Entry* entry = nullptr;
    };

    void map(const DmaMemory& memory) override;
    void unmap(const DmaMemory& memory) noexcept override;

    const Context& context_;
    RegionTable regions_;
    std::map<const DmaMemory*, Registration> registrations_;
};

}  // namespace millrace::mlx5
