// millrace-sim-agent: process 1 of the guest. It runs the command, and carries its streams, signals and status.
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <utmp.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include <millrace/error.hpp>

#include "command.hpp"
#include "linux/guest_system.hpp"

namespace simcard::guest {
namespace {

using millrace::Error;
using millrace::detail::FileDescriptor;

// The ports are found by number, since their devices' names depend on the order of QEMU's devices.
FileDescriptor open_port(unsigned number) {
    for (;; usleep(10'000)) {
        for (const auto& entry : std::filesystem::directory_iterator{"/dev"}) {
            const std::string path = entry.path();
            if (path.starts_with("/dev/vport") && path.ends_with(millrace::format("p{}", number)))
                return FileDescriptor{open(path.c_str(), O_RDWR | O_CLOEXEC)};
        }
    }
}

class KernelLog {
public:
    explicit KernelLog(Link& link) : link_{link} {
        std::thread{[this] { follow(); }}.detach();
    }

    void catch_up() {
        const std::lock_guard lock{mutex_};
        std::array<char, 8192> record;
        // EPIPE says that some were overwritten.
        for (ssize_t size; (size = read(file_.get(), record.data(), record.size())) > 0 || errno == EPIPE;) {
            if (size > 0) link_.send(Topic::kernel_message, {record.data(), static_cast<std::size_t>(size)});
        }
    }

private:
    void follow() {
        for (pollfd more{file_.get(), POLLIN};; poll(&more, 1, -1)) catch_up();
    }

    Link& link_;
    std::mutex mutex_;
    const FileDescriptor file_{open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
};

/// One of the command's outputs, carried until it ends or the launcher's own has been closed.
class Output {
public:
    Output(Link& link, Topic topic, FileDescriptor source)
        : thread_{[this, &link, topic, source = std::move(source)] {
              std::array<char, 16384> buffer;
              for (pollfd sources[]{{source.get(), POLLIN}, {closing_.get(), POLLIN}};;) {
                  poll(sources, std::size(sources), -1);
                  const ssize_t size = sources[1].revents == 0 ? read(source.get(), buffer.data(), buffer.size()) : 0;
                  if (size <= 0) return;
                  link.send(topic, {buffer.data(), static_cast<std::size_t>(size)});
              }
          }} {}
    void close() const { eventfd_write(closing_.get(), 1); }
    void finish() { thread_.join(); }

private:
    const FileDescriptor closing_{eventfd(0, EFD_CLOEXEC)};
    std::thread thread_;
};

/// The two ends of each of the command's standard streams.
struct Streams {
    explicit Streams(const Job& job) {
        int ends[2];
        if (job.terminal) {
            if (openpty(&ends[0], &ends[1], nullptr, nullptr, &*job.terminal) != 0)
                throw Error::from_errno(errno, "making a terminal");
            const FileDescriptor master{ends[0]}, slave{ends[1]};
            for (int stream = 0; stream < 2; ++stream) join(stream, master.get(), slave.get());
        }
        for (int stream = job.terminal ? 2 : 0; stream < (job.merged_output ? 2 : 3); ++stream) {
            if (pipe(ends) != 0) throw Error::from_errno(errno, "making a pipe");
            const FileDescriptor reading{ends[0]}, writing{ends[1]};
            stream == 0 ? join(0, ends[1], ends[0]) : join(stream, ends[0], ends[1]);
        }
    }
    void join(int stream, int our_end, int its_end) {
        ours[stream] = FileDescriptor{fcntl(our_end, F_DUPFD_CLOEXEC, 3)};
        its[stream] = FileDescriptor{fcntl(its_end, F_DUPFD_CLOEXEC, 3)};
    }

    std::array<FileDescriptor, 3> ours, its;
};

void carry_input(FileDescriptor to) {
    Link link{open_port(input_port)};
    for (auto message = link.receive(); message && !message->text.empty(); message = link.receive()) {
        if (!write_all(to.get(), message->text)) return;
    }
}

void obey(Link& link, const Job& job, pid_t command, int terminal, std::span<std::optional<Output>> outputs) {
    while (const auto message = link.receive()) {
        const auto size = message->as<winsize>();
        switch (message->topic) {
            case Topic::signal: kill(command, message->as<int>()); break;
            case Topic::signal_to_group: kill(-command, message->as<int>()); break;
            case Topic::window: ioctl(terminal, TIOCSWINSZ, &size); break;
            case Topic::close_stream: outputs[message->as<int>()]->close(); break;
            default: std::thread{unplug_card, job}.detach();
        }
    }
}

int run(Link& link, const Job& job, const std::vector<std::string>& words) {
    Streams streams{job};
    const pid_t command = start_command(words, [&] {
        signal(SIGPIPE, SIG_DFL);
        setsid();
        if (job.terminal) ioctl(streams.its[0].get(), TIOCSCTTY, 0);
        for (int stream = 0; stream < 3; ++stream) dup2(streams.its[streams.its[stream] ? stream : 1].get(), stream);
        apply_denials(job);
    });
    streams.its = {};
    link.send(Topic::started);
    static std::array<std::optional<Output>, 3> outputs;
    const int terminal = job.terminal ? dup(streams.ours[0].get()) : -1;
    outputs[1].emplace(link, Topic::output, std::move(streams.ours[1]));
    if (streams.ours[2]) outputs[2].emplace(link, Topic::error_output, std::move(streams.ours[2]));
    std::thread{carry_input, std::move(streams.ours[0])}.detach();
    std::thread{obey, std::ref(link), job, command, terminal, std::span<std::optional<Output>>{outputs}}.detach();

    int status = 0;
    while (wait(&status) != command) continue;
    // What the kernel says as it cleans up after the rest belongs to this run too.
    kill(-1, SIGKILL);
    while (wait(nullptr) > 0) continue;
    for (auto& output : outputs) {
        if (output) output->finish();
    }
    sync();
    return shell_status(status);
}

[[noreturn]] void serve() {
    signal(SIGPIPE, SIG_IGN);
    mount_devices();
    Link link{open_port(control_port)};
    KernelLog kernel_log{link};
    try {
        std::vector<std::string> words;
        std::string folder;
        clearenv();
        Message message = link.receive().value();
        for (; message.topic != Topic::job; message = link.receive().value()) {
            if (message.topic == Topic::argument) words.push_back(message.text);
            if (message.topic == Topic::variable) putenv(strdup(message.text.c_str()));
            if (message.topic == Topic::folder) folder = message.text;
        }
        const auto job = message.as<Job>();
        const timespec time{job.time_of_day / second, job.time_of_day % second};
        clock_settime(CLOCK_REALTIME, &time);
        mount_filesystems(folder);
        set_up_ports(job);
        std::thread{keep_names, job}.detach();
        const int status = run(link, job, words);
        kernel_log.catch_up();
        link.send_value(Topic::status, status);
    } catch (const std::exception& error) {
        kernel_log.catch_up();
        link.send(Topic::failure, error.what());
    }
    while (true) pause();
}

}  // namespace
}  // namespace simcard::guest

int main() try {
    // It mounts over /dev and ends every process, so it must be nowhere but in the guest.
    if (getpid() == 1 && std::getenv("millrace_agent") != nullptr) simcard::guest::serve();
    throw millrace::Error{EINVAL, "this is the first process of a guest", "run: millrace-sim --linux -- COMMAND"};
} catch (const std::exception& error) {
    simcard::logger.error("{}", error.what());
    return simcard::launcher_failed;
}
