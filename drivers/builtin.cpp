// Naming each driver here, rather than having it register itself, keeps it from vanishing in a static link.
#include <millrace/millrace.hpp>

#include "mlx5/driver.hpp"

namespace millrace {

std::span<const Driver* const> builtin_drivers() noexcept {
    static constexpr const Driver* drivers[] = {&mlx5::driver};
    return drivers;
}

}  // namespace millrace
