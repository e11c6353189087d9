// The memory that a C program may attach to packets: blocks, zones, and what it has registered from elsewhere.
#pragma once

#include <millrace/dma_memory.hpp>

#include "runtime.hpp"

namespace millrace::dpdk {

struct Block {
    enum class Kind : std::uint8_t { malloc, zone, external };

    Kind kind;
    std::span<std::byte> range;
    Memory memory{};
    std::unique_ptr<DmaMemory> mapping{};
};

/// The caller holds `mutex`.
struct Blocks {
    Blocks();

    Block* holding(const void* bytes, std::size_t count);
    Block* starting_at(const void* start, Block::Kind kind);

    std::mutex mutex;
    std::map<const void*, Block> by_address;
};

}  // namespace millrace::dpdk
