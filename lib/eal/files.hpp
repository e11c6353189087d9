// Reading sysfs and procfs, where a missing file is an ordinary answer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <millrace/detail/text.hpp>

namespace millrace::detail {

inline std::optional<std::uint64_t> read_number(const std::string& path) {
    return to_number(read_line(path).value_or(""));
}

}  // namespace millrace::detail
