// The owner of anything that rdma-core hands out, and of nothing else: see destroy().
#pragma once

#include <cerrno>
#include <memory>

#include <millrace/error.hpp>
#include <millrace/log.hpp>

namespace millrace::mlx5 {

inline constexpr log::Component driver_log{"pmd.net.mlx5", "mlx5_net"};

/// What every call gives once the card is unplugged, or its driver unloaded. The kernel has freed all by then.
constexpr bool means_removed(int error) noexcept { return error == EIO || error == ENODEV || error == ENXIO; }
inline bool means_removed(const std::exception& error) noexcept {
    const auto* const refusal = dynamic_cast<const Error*>(&error);
    return refusal != nullptr && means_removed(refusal->code().value());
}

/// A reading that fails is no reason to fail whatever asked for it. Says whether it succeeded.
bool try_to(const auto& read) noexcept {
    try {
        read();
        return true;
    } catch (const Error& error) {
        if (!means_removed(error)) driver_log.warning("{}", error.what());
        return false;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

/// False if the card may still be using the object. rdma-core reports errno itself, or -1 and sets errno.
/// It leaves an object whole if it cannot destroy it, so a second try is safe. Other libraries free theirs regardless.
template <auto Destroy, typename T>
bool destroy(T* object) noexcept {
    if constexpr (std::is_void_v<decltype(Destroy(object))>) {
        Destroy(object);
    } else if (Destroy(object) != 0) {
        const int result = Destroy(object);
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
