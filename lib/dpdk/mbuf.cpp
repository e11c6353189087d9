// Pools and their packets.
#include "packets.hpp"
#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

#define SAME_PLACE(c_name, name) \
    static_assert(offsetof(rte_mbuf, c_name) == offsetof(Mbuf, name) && sizeof(rte_mbuf::c_name) == sizeof(Mbuf::name))
#define SAME_FIELD(name) SAME_PLACE(name, name)
SAME_FIELD(pool);
SAME_FIELD(buf_addr);
SAME_FIELD(data_off);
SAME_FIELD(refcnt);
SAME_FIELD(nb_segs);
SAME_FIELD(port);
SAME_FIELD(ol_flags);
SAME_FIELD(pkt_len);
SAME_FIELD(data_len);
SAME_FIELD(vlan_tci);
SAME_FIELD(packet_type);
SAME_FIELD(hash);
SAME_FIELD(buf_len);
SAME_FIELD(priv_size);
SAME_FIELD(next);
SAME_FIELD(dynfield1);
static_assert(offsetof(rte_mbuf, shinfo) == offsetof(Mbuf, shinfo) &&
              offsetof(rte_mbuf_ext_shared_info, refcnt) == offsetof(ExternalBuffer, refcnt));
SAME_PLACE(millrace_timestamp, timestamp);
static_assert(sizeof(rte_mbuf) == sizeof(Mbuf) && RTE_PKTMBUF_HEADROOM == Mbuf::default_headroom);
static_assert(sizeof(PacketPool) <= sizeof(rte_mempool::millrace_pool) && alignof(PacketPool) <= alignof(rte_mempool));

namespace {

Mempool& pool_of(rte_mempool* pool) { return *reinterpret_cast<Mempool*>(pool); }
PacketPool& packets_of(rte_mempool* pool) { return *reinterpret_cast<PacketPool*>(pool); }
rte_mbuf* to_c(Packet packet) { return reinterpret_cast<rte_mbuf*>(packet.release()); }

struct NamedPool : rte_mempool {
    NamedPool(const PacketPoolConfig& config, unsigned element_size) : rte_mempool{}, holds_packets{true} {
        describe(*new (millrace_pool) PacketPool{eal(), config}, element_size);
        packet_data = {rte_pktmbuf_data_room_size(this), rte_pktmbuf_priv_size(this)};
        private_data_size = sizeof packet_data;
    }
    NamedPool(const MempoolConfig& config, unsigned private_size) : rte_mempool{}, holds_packets{false} {
        if (private_size != 0) private_data = eal().allocate(private_size, RTE_CACHE_LINE_SIZE, config.socket);
        private_data_size = private_size;
        describe(*new (millrace_pool) Mempool{eal(), config}, config.element_bytes);
    }
    NamedPool(const NamedPool&) = delete;
    NamedPool& operator=(const NamedPool&) = delete;
    ~NamedPool() { holds_packets ? std::destroy_at(&packets_of(this)) : std::destroy_at(&pool_of(this)); }

    void describe(const Mempool& pool, unsigned element_size) {
        socket_id = pool.arena().socket();
        size = populated_size = pool.size();
        cache_size = pool.cache_size();
        elt_size = element_size;
    }

    bool holds_packets;
    Memory private_data;
    rte_pktmbuf_pool_private packet_data{};
};

template <typename Config>
NamedPool* create_pool(const char* name, unsigned count, Config config, unsigned extra) {
    const unsigned largest_cache = std::min<unsigned>(RTE_MEMPOOL_CACHE_MAX_SIZE, count);
    if (config.cache_size > largest_cache) {
        throw Error{EINVAL, format("a pool of {} cannot have caches of {}", count, config.cache_size),
                    format("ask for {} at most", largest_cache)};
    }
    return lasting<Registry<NamedPool>>().add(name, RTE_MEMPOOL_NAMESIZE, [&] {
        config.name = name;
        return std::make_unique<NamedPool>(config, extra);
    });
}

NamedPool* create_packet_pool(const char* name, const PacketPoolConfig& config) {
    if (config.private_bytes % RTE_MBUF_PRIV_ALIGN != 0) {
        throw Error{EINVAL, format("a packet cannot have {} private bytes", config.private_bytes),
                    "give a multiple of 8"};
    }
    return create_pool(name, config.packets, config,
                       sizeof(Mbuf) + RTE_CACHE_LINE_ROUNDUP(std::size_t{config.private_bytes}) +
                           (config.buffers ? 0 : config.buffer_bytes));
}

// Allocation leaves a header's second cache line alone, but DPDK promises these zeros.
void clear_offloads(std::span<rte_mbuf*> packets) {
    for (rte_mbuf* packet : packets) packet->tx_offload = 0;
}

}  // namespace

PacketPool& dpdk::checked_packet_pool(rte_mempool* pool) {
    if (static_cast<NamedPool&>(required(pool, "the pool")).holds_packets) return packets_of(pool);
    throw Error{EINVAL, format("{} holds no packets", pool->name), "make it with rte_pktmbuf_pool_create()"};
}

rte_mempool* rte_mempool_create(const char* name, unsigned count, unsigned element_size, unsigned cache_size,
                                unsigned private_size, rte_mempool_ctor_t* init_pool, void* pool_argument,
                                rte_mempool_obj_cb_t* init_object, void* object_argument, int socket, unsigned flags) {
    rte_mempool* const pool = or_null([&] {
        constexpr unsigned known = RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_CACHE_ALIGN | RTE_MEMPOOL_F_SP_PUT |
                                   RTE_MEMPOOL_F_SC_GET | RTE_MEMPOOL_F_NO_IOVA_CONTIG;
        if ((flags & ~known) != 0)
            throw Error{EINVAL, format("a pool cannot have the flags {:#x}", flags), "use those of rte_mempool.h"};
        return create_pool(name, count, MempoolConfig{count, std::max(element_size, 1U), cache_size, socket},
                           private_size);
    });
    if (pool == nullptr) return nullptr;
    pool->flags = flags;
    pool->elt_size = element_size;
    if (init_pool != nullptr) init_pool(pool, pool_argument);
    if (init_object != nullptr) rte_mempool_obj_iter(pool, init_object, object_argument);
    return pool;
}

rte_mempool* rte_pktmbuf_pool_create(const char* name, unsigned count, unsigned cache_size, uint16_t private_size,
                                     uint16_t data_room, int socket) {
    return or_null([&] { return create_packet_pool(name, {count, data_room, cache_size, private_size, socket}); });
}

rte_mempool* rte_pktmbuf_pool_create_extbuf(const char* name, unsigned count, unsigned cache_size,
                                            uint16_t private_size, uint16_t data_room, int socket,
                                            const rte_pktmbuf_extmem* memory, unsigned pieces) {
    return or_null([&] {
        if (pieces == 0 || required(memory, "the memory").elt_size < data_room) {
            throw Error{EINVAL, format("that memory has no buffers of {} bytes", data_room),
                        "give a piece whose elt_size is that at least"};
        }
        return create_packet_pool(
            name, {.packets = count,
                   .buffer_bytes = memory->elt_size,
                   .cache_size = cache_size,
                   .private_bytes = private_size,
                   .socket = socket,
                   .buffers = DeviceMemory::at({static_cast<std::byte*>(memory->buf_ptr), memory->buf_len})});
    });
}

rte_mempool* rte_mempool_lookup(const char* name) { return lasting<Registry<NamedPool>>().find(name); }
void rte_mempool_free(rte_mempool* pool) { lasting<Registry<NamedPool>>().remove(pool); }
void* rte_mempool_get_priv(rte_mempool* pool) {
    auto& own = static_cast<NamedPool&>(*pool);
    return own.holds_packets ? static_cast<void*>(&own.packet_data) : own.private_data.data();
}
unsigned rte_mempool_avail_count(const rte_mempool* pool) {
    const auto& own = pool_of(const_cast<rte_mempool*>(pool));
    return std::min(own.available(), own.size());  // callers subtract it from the size
}

uint32_t rte_mempool_obj_iter(rte_mempool* pool, rte_mempool_obj_cb_t* visit, void* argument) {
    for (unsigned index = 0; index < pool->size; ++index) visit(pool, argument, pool_of(pool).element(index), index);
    return pool->size;
}

int rte_mempool_get_bulk(rte_mempool* pool, void** objects, unsigned count) {
    return pool_of(pool).get_bulk(std::span{objects, count}) ? 0 : -ENOENT;
}
void rte_mempool_put_bulk(rte_mempool* pool, void* const* objects, unsigned count) {
    pool_of(pool).put_bulk(std::span{objects, count});
}
int rte_mempool_get(rte_mempool* pool, void** object) {
    return pool_of(pool).get_bulk(std::span{object, 1}) ? 0 : -ENOENT;
}
void rte_mempool_put(rte_mempool* pool, void* object) { pool_of(pool).put(object); }

uint16_t rte_pktmbuf_data_room_size(rte_mempool* pool) { return packets_of(pool).buffer_bytes(); }
uint16_t rte_pktmbuf_priv_size(rte_mempool* pool) { return static_cast<Mbuf*>(pool_of(pool).element(0))->priv_size; }

rte_mbuf* rte_pktmbuf_alloc(rte_mempool* pool) {
    rte_mbuf* packet = to_c(packets_of(pool).allocate());
    if (packet != nullptr) clear_offloads({&packet, 1});
    return packet;
}

int rte_pktmbuf_alloc_bulk(rte_mempool* pool, rte_mbuf** packets, unsigned count) {
    if (!packets_of(pool).allocate(native(packets, count))) return -ENOENT;
    clear_offloads({packets, count});
    return 0;
}

void rte_pktmbuf_free(rte_mbuf* packet) { free_packet(native(packet)); }
void rte_pktmbuf_free_bulk(rte_mbuf** packets, unsigned count) { free_packets(native(packets, count)); }

void rte_pktmbuf_free_seg(rte_mbuf* segment) {
    // Only the last user may cut the segment from its chain.
    if (__atomic_load_n(&segment->refcnt, __ATOMIC_ACQUIRE) != 1 && rte_mbuf_refcnt_update(segment, -1) != 0) return;
    segment->refcnt = segment->nb_segs = 1;
    segment->next = nullptr;
    rte_pktmbuf_free(segment);
}

rte_mbuf_ext_shared_info* rte_pktmbuf_ext_shinfo_init_helper(void* buffer, uint16_t* length,
                                                             rte_mbuf_extbuf_free_callback_t on_free, void* opaque) {
    using Shared = rte_mbuf_ext_shared_info;
    const auto start = reinterpret_cast<std::uintptr_t>(buffer);
    const std::uintptr_t place = RTE_ALIGN_FLOOR(start + *length - sizeof(Shared), alignof(Shared));
    if (place <= start) return nullptr;
    *length = place - start;
    return new (static_cast<std::byte*>(buffer) + *length) Shared{on_free, opaque, 1};
}

void rte_pktmbuf_detach(rte_mbuf* segment) {
    if (RTE_MBUF_DIRECT(segment)) return;
    detail::detach(*native(segment));
    rte_pktmbuf_reset_headroom(segment);
    segment->data_len = 0;
}

rte_mbuf* rte_pktmbuf_clone(rte_mbuf* packet, rte_mempool* pool) {
    return to_c(packets_of(pool).clone(*native(packet)));
}

rte_mbuf* rte_pktmbuf_copy(const rte_mbuf* packet, rte_mempool* pool, uint32_t offset, uint32_t length) {
    if (offset > packet->pkt_len) return nullptr;
    rte_mbuf* const head = rte_pktmbuf_alloc(pool);
    std::uint32_t left = std::min(length, packet->pkt_len - offset);
    for (rte_mbuf* last = head; last != nullptr; last = last->next = rte_pktmbuf_alloc(pool)) {
        last->data_len = std::min<std::uint32_t>(left, rte_pktmbuf_tailroom(last));
        native(packet)->copy_to(native(last)->bytes(), offset + head->pkt_len);
        head->pkt_len += last->data_len;
        left -= last->data_len;
        if (left == 0) {
            head->ol_flags = packet->ol_flags & ~buffer_flag::mask;
            head->port = packet->port;
            head->vlan_tci = packet->vlan_tci;
            head->packet_type = packet->packet_type;
            head->hash = packet->hash;
            head->tx_offload = packet->tx_offload;
            head->millrace_timestamp = packet->millrace_timestamp;
            std::ranges::copy(packet->dynfield1, head->dynfield1);
            return head;
        }
        if (last->data_len == 0 || head->nb_segs++ == RTE_MBUF_MAX_NB_SEGS) break;
    }
    rte_pktmbuf_free(head);
    return nullptr;
}

int rte_pktmbuf_chain(rte_mbuf* head, rte_mbuf* tail) {
    if (head->nb_segs + tail->nb_segs > RTE_MBUF_MAX_NB_SEGS) return -EOVERFLOW;
    std::ignore = chain(*native(head), Packet{native(tail)});
    tail->pkt_len = tail->data_len;
    return 0;
}

int rte_pktmbuf_linearize(rte_mbuf* packet) {
    if (packet->next == nullptr) return 0;
    const std::uint32_t rest = packet->pkt_len - packet->data_len;
    if (rest > rte_pktmbuf_tailroom(packet)) return -1;
    native(packet->next)->copy_to({native(packet)->data(packet->data_len), rest});
    rte_pktmbuf_free(std::exchange(packet->next, nullptr));
    packet->data_len = packet->pkt_len;
    packet->nb_segs = 1;
    return 0;
}

const void* millrace_dpdk_gather(const rte_mbuf* packet, uint32_t offset, uint32_t length, void* buffer) {
    if (std::uint64_t{offset} + length > packet->pkt_len) return nullptr;
    while (offset >= packet->data_len && packet->next != nullptr)
        offset -= std::exchange(packet, packet->next)->data_len;
    if (offset + length <= packet->data_len) return native(packet)->data(offset);
    native(packet)->copy_to({static_cast<std::uint8_t*>(buffer), length}, offset);
    return buffer;
}

void rte_pktmbuf_dump(FILE* stream, const rte_mbuf* packet, unsigned length) {
    std::fputs(format("packet at {}: pkt_len={}, ol_flags={:#x}, nb_segs={}, port={}, ptype={:#x}\n", packet,
                      packet->pkt_len, packet->ol_flags, packet->nb_segs, packet->port, packet->packet_type)
                   .c_str(),
               stream);
    for (const Mbuf* segment = native(packet); segment != nullptr && length != 0; segment = segment->next) {
        const unsigned shown = std::min<unsigned>(length, segment->data_len);
        rte_hexdump(stream, "  segment", segment->data(), shown);
        length -= shown;
    }
}
