// The C interface without ports. This file is also built against DPDK.
#include <rte_atomic.h>
#include <rte_cycles.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_ether.h>
#include <rte_hash_crc.h>
#include <rte_hexdump.h>
#include <rte_ip.h>
#include <rte_jhash.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_memzone.h>
#include <rte_net.h>
#include <rte_random.h>
#include <rte_ring.h>
#include <rte_rwlock.h>
#include <rte_spinlock.h>
#include <rte_string_fns.h>
#include <rte_udp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <latch>
#include <numeric>
#include <thread>
#include <utility>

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
    CHECK_FAILS(rte_pktmbuf_pool_create("bad", 100, 101, 0, 2048, SOCKET_ID_ANY), EINVAL);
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

TEST(the_eal_describes_itself) {
    start_eal();
    CHECK(rte_eal_process_type() == RTE_PROC_PRIMARY && !rte_eal_has_hugepages() && !rte_eal_has_pci());
    CHECK(rte_gettid() == gettid() && rte_lcore_to_socket_id(0) == rte_socket_id());
    CHECK(rte_socket_id_by_idx(rte_socket_count() - 1) >= 0 && rte_socket_id_by_idx(rte_socket_count()) == -1);
    CHECK_EQ(std::string{rte_strerror(ENOENT)}, std::strerror(ENOENT));
    CHECK(std::strstr(rte_strerror(E_RTE_SECONDARY), "secondary") != nullptr);

    static std::atomic<unsigned> ran{0};
    CHECK_EQ(rte_eal_mp_remote_launch([](void*) { return rte_delay_us_block(100), int(++ran); }, nullptr, CALL_MAIN),
             0);
    rte_eal_mp_wait_lcore();
    CHECK_EQ(ran.load(), 3);
    const std::uint64_t before = rte_rdtsc_precise();
    CHECK(rte_get_timer_cycles() >= before && rte_get_timer_hz() == rte_get_tsc_hz());
}

TEST(bits_and_bytes_of_every_width) {
    CHECK(rte_be_to_cpu_16(0x0102) == 0x0201 && rte_be_to_cpu_32(0x01020304) == 0x04030201);
    CHECK(rte_cpu_to_be_64(0x0102) == 0x0201ULL << 48 && rte_be_to_cpu_64(0x0201ULL << 48) == 0x0102);
    CHECK(rte_cpu_to_le_16(0x0102) == 0x0102 && rte_le_to_cpu_32(0x01020304) == 0x01020304);
    CHECK(rte_bsf32(24) == 3 && rte_bsf64(3ULL << 40) == 40 && rte_fls_u64(0) == 0 && rte_fls_u64(UINT64_MAX) == 64);
    CHECK(rte_log2_u64(0) == 0 && rte_log2_u64(1ULL << 40) == 40 && rte_log2_u64((1ULL << 40) + 1) == 41);
    CHECK(rte_align64pow2(1ULL << 63) == 1ULL << 63 && rte_align64pow2((1ULL << 63) + 1) == 0);
    CHECK(rte_align64prevpow2(UINT64_MAX) == 1ULL << 63 && rte_is_power_of_2(1) && !rte_is_power_of_2(0));

    rte_spinlock_t lock;
    rte_spinlock_init(&lock);
    rte_spinlock_lock(&lock);
    CHECK(rte_spinlock_is_locked(&lock) && !rte_spinlock_trylock(&lock));
    rte_spinlock_unlock(&lock);
    CHECK(rte_spinlock_trylock(&lock));
}

// Two threads each store a count and then load the other's. With a full barrier between, both cannot miss the other.
unsigned stores_that_loads_overtook(auto barrier) {
    constexpr unsigned rounds = 200'000;
    std::array<std::atomic<unsigned>, 2> stored{};
    std::array seen{std::vector<unsigned>(rounds + 1), std::vector<unsigned>(rounds + 1)};
    const auto count = [&](unsigned side) {
        for (unsigned round = 1; round <= rounds; ++round) {
            stored[side].store(round, std::memory_order_relaxed);
            barrier();
            seen[side][round] = stored[1 - side].load(std::memory_order_relaxed);
        }
    };
    std::latch both_run{2};
    std::thread other{[&, taken = sched_getcpu()] {
        cpu_set_t elsewhere;  // the EAL may have pinned this test to one CPU
        std::memset(&elsewhere, 0xff, sizeof elsewhere);
        CPU_CLR(taken, &elsewhere);
        sched_setaffinity(0, sizeof elsewhere, &elsewhere);
        both_run.arrive_and_wait();
        count(1);
    }};
    both_run.arrive_and_wait();
    count(0);
    other.join();
    unsigned overtaken = 0;
    for (unsigned round = 1; round <= rounds; ++round) {
        const unsigned first_missed = seen[0][round] + 1;
        overtaken += first_missed <= rounds && seen[1][first_missed] < round;
    }
    return overtaken;
}

TEST(no_load_overtakes_a_store_across_a_full_barrier) {
    CHECK_EQ(stores_that_loads_overtook([] { rte_mb(); }), 0);
    CHECK_EQ(stores_that_loads_overtook([] { rte_smp_mb(); }), 0);
    const auto all_three = [] {
        rte_wmb();
        rte_mb();
        rte_rmb();
    };
    CHECK_EQ(stores_that_loads_overtook(all_three), 0);
}

TEST(a_message_must_pass_its_own_level_and_the_global_one) {
    start_eal();
    const int type = rte_log_register_type_and_pick_level("other.mine", RTE_LOG_NOTICE);
    CHECK(rte_log_get_level(type) == RTE_LOG_NOTICE && !rte_log_can_log(type, RTE_LOG_INFO));
    CHECK(rte_log_set_level(type, RTE_LOG_DEBUG) == 0 && rte_log_can_log(type, RTE_LOG_DEBUG));
    CHECK(rte_log_set_level(type, 9) < 0 && rte_log_get_level(type + 1000) < 0);
    const std::uint32_t before = rte_log_get_global_level();
    rte_log_set_global_level(RTE_LOG_ERR);
    const bool only_errors = rte_log_can_log(type, RTE_LOG_ERR) && !rte_log_can_log(type, RTE_LOG_WARNING);
    rte_log_set_global_level(before);
    CHECK(only_errors);
}

TEST(a_panic_says_why_and_aborts) {
    int status = 0;
    const std::string text = unit::captured_stderr([&] {
        const pid_t child = fork();
        if (child == 0) {
            rte_openlog_stream(stderr);
            rte_panic("port %d is on fire\n", 3);
        }
        waitpid(child, &status, 0);
    });
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && text.find("port 3 is on fire") != std::string::npos);
}

TEST(blocks_are_zeroed_aligned_and_measured) {
    start_eal();
    auto* const block = static_cast<char*>(rte_calloc(nullptr, 10, 100, 512));
    std::size_t size = 0;
    CHECK(rte_is_aligned(block, 512) && block[999] == 0 && rte_malloc_validate(block, &size) == 0 && size >= 1000);
    rte_free(block);
    const rte_memzone* const zone = rte_memzone_reserve_aligned("aligned", 100, SOCKET_ID_ANY, 0, 8192);
    CHECK(rte_is_aligned(zone->addr, 8192) && rte_memzone_free(zone) == 0);

    rte_mempool* const pool = small_packets();
    void* object = nullptr;
    const unsigned free = rte_mempool_avail_count(pool);
    CHECK(rte_mempool_get(pool, &object) == 0 && rte_mempool_avail_count(pool) == free - 1);
    rte_mempool_put(pool, object);
    CHECK_EQ(rte_mempool_avail_count(pool), free);
}

TEST(a_chain_is_measured_summed_dumped_and_reset) {
    rte_mbuf* const packet = counting_chain({4, 40});
    rte_mbuf* const last = rte_pktmbuf_lastseg(packet);
    CHECK(last == packet->next && !rte_pktmbuf_is_contiguous(packet) && rte_pktmbuf_pkt_len(packet) == 44);
    CHECK(rte_pktmbuf_headroom(last) == RTE_PKTMBUF_HEADROOM && rte_pktmbuf_tailroom(last) == 60);
    CHECK(rte_mbuf_to_priv(packet) == packet + 1 && rte_mbuf_refcnt_update(last, 2) == 3);
    rte_mbuf_refcnt_set(last, 1);

    std::uint8_t bytes[44];
    std::iota(std::begin(bytes), std::end(bytes), 0);
    std::uint16_t sum = 0;
    CHECK(rte_raw_cksum_mbuf(packet, 2, 42, &sum) == 0 && sum == rte_raw_cksum(bytes + 2, 42));
    CHECK_EQ(rte_raw_cksum_mbuf(packet, 3, 42, &sum), -1);
    const rte_ipv6_hdr ip{.payload_len = RTE_BE16(42), .proto = IPPROTO_UDP, .src_addr = {1}};
    bytes[8] = bytes[9] = 0;
    std::memset(rte_pktmbuf_mtod_offset(last, void*, 4), 0, 2);
    sum = rte_ipv6_udptcp_cksum_mbuf(packet, &ip, 2);
    std::uint8_t udp[42];
    std::memcpy(udp, bytes + 2, sizeof udp);
    CHECK(rte_ipv6_udptcp_cksum_verify(&ip, udp) == -1);
    std::memcpy(udp + 6, &sum, sizeof sum);
    CHECK(rte_ipv6_udptcp_cksum_verify(&ip, udp) == 0);

    const std::string text = unit::captured_stderr([&] {
        rte_hexdump(stderr, "title", "AB\n", 3);
        rte_pktmbuf_dump(stderr, packet, 6);
    });
    for (const char* part :
         {"title at [", "00000000: 41 42 0A  ", " | AB.\n", "pkt_len=44", " 00 01 02 03  ", " 04 05  "})
        CHECK_EQ(text.find(part) != std::string::npos ? part : text, part);

    rte_pktmbuf_adj(packet, 2);
    rte_pktmbuf_reset(packet);
    CHECK(packet->next == nullptr && packet->pkt_len == 0 && rte_pktmbuf_headroom(packet) == RTE_PKTMBUF_HEADROOM);
    rte_pktmbuf_free(packet);
    rte_pktmbuf_free(last);
}

TEST(addresses_are_told_apart) {
    rte_ether_addr random{};
    rte_ether_addr copy{};
    CHECK(rte_is_zero_ether_addr(&copy) && !rte_is_valid_assigned_ether_addr(&copy));
    CHECK(rte_is_universal_ether_addr(&copy));
    rte_eth_random_addr(random.addr_bytes);
    CHECK(rte_is_valid_assigned_ether_addr(&random) && rte_is_local_admin_ether_addr(&random));
    rte_ether_addr_copy(&random, &copy);
    CHECK(rte_is_same_ether_addr(&copy, &random));
    rte_ether_addr group{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    CHECK(rte_is_broadcast_ether_addr(&group) && !rte_is_same_ether_addr(&group, &random));
    group.addr_bytes[5] = 0;
    CHECK(!rte_is_broadcast_ether_addr(&group) && rte_is_multicast_ether_addr(&group));
}

// DPDK 22.11 fails some of these. They hold its later fixes.
#ifdef MILLRACE_DPDK

namespace {

// Tags of these types, then IPv4 and UDP.
rte_mbuf* tagged_udp(const std::vector<std::uint16_t>& types) {
    rte_mbuf* const packet = rte_pktmbuf_alloc(small_packets());
    auto* type = static_cast<rte_be16_t*>(std::memset(rte_pktmbuf_append(packet, 100), 0, 100)) + 6;
    for (const std::uint16_t each : types) *std::exchange(type, type + 2) = rte_cpu_to_be_16(each);
    *type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
    auto* const ip = reinterpret_cast<rte_ipv4_hdr*>(type + 1);
    ip->version_ihl = RTE_IPV4_VHL_DEF;
    ip->total_length = RTE_BE16(28);
    ip->next_proto_id = IPPROTO_UDP;
    return packet;
}

std::string type_and_lengths(rte_mbuf* packet, std::uint32_t layers = RTE_PTYPE_ALL_MASK) {
    rte_net_hdr_lens lengths{};
    const std::uint32_t type = rte_net_get_ptype(packet, &lengths, layers);
    rte_pktmbuf_free(packet);
    return millrace::format("{:#x} {} {}", type, unsigned{lengths.l2_len}, lengths.l3_len);
}

}  // namespace

TEST(a_stack_of_tags_is_followed_eight_deep) {
    CHECK_EQ(type_and_lengths(tagged_udp({0x88a8, 0x88a8, 0x8100})), "0x217 26 20");
    CHECK_EQ(type_and_lengths(tagged_udp({0x8100})), "0x216 18 20");
    CHECK_EQ(type_and_lengths(tagged_udp({0x88a8})), "0x217 18 20");
    CHECK_EQ(type_and_lengths(tagged_udp(std::vector<std::uint16_t>(8, 0x8100))), "0x217 46 20");
    CHECK_EQ(type_and_lengths(tagged_udp(std::vector<std::uint16_t>(9, 0x8100))), "0x7 46 0");
}

TEST(a_packet_type_ends_at_the_first_layer_not_asked_for) {
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L2_MASK | RTE_PTYPE_L4_MASK).starts_with("0x1 "));
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L3_MASK).starts_with("0x0 "));
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV6).starts_with("0x11 "));
}

TEST(a_copy_from_the_very_end_is_empty) {
    rte_mbuf* const packet = counting_chain({30, 20});
    rte_mbuf* const copy = rte_pktmbuf_copy(packet, small_packets(), 50, UINT32_MAX);
    const bool past_the_end = rte_pktmbuf_copy(packet, small_packets(), 51, 1) != nullptr;
    rte_pktmbuf_free(packet);
    CHECK(copy != nullptr && copy->pkt_len == 0 && copy->nb_segs == 1 && !past_the_end);
    rte_pktmbuf_free(copy);
}

TEST(an_address_has_one_kind_of_separator_and_whole_words) {
    const rte_ether_addr expected{{1, 2, 3, 4, 5, 0xab}};
    for (const char* text : {"1:2:3:4:5:ab", "01-02-03-04-05-AB", "1.2.3.4.5.ab", "0102.0304.05ab", "0102-0304-05ab"}) {
        rte_ether_addr read{};
        CHECK_EQ(rte_ether_unformat_addr(text, &read) == 0 && rte_is_same_ether_addr(&read, &expected) ? "" : text,
                 std::string{});
    }
    for (const char* text : {"", "1:2:3-4:5:6", "0102.0304:05ab", "1:2:3", "10.0.1", "1:2:3:4:5:6:", "1:2:3:4:5:600"}) {
        rte_ether_addr read{};
        CHECK_EQ(rte_ether_unformat_addr(text, &read) == -1 ? "" : text, std::string{});
    }
}

TEST(a_cache_may_be_as_large_as_its_pool_and_an_object_may_be_empty) {
    start_eal();
    for (const unsigned bytes : {64, 0}) {
        rte_mempool* const pool = rte_mempool_create("edge", 100, bytes, bytes == 0 ? 0 : 100, 0, nullptr, nullptr,
                                                     nullptr, nullptr, SOCKET_ID_ANY, 0);
        void* objects[100];
        CHECK(pool != nullptr && pool->elt_size == bytes && rte_mempool_get_bulk(pool, objects, 100) == 0);
        rte_mempool_free(pool);
    }
}

TEST(a_small_dynamic_field_fills_the_gap_before_an_aligned_one) {
    start_eal();
    const auto place = [](const rte_mbuf_dynfield& field) { return rte_mbuf_dynfield_register(&field); };
    const int first = place({"byte", 1, 1});
    const int word = place({"word", 8, 8});
    CHECK(first > 0 && word > first && place({"another byte", 1, 1}) == first + 1);
}

#endif

TEST(hashes_have_dpdks_values_at_every_length) {
    std::uint32_t words[16];
    auto* const bytes = reinterpret_cast<std::uint8_t*>(words);
    for (unsigned i = 0; i < sizeof words; ++i) bytes[i] = i * 37 + 1;
    std::uint32_t crc = 7, jenkins = 7;
    for (unsigned length = 0; length <= 40; ++length) {
        crc = rte_hash_crc(bytes + length % 4, length, crc);
        jenkins = rte_jhash(bytes + length % 4, length, jenkins);
    }
    CHECK(crc == 0xccc05314 && jenkins == 0x8e8412ea);
    crc = rte_hash_crc_4byte(4, rte_hash_crc_2byte(3, rte_hash_crc_1byte(2, 1)));
    jenkins = rte_jhash_3words(1, 2, 3, rte_jhash_2words(4, 5, rte_jhash_1word(6, 7)));
    CHECK(rte_hash_crc_8byte(1ULL << 40 | 5, crc) == 0x5c3dc53d && rte_jhash_32b(words, 7, jenkins) == 0x696ae291);
}

TEST(a_lock_has_many_readers_or_one_writer) {
    rte_rwlock_t lock = RTE_RWLOCK_INITIALIZER;
    rte_rwlock_read_lock(&lock);
    CHECK(rte_rwlock_read_trylock(&lock) == 0 && rte_rwlock_write_trylock(&lock) == -EBUSY);
    std::atomic<bool> written = false;
    std::thread writer{[&] { rte_rwlock_write_lock(&lock), written = true; }};
    for (rte_rwlock_read_unlock(&lock); rte_rwlock_read_trylock(&lock) == 0;) rte_rwlock_read_unlock(&lock);
    const bool too_soon = written;
    rte_rwlock_read_unlock(&lock);
    writer.join();
    CHECK(!too_soon && rte_rwlock_read_trylock(&lock) == -EBUSY && rte_rwlock_write_trylock(&lock) == -EBUSY);
    rte_rwlock_write_unlock(&lock);
    CHECK_EQ(rte_rwlock_read_trylock(&lock), 0);
}

TEST(a_thread_of_the_programs_own_gets_a_free_lcore_id) {
    rte_mempool* const pool = small_packets();
    for (unsigned round = 0; round < 2; ++round) {
        std::array<unsigned, 4> seen{};
        std::thread{[&] {
            if (rte_thread_register() != 0) return;
            rte_pktmbuf_free(rte_pktmbuf_alloc(pool));
            seen = {rte_lcore_id(), rte_lcore_count(), unsigned(rte_lcore_is_enabled(rte_lcore_id()))};
            rte_thread_unregister();
            seen[3] = rte_lcore_id();
        }}.join();
        CHECK((seen == std::array<unsigned, 4>{1, 4, 0, LCORE_ID_ANY}) && rte_lcore_count() == 3);
    }
}

TEST(a_pool_of_packets_says_how_they_are_laid_out) {
    const auto& layout = *static_cast<rte_pktmbuf_pool_private*>(rte_mempool_get_priv(small_packets()));
    CHECK(layout.mbuf_data_room_size == 228 && layout.mbuf_priv_size == 64 && layout.flags == 0);
}

static_assert(RTE_ETH_RSS_PROTO_MASK == 0x2003ffffc && RTE_ETH_RSS_VLAN == 0x6000000 &&
              RTE_ETH_RSS_L4_DST_ONLY == 1ULL << 60 && RTE_ETH_RSS_LEVEL(RTE_ETH_RSS_LEVEL_INNERMOST) == 2 &&
              RTE_ETH_DEV_INTR_RMV == 8);

#ifdef MILLRACE_DPDK
TEST(names_from_later_releases_work) {
    RTE_ATOMIC(int) count = 1;
    int expected = 3;
    CHECK_EQ(rte_atomic_fetch_add_explicit(&count, 2, rte_memory_order_relaxed), 1);
    CHECK(rte_atomic_compare_exchange_strong_explicit(&count, &expected, 9, rte_memory_order_acq_rel,
                                                      rte_memory_order_acquire) &&
          rte_atomic_load_explicit(&count, rte_memory_order_acquire) == 9);
    const rte_ipv6_addr zero{}, same{}, other{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
    CHECK(rte_ipv6_addr_eq(&zero, &same) && !rte_ipv6_addr_eq(&zero, &other));
}
#endif
