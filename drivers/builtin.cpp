// Naming each driver here, rather than having it register itself, keeps it from vanishing in a static link.
#include <millrace/detail/telemetry_service.hpp>
#include <millrace/millrace.hpp>

#include "mlx5/driver.hpp"

namespace millrace {

std::span<const Driver* const> builtin_drivers() noexcept {
    // Every application comes by here, and then makes its Devices, which cannot name a library above their own.
    detail::offer_service(detail::start_telemetry);
    static constexpr const Driver* drivers[] = {&mlx5::driver};
    return drivers;
}

}  // namespace millrace
