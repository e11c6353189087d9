// CUnit with less typing. Each source file is a suite; a test program's arguments select tests by part of a name.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include <millrace/error.hpp>

namespace unit {

bool add(const char* file, const char* name, void (*body)()) noexcept;

/// Records the assertion with CUnit. A failure ends the test by an exception, so that destructors run.
void check(bool passed, const char* what, const char* file, unsigned line);

template <typename A, typename B>
void check_equal(const A& actual, const B& expected, const char* what, const char* file, unsigned line) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
    if (actual == expected) return check(true, what, file, line);
#pragma GCC diagnostic pop
    check(false, millrace::format("{}: got {}, expected {}", what, actual, expected).c_str(), file, line);
}

void check_error(const std::function<void()>& action, std::initializer_list<std::string_view> words, const char* file,
                 unsigned line);

/// Leaves the current test out, by name and with the reason.
[[noreturn]] void skip(const std::string& reason);

/// What `action` writes to standard error.
std::string captured_stderr(const std::function<void()>& action);

}  // namespace unit

#define TEST(name)                                                     \
    static void name();                                                \
    static const bool name##_added = unit::add(__FILE__, #name, name); \
    static void name()

#define CHECK(...) unit::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
/// For numbers, enumerators, pointers and text: a failure shows both values.
#define CHECK_EQ(actual, expected) unit::check_equal(actual, expected, #actual, __FILE__, __LINE__)
/// The expression throws a millrace::Error whose message holds every one of the words.
#define CHECK_ERROR(expression, ...) \
    unit::check_error([&] { static_cast<void>(expression); }, {__VA_ARGS__}, __FILE__, __LINE__)
