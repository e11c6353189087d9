// The way from exceptions to DPDK's error numbers.
#pragma once

#include <rte_errno.h>

#include <algorithm>

#include <millrace/error.hpp>
#include <millrace/log.hpp>

namespace millrace::dpdk {

inline constexpr log::Component dpdk_log{"lib.dpdk", "dpdk"};

/// DPDK's programs may exit while their lcores run, so what those use is never destroyed.
template <typename T>
T& lasting() {
    static T* const instance = new T;
    return *instance;
}

/// Within a handler: logs the exception, sets rte_errno, and returns the negative of that.
int report_failure() noexcept;

/// What `action` returns, or 0 if it returns nothing; a negative errno if it throws.
template <typename Action>
int or_errno(const Action& action) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(action())>) {
            action();
            return 0;
        } else {
            return static_cast<int>(action());
        }
    } catch (...) {
        return report_failure();
    }
}

/// The same, but a failure is -1.
template <typename Action>
int or_minus_one(const Action& action) noexcept {
    return std::max(or_errno(action), -1);
}

template <typename Action>
auto or_null(const Action& action) noexcept {
    decltype(action()) result = nullptr;
    or_errno([&] { result = action(); });
    return result;
}

template <typename T>
T& required(T* pointer, const char* what) {
    if (pointer == nullptr) throw Error{EINVAL, format("{} is a null pointer", what)};
    return *pointer;
}

}  // namespace millrace::dpdk
