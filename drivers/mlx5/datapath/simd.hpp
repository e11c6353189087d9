// Marks the functions of the vector paths. Marking each, rather than its file, keeps AVX2 out of inline code that is
// shared with other callers.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#define MILLRACE_VECTOR_TARGET target("avx2")
#define MILLRACE_VECTOR_MODE "Vector AVX2"
#else
#include <arm_neon.h>
#define MILLRACE_VECTOR_TARGET
#define MILLRACE_VECTOR_MODE "Vector NEON"
#endif

#include <millrace/detail/cpu.hpp>

#define MILLRACE_VECTOR __attribute__((MILLRACE_VECTOR_TARGET))
#define MILLRACE_VECTOR_INLINE __attribute__((always_inline, MILLRACE_VECTOR_TARGET)) inline

namespace millrace::mlx5::simd {

/// Every arm64 CPU has NEON.
inline bool available() noexcept {
#if defined(__x86_64__)
    return detail::cpu_has_avx2();
#else
    return true;
#endif
}

}  // namespace millrace::mlx5::simd
