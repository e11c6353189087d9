// One line per message on standard error, filtered by a level per component.
#pragma once

#include <string_view>

#include <millrace/detail/format.hpp>

#pragma GCC visibility push(default)
namespace millrace::log {

/// Numbered as in DPDK, so that --log-level=N means the same.
enum class Level { emergency = 1, alert, critical, error, warning, notice, info, debug };

/// Shows messages up to `level` from the components that match the glob `pattern`. The last matching call wins;
/// without one, the level is `notice`.
void set_level(Level level, std::string_view pattern = "*");

/// Hands each message to `sink` in place of standard error. Call it before any is written.
using Sink = void (*)(Level level, const char* label, const char* text);
void redirect(Sink sink) noexcept;

/// A named source of messages, such as "lib.eal" or "pmd.net.mlx5". Its lines start with "<label>: ".
struct Component {
    const char* name;
    const char* label;

    bool shows(Level level) const;
    /// Control characters are escaped, so that a user's text can neither forge a line nor drive the terminal.
    void write(Level level, std::string_view message) const noexcept;

    template <std::size_t N, typename... Arguments>
    void error(const char (&pattern)[N], const Arguments&... arguments) const noexcept {
        write(Level::error, pattern, {detail::FormatArgument{arguments}...});
    }
    template <std::size_t N, typename... Arguments>
    void warning(const char (&pattern)[N], const Arguments&... arguments) const noexcept {
        write(Level::warning, pattern, {detail::FormatArgument{arguments}...});
    }
    template <std::size_t N, typename... Arguments>
    void notice(const char (&pattern)[N], const Arguments&... arguments) const noexcept {
        write(Level::notice, pattern, {detail::FormatArgument{arguments}...});
    }
    template <std::size_t N, typename... Arguments>
    void info(const char (&pattern)[N], const Arguments&... arguments) const noexcept {
        write(Level::info, pattern, {detail::FormatArgument{arguments}...});
    }
    template <std::size_t N, typename... Arguments>
    void debug(const char (&pattern)[N], const Arguments&... arguments) const noexcept {
        write(Level::debug, pattern, {detail::FormatArgument{arguments}...});
    }

private:
    void write(Level level, const char* pattern,
               std::initializer_list<detail::FormatArgument> arguments) const noexcept;
};

/// The application's own component. Its lines start with the program's name.
inline constexpr Component user{"user", nullptr};

template <std::size_t N, typename... Arguments>
void error(const char (&pattern)[N], const Arguments&... arguments) noexcept {
    user.error(pattern, arguments...);
}

}  // namespace millrace::log
#pragma GCC visibility pop
