#pragma once

#include <algorithm>

#include <millrace/port.hpp>

namespace millrace::app {

/// One of the port's extended counters; 0 if it has none of that name.
inline std::uint64_t counter_of(const Port& port, std::string_view name) {
    const std::vector<NamedCounter> counters = port.xstats();
    const auto found = std::ranges::find(counters, name, &NamedCounter::name);
    return found != counters.end() ? found->value : 0;
}

}  // namespace millrace::app
