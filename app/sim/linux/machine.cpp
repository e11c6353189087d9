#include "linux/machine.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>

#include <millrace/error.hpp>

#include "command.hpp"
#include "engine/clock.hpp"
#include "installation.hpp"
#include "pci/proxy.hpp"

namespace simcard {
namespace {

using millrace::Error;
using millrace::detail::FileDescriptor;

// Only what the guest touches takes memory of the host's.
constexpr std::size_t guest_bytes = std::size_t{4} << 30;
constexpr int huge_pages = 512, fewest_cpus = 2, most_cpus = 8;

// A busy host must not look like a fault of the guest's, so its watchdogs are off.
constexpr const char* kernel_options =
    "console=ttyS0 loglevel=1 panic=-1 oops=panic nowatchdog rcupdate.rcu_cpu_stall_suppress=1 mitigations=off "
    "init_on_alloc=0 iomem=relaxed log_buf_len=1M";

std::string in_octal_escapes(std::string_view text) {
    std::string escaped;
    for (const char letter : text) escaped += format("\\0{:03o}", static_cast<std::uint8_t>(letter));
    return escaped;
}

void unblock_signals() {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

std::optional<std::string> prepare_kernel(const std::string& which) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw Error::from_errno(errno, "making a pipe");
    const FileDescriptor reading{ends[0]};
    const pid_t helper = start_command({find_helper("prepare-linux"), which}, [&] {
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
    });
    close(ends[1]);
    int status = 0;
    waitpid(helper, &status, 0);
    std::string folder(PATH_MAX, '\0');
    const ssize_t length = read(reading.get(), folder.data(), folder.size());
    if (status != 0 || length <= 0) return std::nullopt;
    return folder.substr(0, length - 1);
}

Machine::Socket::Socket() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        throw Error::from_errno(errno, "making a socket");
    ours = FileDescriptor{ends[0]};
    theirs = FileDescriptor{ends[1]};
}

Machine::SharedMemory::SharedMemory(std::size_t size) : file{memfd_create("millrace-sim", MFD_CLOEXEC)} {
    const bool sized = file && ftruncate(file.get(), static_cast<off_t>(size)) == 0;
    void* const memory = sized ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0) : MAP_FAILED;
    if (memory == MAP_FAILED) throw Error::from_errno(errno, "making the guest's memory", "raise ulimit -v and -f");
    bytes = {static_cast<std::uint8_t*>(memory), size};
}

Machine::SharedMemory::~SharedMemory() { munmap(bytes.data(), bytes.size()); }

std::string Machine::SharedMemory::option(const char* id) const {
    return format("memory-backend-file,id={},size={},mem-path=/proc/self/fd/{},share=on", id, bytes.size(), file.get());
}

std::vector<std::string> Machine::command_line(const std::string& kernel_folder) const {
    std::vector<std::string> words{"qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"};
    const auto add = [&](const char* option, std::string value) {
        words.insert(words.end(), {option, std::move(value)});
    };
    const auto add_socket = [&](const char* id, const Socket& socket) {
        add("-chardev", format("socket,id={},fd={}", id, socket.theirs.get()));
    };
    // With a thread for each CPU, QEMU would drop one's access to the card while another's waits for its answer.
    add("-accel", "tcg,thread=single");
    add("-cpu", "max");
    add("-smp", std::to_string(std::clamp(CPU_COUNT(&settings().cpus), fewest_cpus, most_cpus)));
    add("-nic", "none");
    add("-display", "none");
    add("-object", memory_.option("memory"));
    add("-machine", "q35,memory-backend=memory,sata=off,smbus=off,i8042=off");
    add("-kernel", kernel_folder + "/vmlinuz");
    add("-initrd", kernel_folder + "/initrd");
    add("-append", format("{} hugepages={} millrace_agent={}", kernel_options, huge_pages,
                          in_octal_escapes(find_helper("millrace-sim-agent"))));
    add("-serial", "file:/dev/stdout");

    add("-device", format("x-pci-proxy-dev,id=card,addr=05.0,fd={}", proxy_.theirs.get()));
    add_socket("qtest", qtest_);
    add("-object", "qtest,id=interrupts,chardev=qtest,log=none");
    add("-object", mailbox_.option("mailbox"));
    add("-device", "ivshmem-plain,memdev=mailbox,addr=06.0");

    add("-device", "virtio-serial-pci,max_ports=3");
    add_socket("control", control_);
    add("-device", format("virtserialport,chardev=control,nr={}", control_port));
    add_socket("input", input_);
    add("-device", format("virtserialport,chardev=input,nr={}", input_port));
    add("-virtfs", "local,mount_tag=host,path=/,security_model=none,multidevs=remap,readonly=on");
    add("-virtfs", "local,mount_tag=work,path=.,security_model=none,multidevs=remap");
    return words;
}

Machine::Machine(const std::string& kernel_folder, const RunFolder& folder)
    : console_path_{folder.path() + "/console"}, memory_{guest_bytes}, mailbox_{by_hand::Mailbox::size} {
    clock::start();
    bridge_.emplace(
        memory_.bytes, *reinterpret_cast<by_hand::Mailbox*>(mailbox_.bytes.data()),
        [this](std::uint64_t address, std::uint32_t data) { send_interrupt(qtest_.ours.get(), address, data); },
        [this] { control.send(Topic::removal); });
    qemu_ = start_command(command_line(kernel_folder), [&] {
        setsid();  // a terminal's signals are for the command
        unblock_signals();
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(open(console_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        for (const FileDescriptor* file :
             {&proxy_.theirs, &qtest_.theirs, &control_.theirs, &input_.theirs, &memory_.file, &mailbox_.file})
            fcntl(file->get(), F_SETFD, 0);
    });
    for (Socket* socket : {&proxy_, &qtest_, &control_, &input_}) socket->theirs = {};
    bus_thread_ = std::thread{[this] { serve_proxy(*bridge_, proxy_.ours.get(), qtest_.ours.get()); }};
    card_thread_ = std::thread{[this] { bridge_->card.run(); }};
}

Machine::~Machine() { switch_off(); }

void Machine::switch_off() {
    if (qemu_ == 0) return;
    kill(qemu_, SIGKILL);
    waitpid(std::exchange(qemu_, 0), nullptr, 0);
    bus_thread_.join();
    bridge_->card.stop();
    card_thread_.join();
}

std::string Machine::last_words() const {
    std::ostringstream text;
    text << std::ifstream{console_path_}.rdbuf();
    return text.str();
}

}  // namespace simcard
