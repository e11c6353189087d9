// Command files, as any editor saves them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::testpmd {

/// Of a file, with its continuations, or of standard input.
inline constexpr std::size_t longest_line = 1 << 20;

struct ScriptLine {
    unsigned number;
    std::string text;
};

/// Takes UTF-8 or UTF-16, with any line ending. A line that ends in a backslash goes on in the next.
std::vector<ScriptLine> split_script(std::string_view bytes, std::string_view path = {});

std::vector<ScriptLine> read_script(const std::string& path);

}  // namespace millrace::testpmd
