// rte_malloc() and zones.
#include <rte_malloc.h>

#include <cstring>

#include "blocks.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

const Memory& keep(Block::Kind kind, Memory memory) {
    const std::span range{memory.data(), memory.size()};
    const std::lock_guard lock{lasting<Blocks>().mutex};
    return lasting<Blocks>()
        .by_address.emplace(range.data(), Block{kind, range, std::move(memory)})
        .first->second.memory;
}

bool release(Block::Kind kind, const void* start) {
    auto& blocks = lasting<Blocks>();
    const std::lock_guard lock{blocks.mutex};
    return blocks.starting_at(start, kind) != nullptr && blocks.by_address.erase(start) != 0;
}

unsigned alignment_for(unsigned asked) { return asked == 0 ? RTE_CACHE_LINE_SIZE : asked; }

struct Zone : rte_memzone {
    std::unique_ptr<void, void (*)(void*)> block{nullptr, [](void* start) { release(Block::Kind::zone, start); }};
};

}  // namespace

// The EAL's memory comes zeroed.
void* rte_zmalloc_socket(const char* /*type*/, size_t size, unsigned align, int socket) {
    if (size == 0) return nullptr;
    return or_null([&]() -> void* {
        return keep(Block::Kind::malloc, eal().allocate(size, alignment_for(align), socket)).data();
    });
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
    if (block == nullptr || release(Block::Kind::malloc, block)) return;
    dpdk_log.error("rte_free() was given {}, which is not from rte_malloc() or is freed already", block);
}

int rte_malloc_validate(const void* block, size_t* size) {
    const std::lock_guard lock{lasting<Blocks>().mutex};
    const Block* const found = lasting<Blocks>().starting_at(block, Block::Kind::malloc);
    if (found != nullptr && size != nullptr) *size = found->range.size();
    return found != nullptr ? 0 : -1;
}

const rte_memzone* rte_memzone_reserve_aligned(const char* name, size_t length, int socket, unsigned flags,
                                               unsigned align) {
    return or_null([&] {
        if ((flags & ~RTE_MEMZONE_IOVA_CONTIG) != 0) {
            throw Error{EINVAL, format("a zone cannot have the flags {:#x}", flags), "use those of rte_memzone.h"};
        }
        return lasting<Registry<Zone>>().add(name, RTE_MEMZONE_NAMESIZE, [&] {
            auto zone = std::make_unique<Zone>();
            const std::size_t bytes = RTE_CACHE_LINE_ROUNDUP(length);
            const Memory& memory =
                keep(Block::Kind::zone, *name != 0 ? eal().allocate_zone(name, bytes, alignment_for(align), socket)
                                                   : eal().allocate(bytes, alignment_for(align), socket));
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
