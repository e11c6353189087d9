#include "output.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include <millrace/error.hpp>

namespace millrace::testpmd {

namespace {
std::atomic<int> first_failure{0};
}

void write_text(std::string_view text, FILE* to) noexcept {
    if (std::fwrite(text.data(), 1, text.size(), to) == text.size() && std::fflush(to) == 0) return;
    if (int none = 0; first_failure.compare_exchange_strong(none, errno)) kill(getpid(), SIGTERM);
}

void check_output() {
    const int code = first_failure;
    if (code == 0) return;
    throw Error::from_errno(code, "writing to standard output",
                            code == EPIPE ? "have its reader read to the end" : "make room, or send it elsewhere");
}

}  // namespace millrace::testpmd
