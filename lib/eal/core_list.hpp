// The notations for sets of CPUs, nodes and lcores.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <millrace/detail/options.hpp>
#include <millrace/eal.hpp>

namespace millrace::detail {

/// CPU numbers are below this, the most that Linux can be built for.
inline constexpr unsigned max_cpus = 8192;

/// "0,2-4" as sorted, distinct numbers; nothing if it is malformed or one is not below `end`.
std::optional<std::vector<unsigned>> parse_ranges(std::string_view text, unsigned end);
/// The reverse, for sorted numbers.
std::string format_ranges(std::span<const unsigned> numbers);

/// A hexadecimal mask of any length, as for -c.
std::vector<LcoreConfig> parse_core_mask(const OptionValue& value);
/// A list such as "0,2-4" or a map such as "0@1,(1-3)@(4,6)", as for -l and --lcores.
std::vector<LcoreConfig> parse_core_map(const OptionValue& value);

}  // namespace millrace::detail
