#include "engine/clock.hpp"

#include "board/board.hpp"
#include "packet/headers.hpp"

namespace simcard::clock {

void start() {
    const std::int64_t monotonic = now();
    std::int64_t time = now(CLOCK_REALTIME), unset = 0;
    if (settings().rollover >= 0) time += second - time % second - settings().rollover;
    board().real_time_offset.compare_exchange_strong(unset, time - monotonic);
}

bool offers(millrace::prm::TimestampFormat format) {
    using enum millrace::prm::TimestampFormat;
    return format == device_default || (format == free_running && settings().clock != ClockMode::real_time) ||
           (format == real_time && settings().clock != ClockMode::free_running);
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

Registers read_registers() {
    Registers registers{};
    const std::int64_t monotonic = instant();
    store64(&registers[free_running_offset], ticks(monotonic));
    if (settings().clock != ClockMode::free_running) store64(&registers[real_time_offset], timestamp(monotonic, true));
    return registers;
}

}  // namespace simcard::clock
