// Command files, as any editor saves them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::testpmd {

struct ScriptLine {
    unsigned number;
    std::string text;
};

/// Takes UTF-8 or UTF-16, with any line ending. A line that ends in a backslash goes on in the next.
std::vector<ScriptLine> split_script(std::string_view bytes);

std::vector<ScriptLine> read_script(const std::string& path);

}  // namespace millrace::testpmd
