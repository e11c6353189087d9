// Runs commands, from the prompt or a file.
#pragma once

#include "console/grammar.hpp"
#include "console/script.hpp"

namespace millrace::testpmd {

/// Until `quit`, the end of input or a signal. A mistake gets a hint and the prompt again; unless a person is typing,
/// it also fails the run.
void run_prompt(Testpmd& testpmd);

/// Stops at the first bad line, with an Error that gives the file and the line.
void run_script(Testpmd& testpmd, const std::string& path, const std::vector<ScriptLine>& lines, bool echo = false);

}  // namespace millrace::testpmd
