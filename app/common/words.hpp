// Figures and lines for people to read.
#pragma once

#include <cstdio>
#include <string>

namespace millrace::app {

/// Three or more digits and a prefix: "14.88 Mpps".
std::string with_prefix(double number, const char* unit);
/// In ns, us, ms or s.
std::string as_duration(double seconds);

/// Writes at once. Throws an Error if that fails.
void print(std::string_view text, FILE* to = stdout);

}  // namespace millrace::app
