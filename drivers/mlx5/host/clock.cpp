#include "host/clock.hpp"

#include <endian.h>

namespace millrace::mlx5 {

namespace {

constexpr unsigned attempts = 5;
// Where the real-time clock lies behind the counter, in the page that the kernel maps.
constexpr std::size_t seconds_word = 0x40 / 4, nanoseconds_word = seconds_word + 1;

Error not_mapped(const Context& context) {
    return {EOPNOTSUPP, format("{}: the card's clock is not mapped", context.name()),
            "that takes 4 KiB pages, and for real time a recent rdma-core; use the interface's PTP device instead"};
}

std::uint64_t read_counter(const Context& context) {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    const int error = ibv_query_rt_values_ex(context.get(), &values);
    if (error == EOPNOTSUPP) throw not_mapped(context);
    context.require_zero(error, "reading the clock");
    return values.raw_clock.tv_nsec;  // ticks, whatever its name
}

const volatile std::uint32_t* find_clock_page(const Context& context) {
    mlx5dv_context direct{.comp_mask = MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK};
    context.require_zero(mlx5dv_query_device(context.get(), &direct), "querying the device");
    if ((direct.comp_mask & MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK) == 0) throw not_mapped(context);
    return static_cast<const volatile std::uint32_t*>(direct.hca_core_clock);
}

// The kernel's copy of this clock will not do: it follows only what PTP does through this same function.
std::uint64_t read_real_time(const volatile std::uint32_t* page) noexcept {
    const std::uint32_t earlier = page[seconds_word];
    std::uint32_t nanoseconds = page[nanoseconds_word];
    const std::uint32_t seconds = page[seconds_word];
    if (seconds != earlier) nanoseconds = page[nanoseconds_word];
    return std::uint64_t{be32toh(seconds)} * std::nano::den + be32toh(nanoseconds);
}

// The card is read between two readings of the system's clock. The narrowest pair is the one least disturbed.
PortClock compare_with_system(PortClock clock, const auto& read_card) {
    using std::chrono::system_clock;
    auto narrowest = system_clock::duration::max();
    for (unsigned i = 0; i < attempts; ++i) {
        const auto before = system_clock::now();
        const std::uint64_t now = read_card();
        const auto width = system_clock::now() - before;
        if (width >= narrowest) continue;
        narrowest = width;
        clock.now = now;
        clock.system_now = before + width / 2;
    }
    return clock;
}

}  // namespace

PortClock read_clock(const Context& context, const Capabilities& capabilities) {
    if (capabilities.clock_hertz == 0) {
        throw Error{ENOTSUP, format("{} has no clock", context.name()), "use the system's"};
    }
    if (capabilities.rx_clock != prm::TimestampFormat::real_time) {
        return compare_with_system({.real_time = false, .ticks_per_second = capabilities.clock_hertz},
                                   [&] { return read_counter(context); });
    }
    return compare_with_system({.real_time = true, .ticks_per_second = std::nano::den},
                               [page = find_clock_page(context)] { return read_real_time(page); });
}

}  // namespace millrace::mlx5
