#include "clock.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned attempts = 5;

// The card is read between two readings of the system's clock. The narrowest pair is the one least disturbed.
PortClock read_counter(const Context& context, std::uint64_t hertz) {
    using std::chrono::system_clock;
    PortClock best{.real_time = false, .ticks_per_second = hertz};
    auto narrowest = system_clock::duration::max();
    for (unsigned i = 0; i < attempts; ++i) {
        ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
        const auto before = system_clock::now();
        const int error = ibv_query_rt_values_ex(context.get(), &values);
        if (error == EOPNOTSUPP) {
            throw Error{error, format("{}: the kernel does not map the card's clock", context.name()),
                        "it does so only with 4 KiB pages; use the interface's PTP device instead"};
        }
        context.require_zero(error, "reading the clock");
        const auto width = system_clock::now() - before;
        if (width >= narrowest) continue;
        narrowest = width;
        best.now = values.raw_clock.tv_nsec;  // ticks, whatever its name
        best.system_now = before + width / 2;
    }
    return best;
}

}  // namespace

PortClock read_clock(const Context& context, const Capabilities& capabilities) {
    if (capabilities.clock_hertz == 0) {
        throw Error{ENOTSUP, format("{} has no clock", context.name()), "use the system's"};
    }
    const PortClock counter = read_counter(context, capabilities.clock_hertz);
    if (capabilities.rx_clock != prm::TimestampFormat::real_time) return counter;

    // Only the counter can be read directly. The kernel publishes what real time it stands for.
    mlx5dv_clock_info relation{};
    int error = EBUSY;
    for (unsigned i = 0; i < attempts && error == EBUSY; ++i) error = mlx5dv_get_clock_info(context.get(), &relation);
    context.require_zero(error, "reading the real-time clock");
    return {true, std::nano::den, mlx5dv_ts_to_ns(&relation, counter.now), counter.system_now};
}

}  // namespace millrace::mlx5
