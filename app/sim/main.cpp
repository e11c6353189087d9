// millrace-sim: builds the card's surroundings, and runs a command with the card's library preloaded.
#include <dlfcn.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include <millrace/error.hpp>

#include "pump.hpp"
#include "report.hpp"

namespace simcard {
namespace {

using millrace::Error;
using millrace::format;

/// The last three are the same as env's and timeout's.
enum Status : int { violation = 123, launcher_failed = 125, cannot_run = 126, not_found = 127, killed = 128 };

void refuse_overwriting(const Options& options) {
    std::vector<std::string> inputs, outputs{options.trace, options.report};
    for (const WireChoice& wire : options.wires) {
        inputs.push_back(wire.in);
        outputs.push_back(wire.out);
    }
    for (const std::string& output : outputs) {
        for (const std::string& other : inputs) {
            if (output.empty() || other.empty() || !same_file(output, other)) continue;
            throw Error{EINVAL, format("{} is named twice, and would be overwritten", output),
                        "give each output its own file"};
        }
        inputs.push_back(output);
    }
}

FileDescriptor create_output(const std::string& path) {
    if (path.empty()) return {};
    FileDescriptor file{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    if (!file) throw Error::from_errno(errno, format("creating {}", path));
    return file;
}

std::vector<Attachment> connect_wires(const Options& options) {
    std::vector<Attachment> attachments;
    Port* open_end = nullptr;
    for (unsigned index = 0; index < options.wires.size(); ++index) {
        Port& port = board().ports[index];
        port.index = port.peer = index;
        port.interface.mac = {2, 0, 0, 0, 0, static_cast<std::uint8_t>(index + 1)};
        attachments.push_back({port, connect(port, options.wires[index])});
        if (port.wire != WireKind::pair) continue;
        if (open_end != nullptr) std::swap(port.peer, open_end->peer);
        open_end = open_end == nullptr ? &port : nullptr;
    }
    return attachments;
}

void add_kernel_interfaces(std::vector<Attachment>& attachments) try {
    enter_private_network();
    if (settings().deny_interface) return;
    for (Attachment& each : attachments) {
        const std::string name = interface_name(each.port.index);
        each.kernel = tap_wire(open_tap(name, each.port.interface.mtu, each.port.interface.mac));
        each.port.interface_index = static_cast<int>(if_nametoindex(name.c_str()));
    }
} catch (const Error& error) {
    if (!settings().deny_interface) logger.warning("the ports have no kernel interfaces here ({})", error.cause());
}

std::string find_library(const RunFolder& folder) {
    std::array<char, PATH_MAX> buffer{};
    if (readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0)
        throw Error::from_errno(errno, "reading /proc/self/exe");
    const std::string self = buffer.data(), here = self.substr(0, self.rfind('/') + 1), name = "/libmillrace-sim.so.0";
    const std::string installed =
        std::string{LIBDIR_FROM_BINDIR}.starts_with('/') ? LIBDIR_FROM_BINDIR : here + LIBDIR_FROM_BINDIR;
    for (const std::string& place : {here + "../../lib/simcard", installed}) {
        if (realpath((place + name).c_str(), buffer.data()) == nullptr) continue;
        // LD_PRELOAD has no way to quote these.
        if (std::strpbrk(buffer.data(), " :") == nullptr) return buffer.data();
        std::string alias = folder.path() + name;
        if (alias.find_first_of(" :") == std::string::npos && symlink(buffer.data(), alias.c_str()) == 0) return alias;
        throw Error{EINVAL, format("{} cannot be preloaded", buffer.data()),
                    "set TMPDIR to a folder without a space or colon"};
    }
    throw Error{ENOENT, format("{}{} is missing", installed, name), "install Millrace again"};
}

void prepend(const char* variable, const std::string& value) {
    const char* before = std::getenv(variable);
    setenv(variable, (before != nullptr && *before != '\0' ? value + ":" + before : value).c_str(), 1);
}

void prepare_environment(const RunFolder& folder, const std::string& board_path) {
    setenv(board_variable, board_path.c_str(), 1);
    setenv("SYSFS_PATH", folder.sysfs().c_str(), 1);
    setenv("SYSFS_PCI_DEVICES", (folder.sysfs() + "/bus/pci/devices").c_str(), 1);
    prepend("LD_PRELOAD", find_library(folder));
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    // If the card itself was built with AddressSanitizer, the runtime has to come first in every program.
    Dl_info runtime{};
    if (dladdr(dlsym(RTLD_DEFAULT, "__asan_init"), &runtime) != 0 && std::strstr(runtime.dli_fname, ".so") != nullptr) {
        prepend("LD_PRELOAD", runtime.dli_fname);
    }
}

pid_t start_command(std::vector<std::string> command, const sigset_t& original_mask) {
    const pid_t child = fork();
    if (child < 0) throw Error::from_errno(errno, "starting the command");
    if (child != 0) return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    execvp(words[0], words.data());
    const int error = errno;
    logger.error("cannot run {}: {}", command[0], std::strerror(error));
    _exit(error == ENOENT ? not_found : cannot_run);
}

int wait_passing_signals(pid_t child, const sigset_t& signals) {
    while (true) {
        int status = 0;
        if (waitpid(child, &status, WNOHANG) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : killed + WTERMSIG(status);
        siginfo_t details{};
        const int number = sigwaitinfo(&signals, &details);
        // A terminal signals the whole process group, so the command has had those already.
        if (number > 0 && number != SIGCHLD && number != SIGPIPE && details.si_code != SI_KERNEL) kill(child, number);
    }
}

int launch(const Options& options) {
    sigset_t signals, original_mask;
    sigemptyset(&signals);
    for (const int number : {SIGCHLD, SIGPIPE, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM})
        sigaddset(&signals, number);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);
    signal(SIGCHLD, SIG_DFL);

    refuse_overwriting(options);
    const RunFolder folder;
    const std::string board_path = folder.path() + "/board";
    Board::create(board_path);
    Settings& shared = board().settings;
    shared = options.settings;
    sched_getaffinity(0, sizeof shared.cpus, &shared.cpus);
    for (const std::string& fault : options.faults) board().faults.add(fault, shared.port_count);
    std::vector<Attachment> attachments = connect_wires(options);
    const FileDescriptor report = create_output(options.report);
    if (create_output(options.trace))
        absolute_path(options.trace).copy(shared.trace_path.data(), shared.trace_path.size() - 1);

    add_kernel_interfaces(attachments);
    for (const Port& port : board().used_ports()) folder.add_port(port);
    prepare_environment(folder, board_path);
    Pump pump{std::move(attachments), folder};
    const pid_t child = start_command(options.command, original_mask);
    pump.start();
    const int status = wait_passing_signals(child, signals);
    const bool wires_held = pump.finish();

    if (const std::string text = report ? make_report(status) : "";
        report && write(report.get(), text.data(), text.size()) != std::ssize(text)) {
        throw Error::from_errno(errno, format("writing {}", options.report));
    }
    const std::uint64_t violations = board().violations.count();
    if (violations != 0)
        logger.error("the card saw {} violation{} of its contract", violations, violations == 1 ? "" : "s");
    return status != 0 ? status : violations != 0 ? violation : wires_held ? 0 : launcher_failed;
}

}  // namespace
}  // namespace simcard

int main(int argc, char** argv) try {
    const simcard::Options options = simcard::read_options(std::vector<std::string>{argv + 1, argv + argc});
    if (!options.help) return simcard::launch(options);
    std::fputs(simcard::usage().c_str(), stdout);
    return 0;
} catch (const std::exception& error) {
    simcard::logger.error("{}", error.what());
    return simcard::launcher_failed;
}
