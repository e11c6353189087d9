#include <atomic>
#include <random>
#include <set>

#include <millrace/mempool.hpp>

#include "support/small_eal.hpp"
#include "support/unit.hpp"

using namespace millrace;

TEST(every_element_is_initialised_once_aligned_and_apart_from_the_others) {
    std::set<std::byte*> seen;
    const auto note = [&](void* element, std::size_t index) {
        CHECK_EQ(index, seen.size());
        seen.insert(static_cast<std::byte*>(element));
    };
    const Mempool pool{unit::eal(), {.elements = 100, .element_bytes = 200, .initialise = note}};
    CHECK_EQ(seen.size(), 100);
    std::byte* free_from = pool.arena().data();
    for (std::byte* element : seen) {
        CHECK(element >= free_from && reinterpret_cast<std::uintptr_t>(element) % 64 == 0);
        free_from = element + 200;
    }
    CHECK(free_from <= pool.arena().data() + pool.arena().size());
}

TEST(gets_and_puts_of_any_size_agree_with_a_plain_set) {
    std::mt19937 random{1};
    for (const unsigned cache : {0, 1, 2, 7, 32, 256}) {
        Mempool pool{unit::eal(), {.elements = 600, .element_bytes = 8, .cache_size = cache}};
        std::set<void*> held;
        for (unsigned step = 0; step < 3000; ++step) {
            std::vector<void*> batch(random() % (step % 2 == 0 ? 20 : 300));
            const std::size_t left = pool.size() - held.size();
            if (random() % 2 == 0) {
                batch.resize(std::min(batch.size(), held.size()));
                for (void*& element : batch) element = held.extract(held.begin()).value();
                if (!batch.empty()) pool.put_bulk(std::span<void* const>{batch});
                batch.clear();
            } else if (batch.empty()) {
                continue;
            } else if (random() % 2 == 0) {
                CHECK_EQ(pool.get_bulk(std::span{batch}), batch.size() <= left);
                if (batch.size() > left) batch.clear();
            } else {
                CHECK_EQ(pool.get_burst(std::span{batch}), std::min(batch.size(), left));
                batch.resize(std::min(batch.size(), left));
            }
            for (void* element : batch) CHECK(held.insert(element).second);
            CHECK_EQ(pool.available(), pool.size() - held.size());
        }
    }
}

TEST(the_element_freed_last_is_used_first) {
    Mempool pool{unit::eal(), {.elements = 600, .element_bytes = 8}};
    void* const element = pool.get();
    pool.put(element);
    CHECK_EQ(pool.get(), element);
}

TEST(caches_keep_half_the_pool_at_most_and_can_be_flushed) {
    Mempool pool{unit::eal(), {.elements = 60, .element_bytes = 8, .cache_size = 512}};
    CHECK_EQ(pool.cache_size(), 10);
    pool.put(pool.get());
    std::vector<void*> all(60);
    const auto taken_by_a_plain_thread = [&] {
        bool taken = false;
        std::thread{[&] { taken = pool.get_bulk(std::span{all}); }}.join();
        return taken;
    };
    CHECK(!taken_by_a_plain_thread());
    pool.flush_cache();
    CHECK(taken_by_a_plain_thread());
    CHECK_EQ(pool.get(), static_cast<void*>(nullptr));
}

TEST(lcores_and_plain_threads_never_hold_the_same_element) {
    Mempool pool{unit::eal(), {.elements = 256, .element_bytes = sizeof(unsigned), .cache_size = 32}};
    std::atomic<unsigned> clashes{0};
    std::atomic<unsigned> rounds{0};
    const auto churn = [&](unsigned name) {
        unsigned* batch[24];
        for (unsigned i = 0; i < 5000; ++i) {
            const std::span held{batch, pool.get_burst(std::span{batch, i % 24 + 1})};
            for (unsigned* element : held) clashes += std::exchange(*element, name) != 0 ? 1 : 0;
            for (unsigned* element : held) clashes += std::exchange(*element, 0) != name ? 1 : 0;
            pool.put_bulk(std::span<unsigned* const>{held});
            rounds += held.empty() ? 0 : 1;
        }
    };
    for (const unsigned lcore : unit::eal().workers()) unit::eal().launch(lcore, [&, lcore] { churn(lcore); });
    std::thread plain{churn, 10};
    churn(11);
    plain.join();
    unit::eal().wait_all();
    CHECK_EQ(clashes.load(), 0);
    CHECK(rounds > 10000);
    CHECK_EQ(pool.available(), pool.size());
}

TEST(sizes_past_the_limits_are_refused_with_the_range) {
    CHECK_ERROR(Mempool(unit::eal(), {.elements = 0, .element_bytes = 8}), "0 elements", "1 to 268435456");
    CHECK_ERROR(Mempool(unit::eal(), {.elements = 8, .element_bytes = 0}), "bytes in an element");
    CHECK_ERROR(Mempool(unit::eal(), {.elements = 8, .element_bytes = 8, .cache_size = 4097}), "cache", "4096");
    CHECK_ERROR(Mempool(unit::eal(), {.elements = 1U << 24, .element_bytes = 1U << 20, .name = "giant"}), "giant",
                "MB");
}

TEST(a_pool_grows_in_place_before_it_runs_dry_and_stops_at_its_most) {
    const std::size_t before = unit::eal().memory_in_use();
    {
        std::size_t initialised = 0;
        const auto note = [&](void* /*element*/, std::size_t index) { initialised += index == initialised ? 1 : 0; };
        Mempool pool{unit::eal(), {.elements = 1000, .element_bytes = 1000, .initialise = note, .grow_to = 10'000}};
        CHECK(pool.size() == 1000 && unit::eal().memory_in_use() - before < 3'000'000);
        std::set<void*> held;
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
        while (held.size() < 10'000) {
            while (pool.available() <= pool.size() / 2 && pool.size() < 10'000) {
                CHECK(std::chrono::steady_clock::now() < deadline);
                std::this_thread::sleep_for(std::chrono::milliseconds{1});
            }
            void* const element = pool.get();
            CHECK(element != nullptr && held.insert(element).second);
            std::memset(element, 1, 1000);
        }
        CHECK(!pool.grow() && pool.get() == nullptr && initialised == 10'000);
        CHECK(*held.begin() == pool.element(0) && *held.rbegin() == pool.element(9999));
    }
    CHECK_EQ(unit::eal().memory_in_use(), before);
    CHECK_ERROR(Mempool(unit::eal(), {.elements = 8, .element_bytes = 8, .grow_to = 7}), "once it has grown");
}
