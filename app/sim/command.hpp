// Starting a program, and the exit statuses that say how it ended.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace simcard {

/// The last three are the same as env's and timeout's.
enum Status : int { violation = 123, launcher_failed = 125, cannot_run = 126, not_found = 127, killed = 128 };

/// Among the signals that the launcher waits for, those that are not for the command.
inline bool is_our_own(int signal) {
    return signal == SIGCHLD || signal == SIGPIPE || signal == SIGXFSZ || signal == SIGWINCH || signal == SIGTTIN;
}

/// `prepare` runs in the new process first. That process is killed if this one ends.
pid_t start_command(std::vector<std::string> words, const std::function<void()>& prepare);
/// As a shell gives it, for a status from wait().
int shell_status(int status);

}  // namespace simcard
