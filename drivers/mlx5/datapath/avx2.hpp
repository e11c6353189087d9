#pragma once

#include <immintrin.h>

// Marking each function, rather than the file, keeps AVX2 out of inline code that is shared with other callers.
#define MILLRACE_AVX2 [[gnu::target("avx2"), gnu::always_inline]] inline

namespace millrace::mlx5::avx2 {

/// In a shuffle.
inline constexpr char zero = -1;

}  // namespace millrace::mlx5::avx2
