// Named rings.
#include <rte_ring.h>

#include <bit>

#include <millrace/ring.hpp>
#include <millrace/telemetry.hpp>

#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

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

using telemetry::Value;

Value ring_list(std::string_view /*unused*/) {
    std::vector<Value> names;
    lasting<Registry<NamedRing>>().visit([&](const NamedRing& ring) { names.emplace_back(ring.name); });
    return Value::list(names);
}

Value ring_info(std::string_view name) {
    Value reply;
    lasting<Registry<NamedRing>>().visit([&](const NamedRing& ring) {
        if (ring.name != name) return;
        reply = Value::object({{"name", name},
                               {"socket", ring.storage.socket()},
                               {"flags", ring.flags},
                               {"producer_type", (ring.flags & RING_F_SP_ENQ) != 0 ? "SP" : "MP"},
                               {"consumer_type", (ring.flags & RING_F_SC_DEQ) != 0 ? "SC" : "MC"},
                               {"size", ring.size},
                               {"mask", format("{:#x}", ring.mask)},
                               {"capacity", ring.capacity},
                               {"used_count", ring.core.size()},
                               {"mz_len", ring.storage.size()},
                               {"mz_socket_id", ring.storage.socket()}});
    });
    return reply;
}

struct RingEndpoints {
    telemetry::Endpoint list{"/ring/list", "The names of the rings", ring_list};
    telemetry::Endpoint info{"/ring/info", "A ring's size and use. Parameter: its name", ring_info};
};

}  // namespace

void dpdk::publish_rings() { lasting<RingEndpoints>(); }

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
