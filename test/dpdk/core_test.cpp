// The C interface without ports or packets. This file is also built against DPDK.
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
#include <rte_memzone.h>
#include <rte_random.h>
#include <rte_ring.h>
#include <rte_rwlock.h>
#include <rte_spinlock.h>
#include <rte_string_fns.h>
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

// DPDK 22.11 lacks these, or fails them.
#ifdef MILLRACE_DPDK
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

TEST(only_a_block_from_rte_malloc_is_freed_resized_or_valid) {
    start_eal();
    alignas(4096) static char elsewhere[4096];
    const rte_memzone* const zone = rte_memzone_reserve("kept", 100, SOCKET_ID_ANY, 0);
    CHECK_EQ(rte_extmem_register(elsewhere, sizeof elsewhere, nullptr, 0, 4096), 0);
    for (void* other : {zone->addr, static_cast<void*>(elsewhere)}) {
        CHECK(rte_malloc_validate(other, nullptr) == -1 && rte_realloc(other, 200, 0) == nullptr);
        rte_free(other);
        CHECK_EQ(rte_dev_dma_map(nullptr, other, 0, 100), 0);
    }
    CHECK_EQ(rte_extmem_unregister(zone->addr, zone->len), -1);
    CHECK(rte_extmem_unregister(elsewhere, sizeof elsewhere) == 0 && rte_memzone_free(zone) == 0);
}
#endif
