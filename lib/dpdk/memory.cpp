// Blocks and zones.
#include <rte_malloc.h>

#include <cstring>

#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

struct Blocks {
    std::mutex mutex;
    std::map<const void*, Memory> by_address;
};

struct Zone : rte_memzone {
    Memory memory;
};

Memory allocate(std::size_t size, unsigned align, int socket) {
    return eal().allocate(size, align == 0 ? RTE_CACHE_LINE_SIZE : align, socket);
}

}  // namespace

// The EAL's memory comes zeroed.
void* rte_zmalloc_socket(const char* /*type*/, size_t size, unsigned align, int socket) {
    if (size == 0) return nullptr;
    return or_null([&]() -> void* {
        Memory memory = allocate(size, align, socket);
        std::byte* const start = memory.data();
        const std::lock_guard lock{lasting<Blocks>().mutex};
        lasting<Blocks>().by_address.emplace(start, std::move(memory));
        return start;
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
    if (block == nullptr) return;
    const std::lock_guard lock{lasting<Blocks>().mutex};
    if (lasting<Blocks>().by_address.erase(block) == 0) {
        dpdk_log.error("rte_free() was given {}, which is not from rte_malloc() or is freed already", block);
    }
}

int rte_malloc_validate(const void* block, size_t* size) {
    auto& blocks = lasting<Blocks>();
    const std::lock_guard lock{blocks.mutex};
    const auto found = blocks.by_address.find(block);
    if (found == blocks.by_address.end()) return -1;
    if (size != nullptr) *size = found->second.size();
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
            zone->memory = allocate(RTE_CACHE_LINE_ROUNDUP(length), align, socket);
            zone->addr = zone->memory.data();
            zone->iova = reinterpret_cast<std::uintptr_t>(zone->addr);
            zone->len = zone->memory.size();
            zone->socket_id = zone->memory.socket();
            return zone;
        });
    });
}

const rte_memzone* rte_memzone_reserve(const char* name, size_t length, int socket, unsigned flags) {
    return rte_memzone_reserve_aligned(name, length, socket, flags, 0);
}
const rte_memzone* rte_memzone_lookup(const char* name) { return lasting<Registry<Zone>>().find(name); }
int rte_memzone_free(const rte_memzone* zone) { return lasting<Registry<Zone>>().remove(zone) ? 0 : -EINVAL; }
