/* Rings, over the same code as millrace::Ring. */
#pragma once

#include <rte_malloc.h>

#define RTE_RING_NAMESIZE 29
#define RTE_RING_SZ_MASK 0x7fffffffU
#define RING_F_SP_ENQ 0x1
#define RING_F_SC_DEQ 0x2
#define RING_F_EXACT_SZ 0x4

MILLRACE_C_BEGIN

struct rte_ring {
    char name[RTE_MEMZONE_NAMESIZE];
    int flags;
    uint32_t size;
    uint32_t mask;
    uint32_t capacity;
};

struct rte_ring* rte_ring_create(const char* name, unsigned count, int socket, unsigned flags);
struct rte_ring* rte_ring_create_elem(const char* name, unsigned element_size, unsigned count, int socket,
                                      unsigned flags);
struct rte_ring* rte_ring_lookup(const char* name);
void rte_ring_free(struct rte_ring* ring);
void rte_ring_reset(struct rte_ring* ring);
unsigned rte_ring_count(const struct rte_ring* ring);

static inline unsigned rte_ring_get_size(const struct rte_ring* ring) { return ring->size; }
static inline unsigned rte_ring_get_capacity(const struct rte_ring* ring) { return ring->capacity; }
static inline unsigned rte_ring_free_count(const struct rte_ring* ring) {
    return ring->capacity - rte_ring_count(ring);
}
static inline int rte_ring_full(const struct rte_ring* ring) { return rte_ring_free_count(ring) == 0; }
static inline int rte_ring_empty(const struct rte_ring* ring) { return rte_ring_count(ring) == 0; }

unsigned millrace_dpdk_enqueue(struct rte_ring* ring, const void* elements, unsigned size, unsigned count, bool shared,
                               bool whole);
unsigned millrace_dpdk_dequeue(struct rte_ring* ring, void* elements, unsigned size, unsigned count, bool shared,
                               bool whole);

/* NAME, NAME_bulk and NAME_burst for pointers, and each of those with _elem for elements of any size. */
#define MILLRACE_RING_CALLS(name, move, shared, left, constant)                                             \
    static inline unsigned millrace_##name(struct rte_ring* ring, constant void* elements, unsigned size,   \
                                           unsigned count, bool whole, unsigned* remaining) {               \
        const unsigned moved = move(ring, elements, size, count, shared, whole);                            \
        if (remaining) *remaining = left(ring);                                                             \
        return moved;                                                                                       \
    }                                                                                                       \
    static inline unsigned name##_bulk_elem(struct rte_ring* ring, constant void* elements, unsigned size,  \
                                            unsigned count, unsigned* remaining) {                          \
        return millrace_##name(ring, elements, size, count, true, remaining);                               \
    }                                                                                                       \
    static inline unsigned name##_burst_elem(struct rte_ring* ring, constant void* elements, unsigned size, \
                                             unsigned count, unsigned* remaining) {                         \
        return millrace_##name(ring, elements, size, count, false, remaining);                              \
    }                                                                                                       \
    static inline unsigned name##_bulk(struct rte_ring* ring, void* constant* objects, unsigned count,      \
                                       unsigned* remaining) {                                               \
        return name##_bulk_elem(ring, objects, sizeof(void*), count, remaining);                            \
    }                                                                                                       \
    static inline unsigned name##_burst(struct rte_ring* ring, void* constant* objects, unsigned count,     \
                                        unsigned* remaining) {                                              \
        return name##_burst_elem(ring, objects, sizeof(void*), count, remaining);                           \
    }
#define MILLRACE_RING_ENQUEUE(name, shared)                                                    \
    MILLRACE_RING_CALLS(name, millrace_dpdk_enqueue, shared, rte_ring_free_count, const)       \
    static inline int name##_elem(struct rte_ring* ring, const void* element, unsigned size) { \
        return name##_bulk_elem(ring, element, size, 1, NULL) ? 0 : -ENOBUFS;                  \
    }                                                                                          \
    static inline int name(struct rte_ring* ring, void* object) { return name##_elem(ring, &object, sizeof object); }
#define MILLRACE_RING_DEQUEUE(name, shared)                                              \
    MILLRACE_RING_CALLS(name, millrace_dpdk_dequeue, shared, rte_ring_count, )           \
    static inline int name##_elem(struct rte_ring* ring, void* element, unsigned size) { \
        return name##_bulk_elem(ring, element, size, 1, NULL) ? 0 : -ENOENT;             \
    }                                                                                    \
    static inline int name(struct rte_ring* ring, void** object) { return name##_elem(ring, object, sizeof *object); }

MILLRACE_RING_ENQUEUE(rte_ring_enqueue, (ring->flags & RING_F_SP_ENQ) == 0)
MILLRACE_RING_ENQUEUE(rte_ring_mp_enqueue, true)
MILLRACE_RING_ENQUEUE(rte_ring_sp_enqueue, false)
MILLRACE_RING_DEQUEUE(rte_ring_dequeue, (ring->flags & RING_F_SC_DEQ) == 0)
MILLRACE_RING_DEQUEUE(rte_ring_mc_dequeue, true)
MILLRACE_RING_DEQUEUE(rte_ring_sc_dequeue, false)

MILLRACE_C_END
