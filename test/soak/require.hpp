#pragma once

#include <cstdio>
#include <cstdlib>

#include <millrace/detail/format.hpp>

namespace soak {

using namespace millrace;

/// Said with a failure.
inline std::string circumstances;

/// Ends the run on the spot: unwinding through a port whose state is wrong would only hide the first fault.
[[noreturn]] inline void fail(const std::string& why) {
    std::fprintf(stderr, "soak: %s\n%s\n", why.c_str(), circumstances.c_str());
    std::_Exit(1);
}

template <std::size_t N, typename... Values>
void require(bool holds, const char (&text)[N], const Values&... values) {
    if (!holds) [[unlikely]] {
        fail(format(text, values...));
    }
}

}  // namespace soak
