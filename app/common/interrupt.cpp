#include "interrupt.hpp"

#include <atomic>
#include <csignal>
#include <ctime>

namespace millrace::app {

namespace {

std::atomic<std::time_t> interrupted_at{0};

// One Ctrl-C can arrive twice.
void interrupt(int number) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    if (interrupted_at == 0) interrupted_at = now.tv_sec;
    if (now.tv_sec < interrupted_at + 3) return;
    std::signal(number, SIG_DFL);
    std::raise(number);
}

}  // namespace

void catch_signals() {
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    if (std::signal(SIGHUP, interrupt) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // as under nohup
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
}

bool interrupted() noexcept { return interrupted_at.load(std::memory_order_relaxed) != 0; }

}  // namespace millrace::app
