/* Pools of objects. */
#pragma once

#include <rte_ring.h>
#include <rte_spinlock.h>

#define RTE_MEMPOOL_NAMESIZE 26
#define RTE_MEMPOOL_CACHE_MAX_SIZE 512
/* Accepted as hints: every pool is aligned, spread, contiguous and safe on any thread. */
#define RTE_MEMPOOL_F_NO_SPREAD 0x01
#define RTE_MEMPOOL_F_NO_CACHE_ALIGN 0x02
#define RTE_MEMPOOL_F_SP_PUT 0x04
#define RTE_MEMPOOL_F_SC_GET 0x08
#define RTE_MEMPOOL_F_NO_IOVA_CONTIG 0x20
#define MEMPOOL_F_NO_SPREAD RTE_MEMPOOL_F_NO_SPREAD
#define MEMPOOL_F_NO_CACHE_ALIGN RTE_MEMPOOL_F_NO_CACHE_ALIGN
#define MEMPOOL_F_SP_PUT RTE_MEMPOOL_F_SP_PUT
#define MEMPOOL_F_SC_GET RTE_MEMPOOL_F_SC_GET

MILLRACE_C_BEGIN

struct rte_mempool {
    /* The millrace::Mempool itself comes first, so that a packet's `pool` points at both. */
    unsigned char millrace_pool[512];
    char name[RTE_MEMZONE_NAMESIZE];
    unsigned flags;
    int socket_id;
    uint32_t size;
    uint32_t populated_size;
    uint32_t cache_size;
    uint32_t elt_size;
    unsigned private_data_size;
} __rte_cache_aligned;

typedef void(rte_mempool_ctor_t)(struct rte_mempool* pool, void* argument);
typedef void(rte_mempool_obj_cb_t)(struct rte_mempool* pool, void* argument, void* object, unsigned index);

struct rte_mempool* rte_mempool_create(const char* name, unsigned count, unsigned element_size, unsigned cache_size,
                                       unsigned private_size, rte_mempool_ctor_t* init_pool, void* pool_argument,
                                       rte_mempool_obj_cb_t* init_object, void* object_argument, int socket,
                                       unsigned flags);
struct rte_mempool* rte_mempool_lookup(const char* name);
void rte_mempool_free(struct rte_mempool* pool);
void* rte_mempool_get_priv(struct rte_mempool* pool);
uint32_t rte_mempool_obj_iter(struct rte_mempool* pool, rte_mempool_obj_cb_t* visit, void* argument);
unsigned rte_mempool_avail_count(const struct rte_mempool* pool);
int rte_mempool_get_bulk(struct rte_mempool* pool, void** objects, unsigned count);
void rte_mempool_put_bulk(struct rte_mempool* pool, void* const* objects, unsigned count);
int rte_mempool_get(struct rte_mempool* pool, void** object);
void rte_mempool_put(struct rte_mempool* pool, void* object);

static inline unsigned rte_mempool_in_use_count(const struct rte_mempool* pool) {
    return pool->size - rte_mempool_avail_count(pool);
}
static inline int rte_mempool_full(const struct rte_mempool* pool) { return rte_mempool_in_use_count(pool) == 0; }
static inline int rte_mempool_empty(const struct rte_mempool* pool) { return rte_mempool_avail_count(pool) == 0; }

MILLRACE_C_END
