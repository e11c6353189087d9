#pragma once

#include <cstddef>

namespace millrace::detail {

inline constexpr std::size_t cache_line = 64;

/// For the body of a spin loop.
inline void cpu_relax() noexcept {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
}

inline bool cpu_has_avx2() noexcept {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") != 0;
#else
    return false;
#endif
}

/// `alignment` is a power of two.
constexpr std::size_t align_up(std::size_t value, std::size_t alignment) noexcept {
    return (value + alignment - 1) & ~(alignment - 1);
}

}  // namespace millrace::detail
