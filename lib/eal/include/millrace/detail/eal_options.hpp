#pragma once

#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// An OptionHint for an application's own table: it points out an EAL option that was put after "--".
std::string hint_at_eal_option(std::string_view name, bool has_near_match);

}  // namespace millrace::detail
#pragma GCC visibility pop
