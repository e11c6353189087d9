// The C interface without ports. This file is also built against DPDK.
#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_memzone.h>
#include <rte_net.h>
#include <rte_random.h>
#include <rte_ring.h>
#include <rte_spinlock.h>
#include <rte_string_fns.h>
#include <rte_udp.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "start.hpp"

namespace {

rte_mempool* small_packets() {
    start_eal();
    static rte_mempool* const pool =
        rte_pktmbuf_pool_create("small", 63, 0, 64, RTE_PKTMBUF_HEADROOM + 100, SOCKET_ID_ANY);
    return pool;
}

// Bytes count up from 0.
rte_mbuf* counting_chain(std::initializer_list<std::uint16_t> lengths) {
    rte_mbuf* head = nullptr;
    for (const std::uint16_t length : lengths) {
        rte_mbuf* const segment = rte_pktmbuf_alloc(small_packets());
        auto* const bytes = reinterpret_cast<std::uint8_t*>(rte_pktmbuf_append(segment, length));
        std::iota(bytes, bytes + length, head != nullptr ? head->pkt_len : 0);
        if (head != nullptr) CHECK_EQ(rte_pktmbuf_chain(head, segment), 0);
        if (head == nullptr) head = segment;
    }
    return head;
}

}  // namespace

TEST(lcores_are_listed_launched_and_waited_for) {
    start_eal();
    CHECK(rte_lcore_count() == 3 && rte_lcore_id() == 0 && rte_get_main_lcore() == 0 && rte_lcore_index(5) == 2);
    CHECK(rte_lcore_is_enabled(2) && !rte_lcore_is_enabled(1) && !rte_lcore_is_enabled(RTE_MAX_LCORE));
    CHECK(rte_get_next_lcore(5, 0, 0) == RTE_MAX_LCORE && rte_get_next_lcore(5, 1, 1) == 2);
    std::thread{[] { CHECK_EQ(rte_lcore_id(), LCORE_ID_ANY); }}.join();

    static std::atomic<bool> go{false};
    const auto job = [](void*) {
        while (!go) rte_delay_us_sleep(100);
        return static_cast<int>(rte_lcore_id() * 10);
    };
    CHECK_EQ(rte_eal_mp_remote_launch(job, nullptr, SKIP_MAIN), 0);
    const bool busy = rte_eal_remote_launch(job, nullptr, 2) == -EBUSY && rte_eal_get_lcore_state(5) == RUNNING;
    go = true;
    CHECK(busy);
    unsigned lcore = 0;
    RTE_LCORE_FOREACH_WORKER(lcore) CHECK_EQ(rte_eal_wait_lcore(lcore), lcore * 10);
    CHECK_EQ(rte_eal_get_lcore_state(5), WAIT);

    const std::uint64_t before = rte_rdtsc();
    rte_delay_ms(2);
    CHECK(rte_rdtsc() - before >= rte_get_tsc_hz() / 500);
}

TEST(a_spinlock_keeps_lcores_apart) {
    start_eal();
    static rte_spinlock_recursive_t lock = RTE_SPINLOCK_RECURSIVE_INITIALIZER;
    rte_spinlock_recursive_lock(&lock);
    CHECK(rte_spinlock_recursive_trylock(&lock));
    for (const int obtainable : {0, 1}) {
        rte_spinlock_recursive_unlock(&lock);
        rte_eal_remote_launch([](void*) { return rte_spinlock_recursive_trylock(&lock); }, nullptr, 2);
        CHECK_EQ(rte_eal_wait_lcore(2), obtainable);
    }
}

TEST(log_levels_filter_messages) {
    start_eal();
    const int type = rte_log_register("app.mine");
    CHECK(type >= RTE_LOGTYPE_FIRST_EXT_ID && rte_log_register("app.mine") == type);
    char text[100] = "";
    FILE* const stream = fmemopen(text, sizeof text, "w");
    rte_openlog_stream(stream);
    RTE_LOG(INFO, USER1, "a%d", 1);
    RTE_LOG(DEBUG, USER1, "b");
    rte_log_set_level_pattern("app.*", RTE_LOG_ERR);
    rte_log(RTE_LOG_WARNING, type, "c");
    rte_log(RTE_LOG_ERR, type, "d");
    rte_openlog_stream(nullptr);
    std::fclose(stream);
    CHECK_EQ(std::string{text}, "USER1: a1d");
}

TEST(small_helpers_give_the_usual_values) {
    CHECK(rte_align32pow2(0) == 0 && rte_align32pow2(1) == 1 && rte_align32pow2(1025) == 2048);
    CHECK(rte_align32prevpow2(1025) == 1024 && rte_log2_u32(9) == 4 && rte_fls_u32(8) == 4);
    CHECK_EQ(RTE_ALIGN_CEIL(65, 64) + RTE_ALIGN_FLOOR(65, 64) + RTE_ALIGN_MUL_CEIL(7, 3), 201);
    CHECK(rte_cpu_to_be_32(0x01020304) == 0x04030201 && RTE_BE16(0x0102) == 0x0201);
    char text[] = "a,,b,c";
    char* pieces[3];
    CHECK_EQ(rte_strsplit(text, sizeof text, pieces, 3, ','), 3);
    CHECK_EQ(millrace::format("{}|{}|{}", pieces[0], pieces[1], pieces[2]), "a||b,c");
    CHECK(rte_strscpy(text, "too long", 4) == -E2BIG && std::string{text} == "too");
    rte_srand(7);
    const std::uint64_t first = rte_rand();
    CHECK(rte_rand() != first && rte_rand_max(3) < 3);
    rte_srand(7);
    CHECK_EQ(rte_rand(), first);
}

TEST(blocks_and_zones) {
    start_eal();
    CHECK(rte_malloc(nullptr, 0, 0) == nullptr && rte_malloc(nullptr, 8, 3) == nullptr);
    auto* block = static_cast<char*>(rte_zmalloc(nullptr, 100, 4096));
    CHECK(rte_is_aligned(block, 4096) && block[99] == 0);
    block[99] = 7;
    block = static_cast<char*>(rte_realloc(block, 100000, 0));
    CHECK_EQ(block[99], 7);
    rte_free(block);

    const rte_memzone* const zone = rte_memzone_reserve("zone", 100, SOCKET_ID_ANY, 0);
    CHECK(zone != nullptr && zone->len == 128 && rte_memzone_lookup("zone") == zone);
    CHECK_FAILS(rte_memzone_reserve("zone", 100, SOCKET_ID_ANY, 0), EEXIST);
    CHECK_FAILS(rte_memzone_reserve(std::string(32, 'z').c_str(), 100, SOCKET_ID_ANY, 0), ENAMETOOLONG);
    CHECK_FAILS(rte_memzone_reserve("vast", 1UL << 32, SOCKET_ID_ANY, 0), ENOMEM);
    CHECK(rte_memzone_free(zone) == 0 && rte_memzone_lookup("zone") == nullptr);
}

TEST(rings) {
    start_eal();
    CHECK_FAILS(rte_ring_create("odd", 6, SOCKET_ID_ANY, 0), EINVAL);
    CHECK_FAILS(rte_ring_lookup("odd"), ENOENT);
    rte_ring* ring = rte_ring_create("ring", 8, SOCKET_ID_ANY, RING_F_SC_DEQ);
    CHECK_FAILS(rte_ring_create("ring", 8, SOCKET_ID_ANY, 0), EEXIST);
    void* objects[8] = {ring, &ring};
    unsigned left = 0;
    CHECK(rte_ring_enqueue_bulk(ring, objects, 8, &left) == 0 && left == 7);
    CHECK(rte_ring_enqueue_burst(ring, objects, 8, &left) == 7 && left == 0 && rte_ring_full(ring));
    CHECK_EQ(rte_ring_enqueue(ring, ring), -ENOBUFS);
    CHECK(rte_ring_dequeue_bulk(ring, objects + 2, 2, &left) == 2 && left == 5 && objects[3] == &ring);
    rte_ring_reset(ring);
    CHECK_EQ(rte_ring_dequeue(ring, objects), -ENOENT);
    rte_ring_free(ring);

    ring = rte_ring_create_elem("ring", 12, 4, SOCKET_ID_ANY, RING_F_EXACT_SZ);
    CHECK(rte_ring_get_capacity(ring) == 4 && rte_ring_get_size(ring) == 8);
    std::uint32_t words[12] = {1, 2, 3, 4, 5, 6};
    CHECK_EQ(rte_ring_sp_enqueue_burst_elem(ring, words, 12, 2, nullptr), 2);
    CHECK(rte_ring_mc_dequeue_burst_elem(ring, words + 6, 12, 2, nullptr) == 2 && words[11] == 6);
}

TEST(pools_of_objects) {
    start_eal();
    CHECK_FAILS(rte_pktmbuf_pool_create("bad", 100, 70, 0, 2048, SOCKET_ID_ANY), EINVAL);
    CHECK_FAILS(rte_pktmbuf_pool_create("bad", 100, 0, 4, 2048, SOCKET_ID_ANY), EINVAL);
    const auto number = [](rte_mempool*, void*, void* object, unsigned index) {
        *static_cast<unsigned*>(object) = index;
    };
    rte_mempool* const pool =
        rte_mempool_create("pool", 10, 64, 0, 8, nullptr, nullptr, number, nullptr, SOCKET_ID_ANY, 0);
    CHECK(pool == rte_mempool_lookup("pool") && pool->size == 10 && pool->elt_size == 64 && rte_mempool_get_priv(pool));
    void* objects[11];
    CHECK(rte_mempool_get_bulk(pool, objects, 11) < 0);
    CHECK(rte_mempool_get_bulk(pool, objects, 10) == 0 && rte_mempool_empty(pool));
    unsigned sum = 0;
    for (unsigned i = 0; i < 10; ++i) sum += *static_cast<unsigned*>(objects[i]);
    CHECK_EQ(sum, 45);
    rte_mempool_put_bulk(pool, objects, 4);
    CHECK_EQ(rte_mempool_in_use_count(pool), 6);
    rte_mempool_free(pool);
    CHECK_FAILS(rte_mempool_lookup("pool"), ENOENT);
}

TEST(packets_grow_and_shrink) {
    rte_mbuf* const packet = counting_chain({30, 20});
    CHECK(packet->pool == small_packets() && packet->port == RTE_MBUF_PORT_INVALID && packet->tx_offload == 0);
    CHECK(rte_pktmbuf_data_room_size(packet->pool) == 228 && rte_pktmbuf_priv_size(packet->pool) == 64);
    CHECK(!rte_pktmbuf_append(packet, 81) && !rte_pktmbuf_prepend(packet, 129) && !rte_pktmbuf_adj(packet, 31));
    CHECK(rte_pktmbuf_trim(packet, 21) == -1 && rte_pktmbuf_trim(packet, 5) == 0 && *rte_pktmbuf_adj(packet, 10) == 10);
    CHECK(packet->pkt_len == 35 && packet->data_len == 20 && *rte_pktmbuf_prepend(packet, 10) == 0);
    char buffer[8];
    CHECK(rte_pktmbuf_read(packet, 26, 8, buffer) == buffer && buffer[7] == 33 &&
          !rte_pktmbuf_read(packet, 40, 8, buffer));
    CHECK(rte_pktmbuf_read(packet, 30, 8, buffer) == rte_pktmbuf_mtod(packet->next, void*));
    CHECK(rte_pktmbuf_linearize(packet) == 0 && packet->data_len == 45 && rte_pktmbuf_mtod(packet, char*)[44] == 44);
    packet->l2_len = 14;
    rte_pktmbuf_free(packet);

    rte_mbuf* all[63];
    CHECK_EQ(rte_pktmbuf_alloc_bulk(small_packets(), all, 63), 0);
    for (const rte_mbuf* each : all) CHECK(each->tx_offload == 0 && each->pkt_len == 0 && each->next == nullptr);
    CHECK(rte_pktmbuf_alloc(small_packets()) == nullptr);
    rte_pktmbuf_free_bulk(all, 63);
}

TEST(packets_are_cloned_copied_and_shared) {
    rte_mbuf* const packet = counting_chain({90, 90, 50});
    packet->ol_flags = RTE_MBUF_F_RX_RSS_HASH;
    packet->hash.rss = 77;
    rte_mbuf* const clone = rte_pktmbuf_clone(packet, small_packets());
    CHECK(RTE_MBUF_CLONED(clone) && clone->pkt_len == 230 && rte_mbuf_refcnt_read(packet) == 2);
    rte_pktmbuf_free(packet);
    rte_mbuf* const copy = rte_pktmbuf_copy(clone, small_packets(), 10, UINT32_MAX);
    CHECK(copy->pkt_len == 220 && copy->nb_segs == 3 && copy->ol_flags == RTE_MBUF_F_RX_RSS_HASH &&
          copy->hash.rss == 77);
    CHECK_EQ(*rte_pktmbuf_mtod(copy->next, char*), 110);
    rte_pktmbuf_free(clone);
    rte_pktmbuf_refcnt_update(copy, 1);
    rte_pktmbuf_free_seg(copy);
    rte_pktmbuf_free(copy->next);
    CHECK_EQ(rte_mempool_in_use_count(small_packets()), 3);
    rte_pktmbuf_free(copy);
    CHECK(rte_mempool_full(small_packets()));
}

TEST(dynamic_fields_do_not_overlap) {
    start_eal();
    rte_mbuf_dynfield field{"mine", 8, 8};
    const int mine = rte_mbuf_dynfield_register(&field);
    CHECK(mine > 0 && mine % 8 == 0 && rte_mbuf_dynfield_register(&field) == mine &&
          rte_mbuf_dynfield_lookup("mine", nullptr) == mine);
    field.size = 4;
    CHECK(rte_mbuf_dynfield_register(&field) == -1 && rte_errno == EEXIST);
    field = {"large", 48, 4};
    CHECK(rte_mbuf_dynfield_register(&field) == -1 && rte_errno == ENOENT);
    int offset = 0;
    std::uint64_t flag = 0;
    CHECK(rte_mbuf_dyn_rx_timestamp_register(&offset, &flag) == 0 && std::abs(offset - mine) >= 8);
    const rte_mbuf_dynflag other{"other"};
    const int bit = rte_mbuf_dynflag_register(&other);
    CHECK(bit >= 23 && bit <= 40 && RTE_BIT64(bit) != flag);
}

TEST(addresses_tags_and_checksums) {
    rte_ether_addr address{};
    char text[RTE_ETHER_ADDR_FMT_SIZE];
    CHECK(rte_ether_unformat_addr("02:0a:00:00:00", &address) == -1 &&
          rte_ether_unformat_addr("020a:0000:00ff", &address) == 0);
    rte_ether_format_addr(text, sizeof text, &address);
    CHECK_EQ(std::string{text}, "02:0A:00:00:00:FF");

    rte_mbuf* packet = counting_chain({60, 33});
    rte_pktmbuf_mtod(packet, rte_ether_hdr*)->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
    auto* const ip = rte_pktmbuf_mtod_offset(packet, rte_ipv4_hdr*, 14);
    ip->version_ihl = RTE_IPV4_VHL_DEF;
    ip->total_length = RTE_BE16(79);
    ip->fragment_offset = ip->hdr_checksum = 0;
    ip->next_proto_id = IPPROTO_UDP;
    auto* const udp = reinterpret_cast<rte_udp_hdr*>(ip + 1);
    udp->dgram_cksum = 0;
    const std::uint16_t chained = rte_ipv4_udptcp_cksum_mbuf(packet, ip, 34);
    rte_pktmbuf_linearize(packet);
    CHECK_EQ(rte_ipv4_udptcp_cksum(ip, udp), chained);
    CHECK_EQ(millrace::format("{:x} {:x} {:x} {:x} {:x}", rte_ipv4_cksum(ip), chained, rte_ipv4_phdr_cksum(ip, 0),
                              rte_ipv4_phdr_cksum(ip, RTE_MBUF_F_TX_TCP_SEG), rte_raw_cksum(udp, 3)),
             "51e 3a4a c474 8974 2346");
    CHECK_EQ(rte_ipv4_udptcp_cksum_verify(ip, udp), -1);
    udp->dgram_cksum = chained;
    CHECK_EQ(rte_ipv4_udptcp_cksum_verify(ip, udp), 0);
    auto* const ip6 = reinterpret_cast<rte_ipv6_hdr*>(ip);
    const rte_ipv6_hdr kept = *ip6;
    ip6->payload_len = RTE_BE16(39);
    CHECK_EQ(millrace::format("{:x} {:x}", rte_ipv6_udptcp_cksum(ip6, ip6 + 1), rte_ipv6_phdr_cksum(ip6, 0)),
             "13ea 7b5c");
    *ip6 = kept;

    packet->vlan_tci = 5;
    CHECK(rte_vlan_strip(packet) == -1 && rte_vlan_insert(&packet) == 0 && packet->pkt_len == 97);
    rte_net_hdr_lens lengths{};
    CHECK_EQ(rte_net_get_ptype(packet, &lengths, RTE_PTYPE_ALL_MASK),
             RTE_PTYPE_L2_ETHER_VLAN | RTE_PTYPE_L3_IPV4 | RTE_PTYPE_L4_UDP);
    CHECK(lengths.l2_len == 18 && lengths.l3_len == 20 && lengths.l4_len == 8);
    packet->vlan_tci = 0;
    CHECK(rte_vlan_strip(packet) == 0 && packet->vlan_tci == 5 && rte_pktmbuf_mtod(packet, char*)[11] == 11);
    rte_pktmbuf_free(packet);
}
