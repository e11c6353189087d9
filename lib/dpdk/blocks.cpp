// Keeps the blocks, and lets the cards reach them.
#include "blocks.hpp"

#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <millrace/detail/dma_listener.hpp>

using namespace millrace;
using namespace millrace::dpdk;

namespace {

// DPDK's programs attach any block to a packet with no word to the driver, so its first send calls the kernel.
bool map_block(const void* bytes, std::size_t count) noexcept try {
    const std::lock_guard lock{lasting<Blocks>().mutex};
    Block* const block = lasting<Blocks>().holding(bytes, count);
    if (block != nullptr && !block->mapping) block->mapping = std::make_unique<DmaMemory>(block->range);
    return block != nullptr;
} catch (const std::exception& error) {
    static std::atomic_flag told;
    if (!told.test_and_set()) dpdk_log.error("{}; such packets count in tx_dropped_unregistered_memory", error.what());
    return false;
}

}  // namespace

Blocks::Blocks() { detail::late_mapper = map_block; }

Block* Blocks::holding(const void* bytes, std::size_t count) {
    const auto after = by_address.upper_bound(bytes);
    if (after == by_address.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    const std::size_t offset = static_cast<const std::byte*>(bytes) - block.range.data();
    return offset < block.range.size() && count <= block.range.size() - offset ? &block : nullptr;
}

Block* Blocks::starting_at(const void* start, Block::Kind kind) {
    const auto found = by_address.find(start);
    return found != by_address.end() && found->second.kind == kind ? &found->second : nullptr;
}

int rte_extmem_register(void* address, size_t length, rte_iova_t* /*iovas*/, unsigned /*pages*/, size_t /*page_size*/) {
    return or_minus_one([&] {
        const std::span range{&required(static_cast<std::byte*>(address), "the address"), length};
        auto& blocks = lasting<Blocks>();
        const std::lock_guard lock{blocks.mutex};
        if (blocks.holding(address, 0) != nullptr ||
            blocks.by_address.lower_bound(address) != blocks.by_address.lower_bound(range.data() + length))
            throw Error{EEXIST, format("some of the memory at {} is known already", address),
                        "register each byte once"};
        blocks.by_address.emplace(
            address,
            Block{.kind = Block::Kind::external, .range = range, .mapping = std::make_unique<DmaMemory>(range)});
        return 0;
    });
}

int rte_extmem_unregister(void* address, size_t length) {
    return or_minus_one([&] {
        auto& blocks = lasting<Blocks>();
        const std::lock_guard lock{blocks.mutex};
        const Block* const block = blocks.starting_at(address, Block::Kind::external);
        if (block == nullptr || block->range.size() != length)
            throw Error{ENOENT, format("{} bytes at {} are not registered", length, address),
                        "give what rte_extmem_register() was given"};
        blocks.by_address.erase(address);
        return 0;
    });
}

int rte_dev_dma_map(rte_device* /*device*/, void* address, uint64_t /*iova*/, size_t length) {
    return or_minus_one([&] {
        const std::lock_guard lock{lasting<Blocks>().mutex};
        if (lasting<Blocks>().holding(address, length) != nullptr) return 0;
        throw Error{EINVAL, format("{} bytes at {} are not registered", length, address),
                    "call rte_extmem_register() first"};
    });
}

int rte_dev_dma_unmap(rte_device* device, void* address, uint64_t iova, size_t length) {
    return rte_dev_dma_map(device, address, iova, length);
}
