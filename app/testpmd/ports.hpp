// The ports under test, and the pools behind them.
#pragma once

#include "options.hpp"

namespace millrace::testpmd {

struct PortSample {
    PortStats stats;
    std::chrono::steady_clock::time_point time;
};

/// A port, and what testpmd remembers about it.
struct TestPort : Port {
    explicit TestPort(Port port) : Port{std::move(port)} {}

    /// Whether a capture file has failed since the port was opened.
    bool file_failed() const;

    ChecksumSettings checksums;
    std::optional<std::uint16_t> vlan;
    std::optional<PortSample> last_shown;
    /// What the forward statistics count from.
    PortStats at_start;
    std::map<std::string, std::uint64_t, std::less<>> losses_reported;
    bool file_failed_before_clearing = false;
};

class Ports {
public:
    using Selection = std::vector<TestPort*>;

    /// Finds the devices, sizes the pools for them, and configures them.
    Ports(Eal& eal, Options& options);

    /// Those that are open, in order.
    Selection all();
    /// Throws "Invalid port N" unless it is open.
    TestPort& at(std::uint64_t id);
    /// A port's number, or "all".
    Selection select(std::string_view word);

    // Each says what it does.
    void start(const Selection& ports);
    void stop(const Selection& ports);
    void close(const Selection& ports);
    void attach(std::string_view device);
    void shut_down();
    /// Whether a capture file had failed on any of the ports that are closed.
    bool file_failed() const { return file_failed_; }

    /// Changes the configuration of a port that must be stopped.
    static void reconfigure(TestPort& port, const std::function<void(PortConfig&)>& change);
    /// Gives all ports, which must be stopped, these queues and descriptors; or none of them.
    void set_queues(const PortOptions& wanted);

private:
    void open(unsigned id);
    void configure(TestPort& port);
    std::optional<unsigned> mtu_for(const TestPort& port) const;
    std::size_t pool_size();
    PacketPool& pool_for(const TestPort& port);
    void make_pool(int socket, std::size_t packets);
    void grow_pools();

    Eal& eal_;
    Options& options_;
    Devices devices_;
    std::map<int, std::optional<PacketPool>> pools_;  // by NUMA node
    std::map<unsigned, TestPort> ports_;
    bool file_failed_ = false;
};

void require_stopped(const TestPort& port);

}  // namespace millrace::testpmd
