#include "linux/session.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <termios.h>

#include <filesystem>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "command.hpp"
#include "installation.hpp"
#include "linux/machine.hpp"

namespace simcard {
namespace {

using millrace::Error;

/// While it lives, keys go to the guest's terminal as they are typed.
class RawTerminal {
public:
    static bool is_possible() { return isatty(STDOUT_FILENO) != 0 && tcgetpgrp(STDIN_FILENO) == getpgrp(); }
    static winsize size() {
        winsize size{};
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
        return size;
    }

    RawTerminal() {
        tcgetattr(STDIN_FILENO, &before_);
        termios raw = before_;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    RawTerminal(const RawTerminal&) = delete;
    RawTerminal& operator=(const RawTerminal&) = delete;
    ~RawTerminal() { tcsetattr(STDIN_FILENO, TCSADRAIN, &before_); }

private:
    termios before_{};
};

bool outputs_are_one_file() {
    struct stat output {
    }, errors{};
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 && output.st_dev == errors.st_dev &&
           output.st_ino == errors.st_ino;
}

class Session {
public:
    Session(const Options& options, const std::string& kernel_folder, const RunFolder& folder,
            FileDescriptor kernel_log)
        : options_{options}, kernel_log_{std::move(kernel_log)}, machine_{kernel_folder, folder} {
        // The first three name what the guest has replaced by its own.
        for (const char* name : {"XDG_RUNTIME_DIR", "RUNTIME_DIRECTORY", board_variable}) unsetenv(name);
        setenv("TMPDIR", "/run/tmp", 1);
        setenv("MODPROBE_OPTIONS", ("-d " + kernel_folder).c_str(), 1);
        setenv(by_hand::Mailbox::variable, "1", 1);
        setenv(library_variable, find_library().c_str(), 1);
        preload(library_in_guest);
    }

    Outcome run(const sigset_t& signals) {
        std::thread listener{[this] { listen(); }}, typist{[this] { carry_input(); }};
        const std::optional<int> interruption = pass_signals(signals);
        machine_.switch_off();
        eventfd_write(ended_.get(), 1);
        listener.join();
        typist.join();
        terminal_.reset();
        count_objects();
        if (interruption) return {killed + *interruption};
        if (!status_) explain_end();
        return {status_.value_or(launcher_failed), lost_output_};
    }

private:
    void send_job() {
        for (const std::string& word : options_.command) machine_.control.send(Topic::argument, word);
        for (char** variable = environ; *variable != nullptr; ++variable)
            machine_.control.send(Topic::variable, *variable);
        machine_.control.send(Topic::folder, folder_);
        machine_.control.send_value(
            Topic::job, Job{settings().port_count, options_.settings.role, settings().deny_net_raw,
                            settings().deny_interface, settings().memlock, now(CLOCK_REALTIME), outputs_are_one_file(),
                            has_terminal_ ? std::optional{RawTerminal::size()} : std::nullopt});
    }

    void write_output(int stream, const std::string& text) {
        if (closed_[stream] || write_all(stream, text)) return;
        if (errno != EPIPE) lose(errno, stream == STDOUT_FILENO ? "standard output" : "standard error");
        closed_[stream] = true;
        machine_.control.send_value(Topic::close_stream, stream);
    }

    void lose(int error, const std::string& file) {
        logger.error("{}", Error::from_errno(error, "writing " + file, "make room, or choose another file").what());
        lost_output_ = true;
    }

    void log(const std::string& text) {
        if (!kernel_log_ || write_all(kernel_log_.get(), text)) return;
        lose(errno, options_.kernel_log);
        kernel_log_ = {};
    }

    static void judge(std::string_view line) {
        if (!line.starts_with("WARNING:") && line.find("BUG") == std::string_view::npos) return;
        if (line.find("DEBUG") != std::string_view::npos) return;
        const std::string text = format("the kernel says: {}", millrace::detail::printable(line));
        if (board().violations.add(text)) logger.error("violation: {}", text);
    }

    // A record of /dev/kmsg is "priority,number,microseconds,flags;text", and then lines of details.
    void take_kernel_message(std::string_view record) {
        const auto fields = millrace::detail::split(record.substr(0, record.find(';')), ',');
        const std::string_view text = record.substr(0, record.find('\n')).substr(record.find(';') + 1);
        const std::uint64_t time = millrace::detail::to_number(fields.at(2)).value_or(0);
        log(format("[{:5}.{:06}] {}\n", time / 1'000'000, time % 1'000'000, text));
        judge(text);
    }

    // The job goes once the agent is there, so that the time of day in it is fresh.
    void listen() {
        std::optional<Message> message = machine_.control.receive();
        if (message) send_job();
        for (; message && !status_; message = status_ ? std::nullopt : machine_.control.receive()) {
            switch (message->topic) {
                case Topic::started:
                    if (has_terminal_) terminal_.emplace();
                    machine_.bridge().is_ready = true;
                    break;
                case Topic::output: write_output(STDOUT_FILENO, message->text); break;
                case Topic::error_output: write_output(STDERR_FILENO, message->text); break;
                case Topic::kernel_message: take_kernel_message(message->text); break;
                case Topic::status: status_ = message->as<int>(); break;
                default: logger.error("{}", message->text); status_ = launcher_failed;
            }
        }
        eventfd_write(ended_.get(), 1);
    }

    void carry_input() {
        std::array<char, 4096> buffer;
        for (pollfd sources[]{{STDIN_FILENO, POLLIN}, {ended_.get(), POLLIN}};;) {
            poll(sources, std::size(sources), -1);
            if (sources[1].revents != 0) return;
            const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
            // A job in the background gets EIO from its terminal.
            if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO) != 0))) {
                poll(&sources[1], 1, 100);
                continue;
            }
            machine_.input.send(Topic::input, {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
            if (size <= 0) return;
        }
    }

    /// Until the command has ended. Returns a signal that came before it had started.
    std::optional<int> pass_signals(const sigset_t& signals) {
        const FileDescriptor arrivals{signalfd(-1, &signals, SFD_CLOEXEC)};
        for (pollfd sources[]{{arrivals.get(), POLLIN}, {ended_.get(), POLLIN}};;) {
            poll(sources, std::size(sources), -1);
            signalfd_siginfo details{};
            if (sources[1].revents != 0 || read(arrivals.get(), &details, sizeof details) < 0) return std::nullopt;
            const auto number = static_cast<int>(details.ssi_signo);
            if (number == SIGWINCH && has_terminal_) machine_.control.send_value(Topic::window, RawTerminal::size());
            if (is_our_own(number)) continue;
            if (!machine_.bridge().is_ready) return number;
            // A terminal signals the whole process group.
            machine_.control.send_value(details.ssi_code == SI_KERNEL ? Topic::signal_to_group : Topic::signal, number);
        }
    }

    void count_objects() {
        for (const Switch& each : machine_.bridge().card.switches) {
            for (const Function& function : each.functions) {
                for (unsigned kind = 0; kind < kind_names.size(); ++kind)
                    board().alive[kind].add(function.count_in_contexts(static_cast<Kind>(kind)));
            }
        }
    }

    void explain_end() {
        const std::string words = machine_.last_words();
        log(words);
        const auto lines = millrace::detail::split(words, '\n');
        for (const std::string_view line : lines) judge(line);
        logger.error("the guest ended before the command did{}", words.empty() ? "" : ", and its last words were:");
        constexpr std::size_t most_lines = 40;
        for (const std::string_view line : std::span{lines}.last(std::min(lines.size(), most_lines)))
            write_all(STDERR_FILENO, format("    {}\n", line));
    }

    const Options& options_;
    const std::string folder_ = std::filesystem::current_path();
    const bool has_terminal_ = RawTerminal::is_possible();
    const FileDescriptor ended_{eventfd(0, EFD_CLOEXEC)};
    FileDescriptor kernel_log_;
    Machine machine_;
    std::optional<RawTerminal> terminal_;
    std::optional<int> status_;
    std::array<bool, 3> closed_{};
    bool lost_output_ = false;
};

}  // namespace

Outcome run_in_guest(const Options& options, const std::string& kernel_folder, const RunFolder& folder, Pump& pump,
                     const sigset_t& signals, FileDescriptor kernel_log) {
    Session session{options, kernel_folder, folder, std::move(kernel_log)};
    pump.start();
    return session.run(signals);
}

}  // namespace simcard
