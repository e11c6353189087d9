// QEMU, with the card on its PCI bus.
#pragma once

#include <thread>

#include "linux/link.hpp"
#include "pci/bridge.hpp"
#include "sysfs.hpp"

namespace simcard {

/// Unpacks a kernel unless that has been done, and returns the folder. Nothing after a failure that has been explained.
std::optional<std::string> prepare_kernel(const std::string& which);

class Machine {
public:
    Machine(const std::string& kernel_folder, const RunFolder& folder);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    ~Machine();

    /// Ends QEMU and the card's threads.
    void switch_off();
    /// What QEMU said, and the kernel as it failed.
    std::string last_words() const;
    Bridge& bridge() { return *bridge_; }

private:
    /// Our end, and QEMU's.
    struct Socket {
        Socket();
        millrace::detail::FileDescriptor ours, theirs;
    };
    struct SharedMemory {
        explicit SharedMemory(std::size_t size);
        SharedMemory(const SharedMemory&) = delete;
        SharedMemory& operator=(const SharedMemory&) = delete;
        ~SharedMemory();
        std::string option(const char* id) const;

        millrace::detail::FileDescriptor file;
        std::span<std::uint8_t> bytes;
    };

    std::vector<std::string> command_line(const std::string& kernel_folder) const;

    const std::string console_path_;
    Socket proxy_, qtest_, control_, input_;
    SharedMemory memory_, mailbox_;
    std::optional<Bridge> bridge_;
    pid_t qemu_ = 0;
    std::thread bus_thread_, card_thread_;

public:
    Link control{std::move(control_.ours)}, input{std::move(input_.ours)};
};

}  // namespace simcard
