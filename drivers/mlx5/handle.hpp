// The owner of anything that rdma-core hands out.
#pragma once

#include <cerrno>
#include <memory>

#include <millrace/error.hpp>
#include <millrace/log.hpp>

namespace millrace::mlx5 {

inline constexpr log::Component driver_log{"pmd.net.mlx5", "mlx5_net"};

/// What every call gives once the card is unplugged, or its driver unloaded. The kernel has freed all by then.
constexpr bool means_removed(int error) noexcept { return error == EIO || error == ENODEV || error == ENXIO; }

/// False if the card may still be using the object. rdma-core reports errno itself, or -1 and sets errno.
template <auto Destroy, typename T>
bool destroy(T* object) noexcept {
    if constexpr (std::is_void_v<decltype(Destroy(object))>) {
        Destroy(object);
    } else if (Destroy(object) != 0) {
        const int result = Destroy(object);  // a failure leaves the object whole, so a second try is safe
        const int error = result < 0 ? errno : result;
        if (result == 0 || means_removed(error)) return true;
        driver_log.write(log::Level::error, "the card refused to destroy an object; it stays until the port closes");
        return false;
    }
    return true;
}

template <auto Destroy>
struct Destroyer {
    void operator()(auto* object) const noexcept { destroy<Destroy>(object); }
};

template <typename T, auto Destroy>
using Handle = std::unique_ptr<T, Destroyer<Destroy>>;

}  // namespace millrace::mlx5
