#include "command.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <millrace/error.hpp>

#include "board/board.hpp"

namespace simcard {

pid_t start_command(std::vector<std::string> words, const std::function<void()>& prepare) {
    const pid_t child = fork();
    if (child < 0) throw millrace::Error::from_errno(errno, "starting " + words[0]);
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        prepare();
    } catch (const std::exception& error) {
        logger.error("{}", error.what());
        _exit(launcher_failed);
    }
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    execvp(pointers[0], pointers.data());
    const int error = errno;
    logger.error("cannot run {}: {}", words[0], std::strerror(error));
    _exit(error == ENOENT ? not_found : cannot_run);
}

int shell_status(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : killed + WTERMSIG(status); }

}  // namespace simcard
