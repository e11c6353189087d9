#pragma once

#include <algorithm>
#include <cstdint>

namespace millrace::bench {

inline constexpr unsigned rounds_per_sample = 128;

/// Fenced, so that the work between two readings stays between them.
inline std::uint64_t read_timer() noexcept {
    std::uint64_t count = 0;
#if defined(__x86_64__)
    asm volatile("lfence; rdtsc; lfence; shl $32, %%rdx; or %%rdx, %%rax" : "=a"(count)::"rdx", "memory");
#else
    asm volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(count)::"memory");
#endif
    return count;
}

/// Adds the ticks that `work` takes to `total`.
template <typename Work>
[[gnu::always_inline]] inline auto timed(std::uint64_t& total, Work work) {
    const std::uint64_t start = read_timer();
    const auto result = work();
    total += read_timer() - start;
    return result;
}

/// What timing nothing costs, at its least, over one sample's rounds.
inline std::uint64_t timer_cost() {
    std::uint64_t least = UINT64_MAX;
    for (unsigned sample = 0; sample < 200; ++sample) {
        std::uint64_t total = 0;
        for (unsigned round = 0; round < rounds_per_sample; ++round) timed(total, [] { return 0; });
        least = std::min(least, total);
    }
    return least;
}

}  // namespace millrace::bench
