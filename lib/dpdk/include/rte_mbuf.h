/* Packets. struct rte_mbuf and millrace::Mbuf are one and the same 128 bytes. */
#pragma once

#include <rte_byteorder.h>
#include <rte_mbuf_ptype.h>
#include <rte_mempool.h>

#define RTE_PKTMBUF_HEADROOM 128
#define RTE_MBUF_DEFAULT_DATAROOM 2048
#define RTE_MBUF_DEFAULT_BUF_SIZE (RTE_MBUF_DEFAULT_DATAROOM + RTE_PKTMBUF_HEADROOM)
#define RTE_MBUF_PRIV_ALIGN 8
#define RTE_MBUF_MAX_NB_SEGS UINT16_MAX
#define RTE_MBUF_PORT_INVALID UINT16_MAX

#define RTE_MBUF_F_RX_VLAN RTE_BIT64(0)
#define RTE_MBUF_F_RX_RSS_HASH RTE_BIT64(1)
#define RTE_MBUF_F_RX_FDIR RTE_BIT64(2)
#define RTE_MBUF_F_RX_VLAN_STRIPPED RTE_BIT64(6)
#define RTE_MBUF_F_RX_FDIR_ID RTE_BIT64(13)
#define RTE_MBUF_F_RX_LRO RTE_BIT64(16)
#define RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN 0
#define RTE_MBUF_F_RX_IP_CKSUM_BAD RTE_BIT64(4)
#define RTE_MBUF_F_RX_IP_CKSUM_GOOD RTE_BIT64(7)
#define RTE_MBUF_F_RX_IP_CKSUM_MASK (RTE_MBUF_F_RX_IP_CKSUM_BAD | RTE_MBUF_F_RX_IP_CKSUM_GOOD)
#define RTE_MBUF_F_RX_IP_CKSUM_NONE RTE_MBUF_F_RX_IP_CKSUM_MASK
#define RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN 0
#define RTE_MBUF_F_RX_L4_CKSUM_BAD RTE_BIT64(3)
#define RTE_MBUF_F_RX_L4_CKSUM_GOOD RTE_BIT64(8)
#define RTE_MBUF_F_RX_L4_CKSUM_MASK (RTE_MBUF_F_RX_L4_CKSUM_BAD | RTE_MBUF_F_RX_L4_CKSUM_GOOD)
#define RTE_MBUF_F_RX_L4_CKSUM_NONE RTE_MBUF_F_RX_L4_CKSUM_MASK

#define RTE_MBUF_F_TX_TUNNEL_VXLAN (UINT64_C(1) << 45)
#define RTE_MBUF_F_TX_TUNNEL_GRE (UINT64_C(2) << 45)
#define RTE_MBUF_F_TX_TUNNEL_GENEVE (UINT64_C(4) << 45)
#define RTE_MBUF_F_TX_TUNNEL_MASK (UINT64_C(15) << 45)
#define RTE_MBUF_F_TX_TCP_SEG RTE_BIT64(50)
#define RTE_MBUF_F_TX_IEEE1588_TMST RTE_BIT64(51)
#define RTE_MBUF_F_TX_L4_NO_CKSUM 0
#define RTE_MBUF_F_TX_TCP_CKSUM (UINT64_C(1) << 52)
#define RTE_MBUF_F_TX_UDP_CKSUM (UINT64_C(3) << 52)
#define RTE_MBUF_F_TX_L4_MASK (UINT64_C(3) << 52)
#define RTE_MBUF_F_TX_IP_CKSUM RTE_BIT64(54)
#define RTE_MBUF_F_TX_IPV4 RTE_BIT64(55)
#define RTE_MBUF_F_TX_IPV6 RTE_BIT64(56)
#define RTE_MBUF_F_TX_VLAN RTE_BIT64(57)
#define RTE_MBUF_F_TX_OUTER_IP_CKSUM RTE_BIT64(58)
#define RTE_MBUF_F_TX_OUTER_IPV4 RTE_BIT64(59)
#define RTE_MBUF_F_TX_OUTER_IPV6 RTE_BIT64(60)
#define RTE_MBUF_F_TX_OFFLOAD_MASK (RTE_BIT64(61) - RTE_BIT64(41))
#define RTE_MBUF_F_EXTERNAL RTE_BIT64(61)
#define RTE_MBUF_F_INDIRECT RTE_BIT64(62)

MILLRACE_C_BEGIN

typedef void (*rte_mbuf_extbuf_free_callback_t)(void* address, void* opaque);
struct rte_mbuf_ext_shared_info {
    rte_mbuf_extbuf_free_callback_t free_cb;
    void* fcb_opaque;
    uint16_t refcnt;
};

struct rte_mbuf {
    struct rte_mempool* pool;
    void* buf_addr;
    uint16_t data_off;
    uint16_t refcnt;
    uint16_t nb_segs;
    uint16_t port;
    uint64_t ol_flags;
    uint32_t pkt_len;
    uint16_t data_len;
    uint16_t vlan_tci;
    uint32_t packet_type;
    union {
        uint32_t rss;
        uint32_t usr;
        struct {
            uint32_t lo;
            uint32_t hi;
        } fdir;
    } hash;
    uint16_t buf_len;
    uint16_t priv_size;
    struct rte_mbuf* next;

    __extension__ union {
        uint64_t tx_offload;
        __extension__ struct {
            uint64_t l2_len : 7;
            uint64_t l3_len : 9;
            uint64_t l4_len : 8;
            uint64_t tso_segsz : 16;
            uint64_t outer_l3_len : 9;
            uint64_t outer_l2_len : 7;
        };
    };
    struct rte_mbuf_ext_shared_info* shinfo; /* with RTE_MBUF_F_EXTERNAL */
    uint64_t millrace_timestamp;             /* the field of rte_mbuf_dyn_rx_timestamp_register() */
    uint32_t dynfield1[10];
} __rte_cache_aligned;

#define rte_pktmbuf_mtod_offset(packet, type, offset) \
    ((type)(void*)((char*)(packet)->buf_addr + (packet)->data_off + (offset)))
#define rte_pktmbuf_mtod(packet, type) rte_pktmbuf_mtod_offset(packet, type, 0)
#define rte_pktmbuf_pkt_len(packet) ((packet)->pkt_len)
#define rte_pktmbuf_data_len(packet) ((packet)->data_len)
#define RTE_MBUF_CLONED(packet) ((packet)->ol_flags & RTE_MBUF_F_INDIRECT)
#define RTE_MBUF_HAS_EXTBUF(packet) ((packet)->ol_flags & RTE_MBUF_F_EXTERNAL)
#define RTE_MBUF_DIRECT(packet) (!RTE_MBUF_CLONED(packet) && !RTE_MBUF_HAS_EXTBUF(packet))

/* What rte_mempool_get_priv() gives for a pool of packets. */
struct rte_pktmbuf_pool_private {
    uint16_t mbuf_data_room_size;
    uint16_t mbuf_priv_size;
    uint32_t flags;
};

/* The private area is rounded up to a cache line. */
struct rte_mempool* rte_pktmbuf_pool_create(const char* name, unsigned count, unsigned cache_size,
                                            uint16_t private_size, uint16_t data_room, int socket);
struct rte_pktmbuf_extmem {
    void* buf_ptr;
    rte_iova_t buf_iova;
    size_t buf_len;
    uint16_t elt_size; /* a multiple of 64, all of which each packet gets */
};
/* The first piece of memory must have room for all the buffers. */
struct rte_mempool* rte_pktmbuf_pool_create_extbuf(const char* name, unsigned count, unsigned cache_size,
                                                   uint16_t private_size, uint16_t data_room, int socket,
                                                   const struct rte_pktmbuf_extmem* memory, unsigned pieces);
uint16_t rte_pktmbuf_data_room_size(struct rte_mempool* pool);
uint16_t rte_pktmbuf_priv_size(struct rte_mempool* pool);

struct rte_mbuf* rte_pktmbuf_alloc(struct rte_mempool* pool);
int rte_pktmbuf_alloc_bulk(struct rte_mempool* pool, struct rte_mbuf** packets, unsigned count);
void rte_pktmbuf_free(struct rte_mbuf* packet);
void rte_pktmbuf_free_seg(struct rte_mbuf* segment);
void rte_pktmbuf_free_bulk(struct rte_mbuf** packets, unsigned count);
struct rte_mbuf* rte_pktmbuf_clone(struct rte_mbuf* packet, struct rte_mempool* pool);
struct rte_mbuf* rte_pktmbuf_copy(const struct rte_mbuf* packet, struct rte_mempool* pool, uint32_t offset,
                                  uint32_t length);
int rte_pktmbuf_chain(struct rte_mbuf* head, struct rte_mbuf* tail);
int rte_pktmbuf_linearize(struct rte_mbuf* packet);
const void* millrace_dpdk_gather(const struct rte_mbuf* packet, uint32_t offset, uint32_t length, void* buffer);
void rte_pktmbuf_dump(FILE* stream, const struct rte_mbuf* packet, unsigned length);

static inline void* rte_mbuf_to_priv(struct rte_mbuf* packet) { return packet + 1; }
static inline void rte_mbuf_prefetch_part1(struct rte_mbuf* packet) { rte_prefetch0(packet); }
static inline void rte_mbuf_prefetch_part2(struct rte_mbuf* packet) { rte_prefetch0(&packet->tx_offload); }
static inline int rte_pktmbuf_is_contiguous(const struct rte_mbuf* packet) { return packet->nb_segs == 1; }
static inline uint16_t rte_pktmbuf_headroom(const struct rte_mbuf* packet) { return packet->data_off; }
static inline uint16_t rte_pktmbuf_tailroom(const struct rte_mbuf* packet) {
    return (uint16_t)(packet->buf_len - packet->data_off - packet->data_len);
}
static inline struct rte_mbuf* rte_pktmbuf_lastseg(struct rte_mbuf* packet) {
    while (packet->next) packet = packet->next;
    return packet;
}

static inline uint16_t rte_mbuf_refcnt_read(const struct rte_mbuf* segment) {
    return __atomic_load_n(&segment->refcnt, __ATOMIC_RELAXED);
}
static inline void rte_mbuf_refcnt_set(struct rte_mbuf* segment, uint16_t count) {
    __atomic_store_n(&segment->refcnt, count, __ATOMIC_RELAXED);
}
static inline uint16_t rte_mbuf_refcnt_update(struct rte_mbuf* segment, int16_t change) {
    return __atomic_add_fetch(&segment->refcnt, (uint16_t)change, __ATOMIC_ACQ_REL);
}
static inline void rte_pktmbuf_refcnt_update(struct rte_mbuf* packet, int16_t change) {
    for (; packet; packet = packet->next) rte_mbuf_refcnt_update(packet, change);
}

static inline uint16_t rte_mbuf_ext_refcnt_read(const struct rte_mbuf_ext_shared_info* shared) {
    return __atomic_load_n(&shared->refcnt, __ATOMIC_RELAXED);
}
static inline void rte_mbuf_ext_refcnt_set(struct rte_mbuf_ext_shared_info* shared, uint16_t count) {
    __atomic_store_n(&shared->refcnt, count, __ATOMIC_RELAXED);
}
static inline uint16_t rte_mbuf_ext_refcnt_update(struct rte_mbuf_ext_shared_info* shared, int16_t change) {
    return __atomic_add_fetch(&shared->refcnt, (uint16_t)change, __ATOMIC_ACQ_REL);
}
/* Takes the end of the buffer for a count that starts at 1. Null if the buffer is too short. */
struct rte_mbuf_ext_shared_info* rte_pktmbuf_ext_shinfo_init_helper(void* buffer, uint16_t* length,
                                                                    rte_mbuf_extbuf_free_callback_t on_free,
                                                                    void* opaque);
/* Takes over one reference. The buffer is from rte_malloc(), a zone or rte_extmem_register(). */
static inline void rte_pktmbuf_attach_extbuf(struct rte_mbuf* segment, void* buffer, rte_iova_t iova, uint16_t length,
                                             struct rte_mbuf_ext_shared_info* shared) {
    RTE_SET_USED(iova);
    segment->buf_addr = buffer;
    segment->buf_len = length;
    segment->data_off = segment->data_len = 0;
    segment->ol_flags |= RTE_MBUF_F_EXTERNAL;
    segment->shinfo = shared;
}
/* Gives a clone, or a segment with an external buffer, its own buffer back. */
void rte_pktmbuf_detach(struct rte_mbuf* segment);
#define rte_pktmbuf_detach_extbuf(segment) rte_pktmbuf_detach(segment)

static inline void rte_pktmbuf_reset_headroom(struct rte_mbuf* packet) {
    packet->data_off = packet->buf_len < RTE_PKTMBUF_HEADROOM ? packet->buf_len : RTE_PKTMBUF_HEADROOM;
}
static inline void rte_pktmbuf_reset(struct rte_mbuf* packet) {
    rte_pktmbuf_reset_headroom(packet);
    packet->nb_segs = 1;
    packet->port = RTE_MBUF_PORT_INVALID;
    packet->ol_flags &= RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_INDIRECT;
    packet->pkt_len = packet->packet_type = 0;
    packet->data_len = packet->vlan_tci = 0;
    packet->next = NULL;
    packet->tx_offload = 0;
}

/* Changes the length of a packet and of one of its segments. */
static inline void millrace_dpdk_resize(struct rte_mbuf* packet, struct rte_mbuf* segment, int change) {
    segment->data_len = (uint16_t)(segment->data_len + change);
    packet->pkt_len += (uint32_t)change;
}
static inline char* rte_pktmbuf_prepend(struct rte_mbuf* packet, uint16_t length) {
    if (unlikely(length > packet->data_off)) return NULL;
    millrace_dpdk_resize(packet, packet, length);
    packet->data_off = (uint16_t)(packet->data_off - length);
    return rte_pktmbuf_mtod(packet, char*);
}
static inline char* rte_pktmbuf_adj(struct rte_mbuf* packet, uint16_t length) {
    if (unlikely(length > packet->data_len)) return NULL;
    millrace_dpdk_resize(packet, packet, -length);
    packet->data_off = (uint16_t)(packet->data_off + length);
    return rte_pktmbuf_mtod(packet, char*);
}
static inline char* rte_pktmbuf_append(struct rte_mbuf* packet, uint16_t length) {
    struct rte_mbuf* const last = rte_pktmbuf_lastseg(packet);
    if (unlikely(length > rte_pktmbuf_tailroom(last))) return NULL;
    millrace_dpdk_resize(packet, last, length);
    return rte_pktmbuf_mtod_offset(last, char*, last->data_len - length);
}
static inline int rte_pktmbuf_trim(struct rte_mbuf* packet, uint16_t length) {
    struct rte_mbuf* const last = rte_pktmbuf_lastseg(packet);
    if (unlikely(length > last->data_len)) return -1;
    millrace_dpdk_resize(packet, last, -length);
    return 0;
}
static inline const void* rte_pktmbuf_read(const struct rte_mbuf* packet, uint32_t offset, uint32_t length,
                                           void* buffer) {
    if (likely((uint64_t)offset + length <= packet->data_len))
        return rte_pktmbuf_mtod_offset(packet, const void*, offset);
    return millrace_dpdk_gather(packet, offset, length, buffer);
}

/* Dynamic fields and flags. */
#define RTE_MBUF_DYN_NAMESIZE 64
#define RTE_MBUF_DYNFIELD(packet, offset, type) ((type)((uintptr_t)(packet) + (uintptr_t)(offset)))
#define RTE_MBUF_DYNFIELD_TIMESTAMP_NAME "rte_dynfield_timestamp"
#define RTE_MBUF_DYNFLAG_RX_TIMESTAMP_NAME "rte_dynflag_rx_timestamp"
#define RTE_MBUF_DYNFLAG_TX_TIMESTAMP_NAME "rte_dynflag_tx_timestamp"
#define RTE_MBUF_DYNFIELD_METADATA_NAME "rte_flow_dynfield_metadata"
#define RTE_MBUF_DYNFLAG_METADATA_NAME "rte_flow_dynflag_metadata"
typedef uint64_t rte_mbuf_timestamp_t;

struct rte_mbuf_dynfield {
    char name[RTE_MBUF_DYN_NAMESIZE];
    size_t size;
    size_t align;
    unsigned flags;
};
struct rte_mbuf_dynflag {
    char name[RTE_MBUF_DYN_NAMESIZE];
    unsigned flags;
};

int rte_mbuf_dynfield_register(const struct rte_mbuf_dynfield* field);
int rte_mbuf_dynfield_lookup(const char* name, struct rte_mbuf_dynfield* field);
int rte_mbuf_dynflag_register(const struct rte_mbuf_dynflag* flag);
int rte_mbuf_dynflag_lookup(const char* name, struct rte_mbuf_dynflag* flag);
int rte_mbuf_dyn_rx_timestamp_register(int* offset, uint64_t* flag);
int rte_mbuf_dyn_tx_timestamp_register(int* offset, uint64_t* flag);

MILLRACE_C_END
