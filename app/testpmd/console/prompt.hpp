// The testpmd> prompt: an editor with history and completion on a terminal, plain lines anywhere else.
#pragma once

#include <memory>

#include "console/grammar.hpp"
#include "console/input.hpp"

namespace millrace::testpmd {

inline constexpr const char* prompt_text = "testpmd> ";

class Prompt {
public:
    Prompt(Input& input, const Commands& commands);
    ~Prompt();

    /// Nothing at the end of input, or after a signal.
    std::optional<std::string> read_line();

private:
    class Editor;
    std::optional<std::string> read_plain_line();

    Input& input_;
    std::unique_ptr<Editor> editor_;
};

}  // namespace millrace::testpmd
