// Standard output. If it cannot be written, testpmd ends as after a signal, and fails.
#pragma once

#include <cstdio>

#include <millrace/detail/format.hpp>

namespace millrace::testpmd {

/// Writes at once, from any thread.
void write_text(std::string_view text, FILE* to = stdout) noexcept;
/// Throws an Error if any of that was lost.
void check_output();

/// One line. Scripts read the labels and columns, so those are DPDK's.
template <typename Pattern, typename... Arguments>
void print(const Pattern& pattern, const Arguments&... arguments) {
    write_text(format(pattern, arguments...) + '\n');
}

constexpr const char* on_off(bool on) noexcept { return on ? "on" : "off"; }

}  // namespace millrace::testpmd
