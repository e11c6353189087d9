// Blocks, zones and memory from elsewhere.
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <cstring>

#include <millrace/detail/dma_listener.hpp>

#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

struct Block {
    std::span<std::byte> range;
    /// Empty for memory from elsewhere.
    Memory memory{};
    std::unique_ptr<DmaMemory> mapping{};
};

struct Blocks {
    Blocks();

    Block* holding(const void* bytes, std::size_t count) {
        const auto after = by_address.upper_bound(bytes);
        if (after == by_address.begin()) return nullptr;
        Block& block = std::prev(after)->second;
        const std::size_t offset = static_cast<const std::byte*>(bytes) - block.range.data();
        return offset < block.range.size() && count <= block.range.size() - offset ? &block : nullptr;
    }

    std::mutex mutex;
    std::map<const void*, Block> by_address;
};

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

Blocks::Blocks() { detail::late_mapper = map_block; }

struct Zone : rte_memzone {
    std::unique_ptr<void, void (*)(void*)> block{nullptr, rte_free};
};

const Memory& allocate(std::size_t size, unsigned align, int socket) {
    Memory memory = eal().allocate(size, align == 0 ? RTE_CACHE_LINE_SIZE : align, socket);
    const std::span range{memory.data(), memory.size()};
    const std::lock_guard lock{lasting<Blocks>().mutex};
    return lasting<Blocks>().by_address.emplace(range.data(), Block{range, std::move(memory)}).first->second.memory;
}

}  // namespace

// The EAL's memory comes zeroed.
void* rte_zmalloc_socket(const char* /*type*/, size_t size, unsigned align, int socket) {
    if (size == 0) return nullptr;
    return or_null([&]() -> void* { return allocate(size, align, socket).data(); });
}

void* rte_malloc_socket(const char* type, size_t size, unsigned align, int socket) {
    return rte_zmalloc_socket(type, size, align, socket);
}

void* rte_calloc_socket(const char* type, size_t count, size_t size, unsigned align, int socket) {
    std::size_t bytes = 0;
    return rte_zmalloc_socket(type, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes, align, socket);
}

void* rte_realloc_socket(void* block, size_t size, unsigned align, int socket) {
    if (block == nullptr) return rte_malloc_socket(nullptr, size, align, socket);
    std::size_t old_size = 0;
    if (rte_malloc_validate(block, &old_size) != 0) return nullptr;
    void* const moved = rte_malloc_socket(nullptr, std::max<std::size_t>(size, 1), align, socket);
    if (moved == nullptr) return nullptr;
    std::memcpy(moved, block, std::min(size, old_size));
    rte_free(block);
    return moved;
}

void* rte_malloc(const char* type, size_t size, unsigned align) {
    return rte_malloc_socket(type, size, align, any_socket);
}
void* rte_zmalloc(const char* type, size_t size, unsigned align) {
    return rte_zmalloc_socket(type, size, align, any_socket);
}
void* rte_calloc(const char* type, size_t count, size_t size, unsigned align) {
    return rte_calloc_socket(type, count, size, align, any_socket);
}
void* rte_realloc(void* block, size_t size, unsigned align) {
    return rte_realloc_socket(block, size, align, any_socket);
}

void rte_free(void* block) {
    if (block == nullptr) return;
    const std::lock_guard lock{lasting<Blocks>().mutex};
    const auto found = lasting<Blocks>().by_address.find(block);
    if (found != lasting<Blocks>().by_address.end() && found->second.memory.data() != nullptr) {
        lasting<Blocks>().by_address.erase(found);
    } else {
        dpdk_log.error("rte_free() was given {}, which is not from rte_malloc() or is freed already", block);
    }
}

int rte_malloc_validate(const void* block, size_t* size) {
    auto& blocks = lasting<Blocks>();
    const std::lock_guard lock{blocks.mutex};
    const auto found = blocks.by_address.find(block);
    if (found == blocks.by_address.end()) return -1;
    if (size != nullptr) *size = found->second.range.size();
    return 0;
}

const rte_memzone* rte_memzone_reserve_aligned(const char* name, size_t length, int socket, unsigned flags,
                                               unsigned align) {
    return or_null([&] {
        if ((flags & ~RTE_MEMZONE_IOVA_CONTIG) != 0) {
            throw Error{EINVAL, format("a zone cannot have the flags {:#x}", flags), "use those of rte_memzone.h"};
        }
        return lasting<Registry<Zone>>().add(name, RTE_MEMZONE_NAMESIZE, [&] {
            auto zone = std::make_unique<Zone>();
            const Memory& memory = allocate(RTE_CACHE_LINE_ROUNDUP(length), align, socket);
            zone->block.reset(zone->addr = memory.data());
            zone->iova = reinterpret_cast<std::uintptr_t>(zone->addr);
            zone->len = memory.size();
            zone->socket_id = memory.socket();
            return zone;
        });
    });
}

const rte_memzone* rte_memzone_reserve(const char* name, size_t length, int socket, unsigned flags) {
    return rte_memzone_reserve_aligned(name, length, socket, flags, 0);
}
const rte_memzone* rte_memzone_lookup(const char* name) { return lasting<Registry<Zone>>().find(name); }
int rte_memzone_free(const rte_memzone* zone) { return lasting<Registry<Zone>>().remove(zone) ? 0 : -EINVAL; }

int rte_extmem_register(void* address, size_t length, rte_iova_t* /*iovas*/, unsigned /*pages*/, size_t /*page_size*/) {
    return or_minus_one([&] {
        const std::span range{&required(static_cast<std::byte*>(address), "the address"), length};
        auto& blocks = lasting<Blocks>();
        const std::lock_guard lock{blocks.mutex};
        if (blocks.holding(address, 0) != nullptr ||
            blocks.by_address.lower_bound(address) != blocks.by_address.lower_bound(range.data() + length))
            throw Error{EEXIST, format("some of the memory at {} is known already", address),
                        "register each byte once"};
        blocks.by_address.emplace(address, Block{.range = range, .mapping = std::make_unique<DmaMemory>(range)});
        return 0;
    });
}

int rte_extmem_unregister(void* address, size_t length) {
    return or_minus_one([&] {
        auto& blocks = lasting<Blocks>();
        const std::lock_guard lock{blocks.mutex};
        const Block* const block = blocks.holding(address, length);
        if (block == nullptr || block->range.size() != length || block->memory.data() != nullptr)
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
