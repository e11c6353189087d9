// {fmt} formatting with the argument types erased, so that no header has to include {fmt}.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace millrace::detail {

struct FormatArgument {
    enum class Kind : std::uint8_t { signed_number, unsigned_number, real, text, pointer };

    template <typename T>
    FormatArgument(const T& value) {
        if constexpr (std::is_convertible_v<const T&, std::string_view>) {
            text = value;
        } else if constexpr (std::is_same_v<T, char>) {
            text = {&value, 1};
        } else if constexpr (std::is_pointer_v<T>) {
            kind = Kind::pointer;
            number = reinterpret_cast<std::uintptr_t>(value);
        } else if constexpr (std::is_floating_point_v<T>) {
            kind = Kind::real;
            real = value;
        } else {
            kind = std::is_signed_v<T> ? Kind::signed_number : Kind::unsigned_number;
            number = static_cast<std::uint64_t>(value);
        }
    }

    Kind kind = Kind::text;
    std::uint64_t number = 0;
    double real = 0;
    std::string_view text;
};

std::string format_erased(const char* pattern, std::initializer_list<FormatArgument> arguments);

}  // namespace millrace::detail

namespace millrace {

/// Formats text, numbers, enumerators (as numbers) and pointers in the syntax of std::format.
/// The pattern is a literal: users' text goes in the arguments.
// A std::string among them brings std::format in too. Taking them as that does leaves the pattern to decide, for us.
template <std::size_t N, typename... Arguments>
[[gnu::visibility("hidden")]] std::string format(const char (&pattern)[N], Arguments&&... arguments) {
    return detail::format_erased(pattern, {detail::FormatArgument{arguments}...});
}

}  // namespace millrace
#pragma GCC visibility pop
