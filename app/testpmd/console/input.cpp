#include "console/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

namespace millrace::testpmd {

Input::Input() {
    // The next file to be opened would take the place of a closed stream. Writes to this one still fail.
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
    }
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGPIPE, SIGXFSZ}) sigaddset(&signals, number);  // the write fails, and is reported
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction inherited {};
        sigaction(number, nullptr, &inherited);
        if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);  // as under nohup
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    signals_ = detail::FileDescriptor{signalfd(-1, &signals, SFD_CLOEXEC)};
}

bool Input::signalled() {
    pollfd source{signals_.get(), POLLIN, 0};
    return signalled_ = signalled_ || poll(&source, 1, 0) > 0;
}

void Input::every(Clock::duration period, std::function<void()> report) {
    period_ = period;
    report_ = std::move(report);
    next_report_ = Clock::now();
}

void Input::report_if_due() {
    if (Clock::now() < next_report_) return;
    around_report ? around_report(report_) : report_();
    next_report_ = std::max(next_report_ + period_, Clock::now());
}

bool Input::wait(bool for_input, Clock::time_point deadline) {
    using namespace std::chrono_literals;
    do {
        report_if_due();
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::min(deadline, next_report_) - Clock::now());
        pollfd sources[] = {{signals_.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        poll(sources, for_input ? 2 : 1, static_cast<int>(std::clamp(left, 0ms, 3600'000ms).count()));
        if (sources[0].revents != 0) signalled_ = true;
        if (sources[1].revents != 0) return !signalled_;
    } while (!signalled_ && Clock::now() < deadline);
    return false;
}

void Input::sleep_until(Clock::time_point deadline) { wait(false, deadline); }

std::optional<char> Input::read(Clock::time_point deadline) {
    while (consumed_ == buffer_.size()) {
        if (ended_ || !wait(true, deadline)) return std::nullopt;
        char block[4096];
        const ssize_t count = ::read(STDIN_FILENO, block, sizeof block);
        ended_ = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
        buffer_.assign(block, std::max<ssize_t>(count, 0));
        consumed_ = 0;
    }
    return buffer_[consumed_++];
}

bool on_terminal() { return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0; }

}  // namespace millrace::testpmd
