// Carries frames between the ports and the world outside: their wires and their kernel interfaces.
#pragma once

#include <thread>

#include "sysfs.hpp"
#include "wires.hpp"

namespace simcard {

struct Attachment {
    Port& port;
    std::unique_ptr<Wire> wire, kernel;  // either may be null
    bool carrier = true;
    /// After a failure, each on its own thread.
    bool wire_unreadable = false, wire_unwritable = false, kernel_unreadable = false;
};

class Pump {
public:
    /// Queues the first frames of each file before it returns. `sysfs` is null under --linux.
    Pump(std::vector<Attachment> attachments, const RunFolder* sysfs);
    ~Pump() { finish(); }

    void start();
    /// Writes out what is still on its way. False if a wire has failed.
    bool finish();

private:
    /// Runs `action`, unless it has failed before.
    template <typename Action>
    void attempt(bool& failed, Action action);
    bool read_wire(Attachment& attachment);
    void read_kernel(Attachment& attachment);
    void run_inward();
    bool write_out(Attachment& attachment);
    void follow_state();
    void run_outward();

    std::vector<Attachment> attachments_;
    const RunFolder* sysfs_;
    FileDescriptor link_changes_, wake_inward_;
    std::mutex kernel_mutex_;  // removal closes the kernel interfaces
    std::atomic<bool> stopping_{false}, failed_{false};
    bool unplugged_ = false;
    std::int64_t sysfs_updated_ = 0;
    std::thread inward_, outward_;
};

}  // namespace simcard
