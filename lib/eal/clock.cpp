#include <millrace/clock.hpp>

#include <ctime>

namespace millrace {

#if defined(__x86_64__)

namespace {

struct Sample {
    std::uint64_t ticks;
    std::int64_t nanoseconds;
};

/// Both clocks at one moment. Of several tries, the quickest is the one that no interrupt came into.
Sample sample() noexcept {
    Sample best{};
    std::uint64_t best_gap = UINT64_MAX;
    for (int attempt = 0; attempt < 16; ++attempt) {
        timespec now{};
        const std::uint64_t before = ticks();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        const std::uint64_t gap = ticks() - before;
        if (gap >= best_gap) continue;
        best_gap = gap;
        best = {before + gap / 2, now.tv_sec * 1'000'000'000 + now.tv_nsec};
    }
    return best;
}

const Sample& first_sample() noexcept {
    static const Sample first = sample();
    return first;
}

[[gnu::constructor]] void sample_at_load() { first_sample(); }

std::uint64_t measure_rate() noexcept {
    constexpr std::int64_t shortest_span = 2'000'000;  // a sample is good to some 20 ns, which is 10 ppm of this
    const Sample first = first_sample();
    Sample last = sample();
    while (last.nanoseconds - first.nanoseconds < shortest_span) last = sample();
    return static_cast<std::uint64_t>(1e9 * static_cast<double>(last.ticks - first.ticks) /
                                      static_cast<double>(last.nanoseconds - first.nanoseconds));
}

}  // namespace

std::uint64_t ticks_per_second() noexcept {
    static const std::uint64_t rate = measure_rate();
    return rate;
}

#else

std::uint64_t ticks_per_second() noexcept {
    std::uint64_t rate;
    asm("mrs %0, cntfrq_el0" : "=r"(rate));
    return rate;
}

#endif

}  // namespace millrace
