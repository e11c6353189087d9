#pragma once

#include <cstdio>

#include <millrace/detail/format.hpp>

namespace millrace::testpmd {

/// One line on standard output. Scripts read the labels and columns, so those are DPDK's.
template <typename Pattern, typename... Arguments>
void print(const Pattern& pattern, const Arguments&... arguments) {
    std::puts(format(pattern, arguments...).c_str());
}

constexpr const char* on_off(bool on) noexcept { return on ? "on" : "off"; }

}  // namespace millrace::testpmd
