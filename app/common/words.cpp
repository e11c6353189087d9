#include "words.hpp"

#include <millrace/error.hpp>

namespace millrace::app {

std::string with_prefix(double number, const char* unit) {
    const char* prefix = " kMGT";
    for (; number >= 999.995 && prefix[1] != 0; number /= 1000) ++prefix;
    return format("{:.2f} {}{}", number, std::string_view{prefix, *prefix == ' ' ? 0U : 1U}, unit);
}

std::string as_duration(double seconds) {
    if (seconds >= 1) return format("{:.3f} s", seconds);
    if (seconds >= 1e-3) return format("{:.3f} ms", seconds * 1e3);
    return seconds >= 1e-6 ? format("{:.2f} us", seconds * 1e6) : format("{:.0f} ns", seconds * 1e9);
}

void print(std::string_view text, FILE* to) {
    if (std::fwrite(text.data(), 1, text.size(), to) == text.size() && std::fflush(to) == 0) return;
    throw Error::from_errno(errno, to == stdout ? "writing standard output" : "writing standard error");
}

}  // namespace millrace::app
