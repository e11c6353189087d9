// A DPDK pool laid out as it would be on huge pages, also where the races run without any.
#pragma once

#include <rte_errno.h>
#include <rte_mbuf.h>

#include <millrace/error.hpp>

namespace millrace::bench {

#ifdef RACE_COMPAT

inline rte_mempool* create_pool(unsigned packets, unsigned cache, const char* name) {
    return rte_pktmbuf_pool_create(name, packets, cache, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
}

#else

// On small pages, rte_pktmbuf_pool_create puts each packet at the start of its own, and so all in one cache set.
inline rte_mempool* create_pool(unsigned packets, unsigned cache, const char* name) {
    rte_mempool* const pool =
        rte_mempool_create_empty(name, packets, sizeof(rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, cache,
                                 sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (pool == nullptr) return nullptr;
    rte_pktmbuf_pool_init(pool, nullptr);
    if (rte_mempool_populate_default(pool) < 0) return nullptr;
    pool->flags &= ~(RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_NON_IO);  // or the driver would not register it
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, nullptr);
    return pool;
}

#endif

inline rte_mempool* make_pool(unsigned packets, unsigned cache, const char* name = "race") {
    if (rte_mempool* const pool = create_pool(packets, cache, name)) return pool;
    throw Error::from_errno(rte_errno, "making a DPDK pool");
}

}  // namespace millrace::bench
