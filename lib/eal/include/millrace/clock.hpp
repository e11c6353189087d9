// The CPU's own counter: the cheapest clock there is.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace millrace {

/// Rises at a constant rate. The CPU may read it a little before or after neighbouring instructions.
inline std::uint64_t ticks() noexcept {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    std::uint64_t count;
    asm volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}

/// The same on every call. On x86-64 the first call measures it over the time since the program was loaded, and so
/// waits only if that was under 2 ms ago.
std::uint64_t ticks_per_second() noexcept;

}  // namespace millrace
#pragma GCC visibility pop
