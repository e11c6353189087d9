// Blocks, zones and rings.
#include <rte_ring.h>

#include <bit>

#include <millrace/ring.hpp>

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

struct NamedRing : rte_ring {
    NamedRing(const rte_ring& fields, unsigned element_bytes, int socket)
        : rte_ring{fields},
          element_size{element_bytes},
          storage{eal().allocate(detail::RingCore::storage_bytes(capacity, element_size), RTE_CACHE_LINE_SIZE, socket)},
          core{capacity, element_size, {storage.data(), storage.size()}} {}

    unsigned element_size;
    Memory storage;
    detail::RingCore core;
};

detail::RingCore& core_of(rte_ring* ring) { return static_cast<NamedRing*>(ring)->core; }

Memory allocate(std::size_t size, unsigned align, int socket) {
    return eal().allocate(size, align == 0 ? RTE_CACHE_LINE_SIZE : align, socket);
}

rte_ring ring_fields(unsigned element_size, unsigned count, unsigned flags) {
    if ((flags & ~(RING_F_SP_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ)) != 0) {
        throw Error{EINVAL, format("a ring cannot have the flags {:#x}", flags), "use those of rte_ring.h"};
    }
    if (element_size == 0 || element_size % 4 != 0) {
        throw Error{EINVAL, format("a ring cannot have elements of {} bytes", element_size), "give a multiple of 4"};
    }
    const bool exact = (flags & RING_F_EXACT_SZ) != 0;
    const std::uint64_t size = exact ? std::bit_ceil(count + std::uint64_t{1}) : count;
    if (!std::has_single_bit(size) || size > RTE_RING_SZ_MASK) {
        throw Error{EINVAL, format("a ring cannot have a size of {}", count),
                    "give a power of two up to 2^30, or add RING_F_EXACT_SZ"};
    }
    const auto mask = static_cast<std::uint32_t>(size - 1);
    return {.flags = static_cast<int>(flags), .size = mask + 1, .mask = mask, .capacity = exact ? count : mask};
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

rte_ring* rte_ring_create_elem(const char* name, unsigned element_size, unsigned count, int socket, unsigned flags) {
    return or_null([&] {
        return lasting<Registry<NamedRing>>().add(name, RTE_RING_NAMESIZE, [&] {
            return std::make_unique<NamedRing>(ring_fields(element_size, count, flags), element_size, socket);
        });
    });
}

rte_ring* rte_ring_create(const char* name, unsigned count, int socket, unsigned flags) {
    return rte_ring_create_elem(name, sizeof(void*), count, socket, flags);
}
rte_ring* rte_ring_lookup(const char* name) { return lasting<Registry<NamedRing>>().find(name); }
void rte_ring_free(rte_ring* ring) { lasting<Registry<NamedRing>>().remove(ring); }
unsigned rte_ring_count(const rte_ring* ring) { return static_cast<const NamedRing*>(ring)->core.size(); }

void rte_ring_reset(rte_ring* ring) {
    auto& whole = *static_cast<NamedRing*>(ring);
    std::destroy_at(&whole.core);
    std::construct_at(&whole.core, whole.capacity, whole.element_size,
                      std::span{whole.storage.data(), whole.storage.size()});
}

// Pointers get a copy of the code in which their size is a constant.
unsigned millrace_dpdk_enqueue(rte_ring* ring, const void* elements, unsigned size, unsigned count, bool shared,
                               bool whole) {
    if (size == sizeof(void*)) return core_of(ring).enqueue(elements, count, {sizeof(void*), shared, whole});
    return core_of(ring).enqueue(elements, count, {size, shared, whole});
}

unsigned millrace_dpdk_dequeue(rte_ring* ring, void* elements, unsigned size, unsigned count, bool shared, bool whole) {
    if (size == sizeof(void*)) return core_of(ring).dequeue(elements, count, {sizeof(void*), shared, whole});
    return core_of(ring).dequeue(elements, count, {size, shared, whole});
}
