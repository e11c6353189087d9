// millrace-sim: builds the card's surroundings, and runs a command on it, under the simulated kernel or under Linux.
#include <fcntl.h>
#include <net/if.h>
#include <sys/wait.h>

#include <csignal>

#include <millrace/error.hpp>

#include "command.hpp"
#include "installation.hpp"
#include "linux/machine.hpp"
#include "linux/session.hpp"
#include "report.hpp"

namespace simcard {
namespace {

using millrace::Error;
using millrace::format;

void refuse_overwriting(const Options& options) {
    std::vector<std::string> inputs, outputs{options.trace, options.report, options.kernel_log};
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

Error write_failure(int number, const std::string& name) {
    return Error::from_errno(number, format("writing {}", name), "make room, or choose another file");
}

void write_whole(FileDescriptor file, std::string_view text, const std::string& name) {
    if (!write_all(file.get(), text) || close(file.release()) != 0) throw write_failure(errno, name);
}

std::vector<Attachment> connect_wires(const Options& options) {
    std::vector<Attachment> attachments;
    Port* open_end = nullptr;
    for (unsigned index = 0; index < options.wires.size(); ++index) {
        Port& port = board().ports[index];
        port.index = port.peer = index;
        port.factory_address = port.interface.mac = {2, 0, 0, 0, 0, static_cast<std::uint8_t>(index + 1)};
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

int wait_passing_signals(pid_t child, const sigset_t& signals) {
    while (true) {
        int status = 0;
        if (waitpid(child, &status, WNOHANG) == child) return shell_status(status);
        siginfo_t details{};
        const int number = sigwaitinfo(&signals, &details);
        // A terminal signals the whole process group, so the command has had those already.
        if (number > 0 && !is_our_own(number) && details.si_code != SI_KERNEL) kill(child, number);
    }
}

Outcome run_preloaded(const Options& options, const RunFolder& folder, Pump& pump, const sigset_t& signals,
                      const sigset_t& original_mask) {
    for (const Port& port : board().used_ports()) folder.add_port(port);
    setenv(board_variable, folder.board().c_str(), 1);
    setenv("SYSFS_PATH", folder.sysfs().c_str(), 1);
    setenv("SYSFS_PCI_DEVICES", (folder.sysfs() + "/bus/pci/devices").c_str(), 1);
    unsetenv(by_hand::Mailbox::variable);
    preload(preloadable(find_library(), folder));
    const pid_t child = start_command(options.command, [&] { sigprocmask(SIG_SETMASK, &original_mask, nullptr); });
    pump.start();
    return {wait_passing_signals(child, signals)};
}

// Each port is a physical function there, whose virtual one the guest makes, and this process takes all its frames.
void hand_ports_to_guest() {
    board().settings.role = Role::physical;
    for (Port& port : board().used_ports()) port.receiver = getpid();
}

int launch(const Options& options) {
    signal(SIGCHLD, SIG_DFL);
    refuse_overwriting(options);
    const auto kernel = options.linux_kernel ? prepare_kernel(*options.linux_kernel) : std::nullopt;
    if (options.linux_kernel && !kernel) return launcher_failed;

    sigset_t signals, original_mask;
    sigemptyset(&signals);
    for (const int number :
         {SIGCHLD, SIGPIPE, SIGXFSZ, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTTIN})
        sigaddset(&signals, number);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);

    const RunFolder folder;
    Board::create(folder.board());
    Settings& shared = board().settings;
    shared = options.settings;
    sched_getaffinity(0, sizeof shared.cpus, &shared.cpus);
    board().faults.knows_whose_commands = !options.linux_kernel || !shared.deny_devx;
    for (const std::string& fault : options.faults) board().faults.add(fault, shared.port_count);
    std::vector<Attachment> attachments = connect_wires(options);
    FileDescriptor report = create_output(options.report);
    if (create_output(options.trace))
        absolute_path(options.trace).copy(shared.trace_path.data(), shared.trace_path.size() - 1);

    kernel ? hand_ports_to_guest() : add_kernel_interfaces(attachments);
    Pump pump{std::move(attachments), kernel ? nullptr : &folder};
    const auto [status, lost_output] =
        kernel ? run_in_guest(options, *kernel, folder, pump, signals, create_output(options.kernel_log))
               : run_preloaded(options, folder, pump, signals, original_mask);
    const bool wires_held = pump.finish();

    const int trace_error = board().trace_error;
    if (trace_error != 0) logger.error("{}", write_failure(trace_error, options.trace).what());
    if (report) write_whole(std::move(report), make_report(status), options.report);
    const std::uint64_t violations = board().violations.count();
    if (violations != 0)
        logger.error("the card saw {} violation{} of its contract", violations, violations == 1 ? "" : "s");
    if (status != 0 && !lost_output) return status;
    return violations != 0 ? violation : wires_held && trace_error == 0 && !lost_output ? 0 : launcher_failed;
}

}  // namespace
}  // namespace simcard

int main(int argc, char** argv) try {
    const simcard::Options options = simcard::read_options(std::vector<std::string>{argv + 1, argv + argc});
    if (!options.help) return simcard::launch(options);
    simcard::write_whole(millrace::detail::FileDescriptor{STDOUT_FILENO}, simcard::usage(), "standard output");
    return 0;
} catch (const std::exception& error) {
    simcard::logger.error("{}", error.what());
    return simcard::launcher_failed;
}
