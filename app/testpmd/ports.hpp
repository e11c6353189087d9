// The ports under test, and the pools behind them.
#pragma once

#include <deque>

#include "options.hpp"

namespace millrace::testpmd {

struct PortSample {
    PortStats stats;
    std::vector<NamedCounter> extended;
    std::chrono::steady_clock::time_point time;
};

/// A port, and what testpmd remembers about it.
struct TestPort : Port {
    explicit TestPort(Port port) : Port{std::move(port)} {}

    /// The paths of the capture files that it reads, or writes, by queue.
    std::map<unsigned, std::string> files(Direction direction) const;
    /// Brings `queue_errors` up to date. A port forgets them as it stops.
    void note_queue_errors();
    void flush_rules();
    /// Changes the settings of one queue; the port must be stopped.
    void change_queue(Direction direction, unsigned queue, const std::function<void(QueueConfig&)>& change);

    /// By DPDK's numbers: a new rule gets one more than the highest in use.
    std::map<std::uint64_t, flow::Id> rule_ids;
    std::map<std::uint64_t, flow::CounterId> counters;
    /// From its first start, until it or the port that they send on is closed.
    std::vector<Hairpin> hairpins;
    unsigned hairpin_peer = 0;
    ChecksumSettings checksums;
    std::optional<std::uint16_t> vlan;
    std::optional<PortSample> last_shown;
    /// What the forward statistics count from.
    PortStats at_start;
    std::map<std::string, std::uint64_t, std::less<>> losses_reported;
    /// The last error of each queue that has had one, in words.
    std::map<Direction, std::string> queue_errors;
};

class Ports {
public:
    using Selection = std::vector<TestPort*>;

    /// Finds the devices, sizes the pools for them, and configures them. As a port is closed, what went wrong with it
    /// is added to `failures`.
    Ports(Eal& eal, Options& options, std::vector<std::string>& failures);

    /// Those that are open, in order.
    Selection all();
    /// Throws "Invalid port N" unless it is open.
    TestPort& at(std::uint64_t id);
    /// By the name of its device.
    TestPort& named(std::string_view device);
    /// A port's number, or "all".
    Selection select(std::string_view word);

    // Each says what it does.
    void start(const Selection& ports);
    void stop(const Selection& ports);
    void close(const Selection& ports);
    void attach(std::string_view device);
    /// Closes them, and frees their numbers.
    void detach(const Selection& ports);
    void shut_down();

    /// Changes the configuration of a port that must be stopped.
    static void reconfigure(TestPort& port, const std::function<void(PortConfig&)>& change);
    /// Gives all ports, which must be stopped, these queues and descriptors; or none of them.
    void set_queues(const PortOptions& wanted);

private:
    void open(unsigned id);
    void configure(TestPort& port);
    void open_hairpins(TestPort& port);
    void close_hairpins_to(unsigned id);
    void check_chosen_xstats(const TestPort& port) const;
    std::optional<unsigned> mtu_for(const TestPort& port) const;
    std::size_t pool_size();
    std::deque<PacketPool>& pools_for(const TestPort& port);
    /// Gives it its pools, and says how its queues split and share them.
    void place_buffers(const TestPort& port, PortConfig& config);
    int socket_for(const TestPort& port) const;
    std::deque<PacketPool>& make_pools(int socket, std::size_t packets);
    void renew_pools(const Selection& starting);

    Eal& eal_;
    Options& options_;
    std::vector<std::string>& failures_;
    Devices devices_;
    // By NUMA node, one for each size. The last entry of a node is the one to use.
    std::multimap<int, std::deque<PacketPool>> pools_;
    std::map<unsigned, TestPort> ports_;
};

void require_stopped(const TestPort& port);

}  // namespace millrace::testpmd
