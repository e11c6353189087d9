// An lcore is a thread of the EAL, with a number and the CPUs that it runs on.
#pragma once

#include <climits>

#pragma GCC visibility push(default)
extern "C" {
// Plain initial-exec variables: reading one is a single load, from C as well.
extern __thread unsigned millrace_lcore_id __attribute__((tls_model("initial-exec")));
extern __thread unsigned millrace_lcore_slot __attribute__((tls_model("initial-exec")));
}

namespace millrace {

/// Lcore ids are below this.
inline constexpr unsigned max_lcores = 1024;
inline constexpr unsigned no_lcore = UINT_MAX;

/// The id of the calling lcore, or `no_lcore` on any other thread.
inline unsigned lcore_id() noexcept { return millrace_lcore_id; }

namespace detail {

/// The calling lcore's place among all lcores in order of id, from 0 to lcore_count() - 1, or `no_lcore`.
inline unsigned lcore_slot() noexcept { return millrace_lcore_slot; }

}  // namespace detail

}  // namespace millrace
#pragma GCC visibility pop
