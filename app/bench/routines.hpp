// Races of the small routines, which need no card. The last word on the command line names one.
#pragma once

#include <atomic>
#include <cstdio>
#include <random>
#include <vector>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "timer.hpp"

namespace millrace::bench {

inline constexpr unsigned batch = 32;
inline constexpr unsigned pool_elements = 8191;
inline constexpr unsigned pool_cache = 256;
inline constexpr unsigned ring_elements = 1024;
inline constexpr unsigned rss_key_bytes = 40;

/// Addresses and ports, in wire order.
struct alignas(4) Tuple {
    std::uint8_t bytes[12];
};

/// Keeps the compiler from dropping or merging the work on `value`.
template <typename T>
[[gnu::always_inline]] inline void keep(const T& value) noexcept {
    asm volatile("" ::"g"(value) : "memory");
}

inline void require(bool held) {
    if (!held) throw Error{EIO, "a routine lost or changed what it was given"};
}

inline void fill_randomly(void* bytes, std::size_t count) {
    std::minstd_rand random;
    std::generate_n(static_cast<std::uint8_t*>(bytes), count, [&] { return random() >> 8; });
}

/// Ticks for each of the `items` that one call of `work` handles, in the best sample.
template <typename Work>
[[gnu::noinline]] double best_ticks(unsigned items, Work work, unsigned calls = 512, unsigned samples = 1000) {
    std::uint64_t best = UINT64_MAX;
    for (unsigned sample = 0; sample < samples; ++sample) {
        const std::uint64_t start = read_timer();
        for (unsigned call = 0; call < calls; ++call) work();
        best = std::min(best, read_timer() - start);
    }
    return static_cast<double>(best) / calls / items;
}

template <typename Side>
class Routines {
public:
    explicit Routines(Side& side) : side_{side} {}

    /// `result` lets millrace-bench check that both sides computed the same.
    void run(std::string_view name) {
        const double ticks = measure(name);
        std::puts(format(R"({{"ticks": {:.4f}, "result": {}}})", ticks, result_).c_str());
    }

private:
    double measure(std::string_view name) {
        if (name == "packets") return best_ticks(batch, [&] { allocate_and_free(); });
        if (name == "mempool") return best_ticks(batch, [&] { get_and_put(); });
        if (name == "ring") return best_ticks(batch, [&] { enqueue_and_dequeue<batch>(); });
        if (name == "ring-one") return best_ticks(1, [&] { enqueue_and_dequeue<1>(); });
        if (name == "ring-across") return ring_across_cores();
        if (name == "pool-shared") return beside([&] { get_and_put(); }, [&] { get_and_put(); }, 512);
        if (name == "toeplitz") return toeplitz();
        if (name.starts_with("checksum-")) return checksum(detail::parse_number(name, name.substr(9), 1, 1500));
        throw Error{EINVAL, format("there is no routine '{}'", name), "run this through millrace-bench"};
    }

    [[gnu::always_inline]] void allocate_and_free() {
        typename Side::Packet* packets[batch];
        require(side_.allocate(packets));
        keep(&packets);
        side_.free(packets);
    }

    [[gnu::always_inline]] void get_and_put() {
        alignas(64) void* elements[batch];
        require(side_.get(elements));
        keep(&elements);
        side_.put(elements);
    }

    template <unsigned Count>
    [[gnu::always_inline]] void enqueue_and_dequeue() {
        require(side_.enqueue(elements_, Count));
        keep(&elements_);
        require(side_.dequeue(elements_, Count));
    }

    // Times `work` while the other lcore does `other` over and over.
    template <typename Work, typename Other>
    double beside(Work work, Other other, unsigned calls) {
        alignas(128) std::atomic<int> phase{0};
        side_.launch([&] {
            for (phase = 1; phase.load(std::memory_order_relaxed) == 1;) other();
        });
        while (phase == 0) {
        }
        const double ticks = best_ticks(batch, work, calls, 200);
        phase = 2;
        side_.wait();
        return ticks;
    }

    double ring_across_cores() {
        const auto consume = [&] {
            while (!side_.dequeue(elements_, batch)) {
            }
        };
        const auto produce = [&] {
            void* elements[batch]{};
            side_.enqueue(elements, batch);
        };
        return beside(consume, produce, 4096);
    }

    double toeplitz() {
        std::vector<Tuple> tuples(4096);
        fill_randomly(tuples.data(), tuples.size() * sizeof(Tuple));
        const auto hash_all = [&] {
            std::uint32_t all = 0;
            for (const Tuple& tuple : tuples) all += side_.hash(tuple);
            keep(result_ = all);
        };
        return best_ticks(tuples.size(), hash_all, 1, 200);
    }

    double checksum(std::size_t length) {
        alignas(64) std::uint8_t bytes[1500];
        fill_randomly(bytes, sizeof bytes);
        asm("" : "+r"(length));  // as a real packet's, it is unknown to the compiler
        return best_ticks(1, [&] { keep(&bytes), keep(result_ = side_.sum(bytes, length)); });
    }

    Side& side_;
    std::uint32_t result_ = 0;
    alignas(128) void* elements_[batch]{};
};

}  // namespace millrace::bench
