#include "engine/clock.hpp"

#include "board/board.hpp"

namespace simcard::clock {

void start() {
    const std::int64_t monotonic = now();
    std::int64_t time = now(CLOCK_REALTIME), unset = 0;
    if (settings().rollover >= 0) time += second - time % second - settings().rollover;
    board().real_time_offset.compare_exchange_strong(unset, time - monotonic);
}

std::uint64_t ticks(std::int64_t monotonic) {
    // Starting high makes a program that keeps only 32 bits fail at once.
    constexpr std::uint64_t at_power_on = std::uint64_t{1} << 36;
    const std::uint64_t elapsed = monotonic - board().powered_on, khz = model().clock_khz;
    return at_power_on + elapsed / millisecond * khz + elapsed % millisecond * khz / millisecond;
}

std::uint64_t timestamp(std::int64_t monotonic, bool real_time) {
    if (!real_time) return ticks(monotonic);
    const std::uint64_t time = monotonic + board().real_time_offset;
    return time / second << 32 | time % second;
}

void publish(mlx5_ib_clock_info& page) {
    constexpr unsigned shift = 23, counter_bits = 41;
    const std::int64_t monotonic = now();
    const std::uint32_t sign = page.sign;
    __atomic_store_n(&page.sign, sign | MLX5_IB_CLOCK_INFO_KERNEL_UPDATING, __ATOMIC_SEQ_CST);
    page.nsec = monotonic + board().real_time_offset;
    page.cycles = ticks(monotonic);
    page.shift = shift;
    page.mult = ((std::uint64_t{millisecond} << shift) + model().clock_khz / 2) / model().clock_khz;
    page.mask = (std::uint64_t{1} << counter_bits) - 1;
    page.overflow_period = 300 * second;
    __atomic_store_n(&page.sign, sign + 2, __ATOMIC_SEQ_CST);
}

}  // namespace simcard::clock
