#pragma once

namespace millrace::app {

/// From now on Ctrl-C, SIGTERM and a hang-up only make interrupted() true, so that the program can give its summary.
/// Another of them, three seconds later, ends it at once. A broken pipe or a full file is an error of the write.
void catch_signals();
bool interrupted() noexcept;

}  // namespace millrace::app
