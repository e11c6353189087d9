// Controlling a port. Errors are thrown as millrace::Error.
#pragma once

#include <map>

#include <millrace/flow.hpp>
#include <millrace/port_config.hpp>
#include <millrace/queue.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class Attachment;
class Devices;
class Environment;
namespace detail {
class Device;
}

/// An open device. Any thread may call it. Destruction stops it, and puts back the address, the pause settings and an
/// MTU that it lowered. The link stays up and a raised MTU stays, as other programs may have come to rely on them.
class Port {
public:
    /// Sees each burst, after receive or before send; may reorder or change the packets. It returns how many of them,
    /// from the front, go on. On receive it must free the rest; on send they stay the caller's. It must not throw.
    using Callback = std::function<unsigned(std::span<Mbuf*> packets)>;
    /// As DPDK's: it sees empty bursts too, may add packets behind the first `count`, and outlasts configure() if its
    /// queue does. It returns the new count.
    using RawCallback = std::function<unsigned(std::span<Mbuf*> room, unsigned count)>;

    /// Applications call Devices::open(). `claim` is held for as long as the device is.
    Port(Environment& environment, unsigned id, std::unique_ptr<detail::Device> device, std::shared_ptr<void> claim);
    Port(Port&& other) noexcept;
    Port& operator=(Port&& other) noexcept;
    ~Port();

    unsigned id() const noexcept;  // NOLINT(bugprone-exception-escape): see its definition
    const DeviceInfo& info() const noexcept;

    /// While stopped. What the device cannot do is refused by name, and the earlier configuration stands.
    void configure(const PortConfig& config);
    /// The last configuration, with every default and rounding filled in. It may be edited and given to configure():
    /// the defaults are then worked out again.
    PortConfig config() const;
    /// While stopped: replaces one entry of PortConfig::each_rx_queue or each_tx_queue.
    void setup_queue(Direction direction, unsigned queue, const QueueConfig& config);
    void start();
    /// Waits briefly for packets in flight. The kernel's interface stays up.
    void stop() noexcept;
    bool started() const;

    /// Cheap enough for the polling loop. A stopped queue receives and sends nothing.
    RxQueue rx(unsigned queue) const {
        if (queue >= rx_slots_.size()) refuse_queue(Direction::rx, queue);
        return RxQueue{*rx_slots_[queue]};
    }
    TxQueue tx(unsigned queue) const {
        if (queue >= tx_slots_.size()) refuse_queue(Direction::tx, queue);
        return TxQueue{*tx_slots_[queue]};
    }
    unsigned queue_count(Direction direction) const noexcept {
        return (direction == Direction::rx ? rx_slots_ : tx_slots_).size();
    }

    /// While the port is started and no thread uses that queue. Frames for a stopped queue count as missed.
    void stop_queue(Direction direction, unsigned queue);
    void start_queue(Direction direction, unsigned queue);
    /// Changes QueueConfig::rate of a send queue, at any time.
    void set_send_rate(unsigned queue, std::uint64_t bits_per_second);
    /// Which burst function the started port chose.
    std::string burst_mode(Direction direction, unsigned queue) const;

    /// Callbacks run in the order added and cost nothing while there are none. They may come and go under traffic;
    /// a removed one may be running still, and is destroyed when the port stops. configure() removes each Callback.
    std::uint64_t add_callback(Direction direction, unsigned queue, Callback callback);
    std::uint64_t add_callback(Direction direction, unsigned queue, RawCallback callback, bool first);
    void remove_callback(std::uint64_t id);

    Link link() const;
    /// Takes the kernel's interface down or up, for every program on the port. A start brings it up again.
    void set_link(bool up);
    MacAddress mac_address() const;
    void set_mac_address(const MacAddress& address);
    unsigned mtu() const;
    /// While started, only as far as the receive buffers allow.
    void set_mtu(unsigned mtu);
    PauseSettings pause() const;
    void set_pause(const PauseSettings& settings);

    // These take effect at once on a started port, and hold across a restart.
    ReceiveFilter filter() const;
    void set_filter(const ReceiveFilter& filter);
    void set_promiscuous(bool on);
    void set_rss(const RssConfig& rss);

    /// An isolated port takes only what its flow rules name, and leaves all else to the kernel. At any time.
    void isolate(bool on);
    bool isolated() const;
    /// Rules may come and go under traffic, and hold across a restart. One that cannot be done is a flow::RuleError.
    flow::Id create_flow(const flow::Rule& rule);
    /// Throws what create_flow() would, and changes nothing.
    void validate_flow(const flow::Rule& rule) const;
    /// Creates the group's rule, and has the kernel keep up the IGMP or MLD membership until that is destroyed.
    flow::Id join(const flow::Group& group, const std::vector<flow::Action>& actions = {flow::Queue{0}},
                  unsigned priority = 0);
    void destroy_flow(flow::Id id);
    void flush_flows();
    std::map<flow::Id, flow::Rule> flows() const;
    /// What a rule with flow::Count has taken since it was created, or last queried with `reset`.
    flow::Hits query_flow(flow::Id id, bool reset = false);
    /// The same for all such rules. The card is asked for hundreds of counters at once.
    std::map<flow::Id, flow::Hits> query_flows(bool reset = false);
    /// For people to read: each table, and its rules in order with their counts.
    std::string dump_flows();
    std::string dump_flow(flow::Id id);

    /// A counter for the flow::Count of several rules. It cannot be destroyed before them.
    flow::CounterId create_counter();
    void destroy_counter(flow::CounterId id);
    flow::Hits query_counter(flow::CounterId id, bool reset = false);

    /// The rules with flow::Age that have aged, until they are destroyed. PortEvent::Kind::flows_aged tells of new
    /// ones. A started port looks four times a second.
    std::map<flow::Id, flow::Age> aged_flows() const;
    flow::Idleness query_age(flow::Id id) const;

    /// Has the card take another UDP port for VXLAN, besides 4789: in rules, checksums and TSO, for all programs.
    void add_vxlan_port(std::uint16_t udp_port);
    void remove_vxlan_port(std::uint16_t udp_port);

    /// Since the port was opened or reset_stats() was called. The totals include the port's stream rings. It does not
    /// wait for a start or a stop: meanwhile, what only the card can count is as last read.
    PortStats stats() const;
    /// The same under DPDK's names, with each drop reason and the card's own counters.
    std::vector<NamedCounter> xstats() const;
    /// One line for a user: the packets received and sent, and each kind of loss under its name in xstats().
    /// It is complete once the port has stopped.
    std::string summary() const;
    void reset_stats();
    /// The queue's latest error completion since the port started. Those that only flush a failed queue are left out.
    std::optional<QueueError> last_error(Direction direction, unsigned queue) const;

    /// Reads the clock that stamps packets.
    PortClock clock() const;

    /// `handler` replaces any earlier one. It runs on the port's own thread, and may call the port but not destroy it.
    void on_event(std::function<void(const PortEvent&)> handler);
    /// True once the device is gone. Such a port can only be stopped and destroyed.
    bool removed() const noexcept;
    /// Whether an input that has an end, such as a capture file, has frames that are yet to be received.
    bool input_remains() const;
    /// Throws if the port could not do its job: a file was damaged or could not be written, or the device is gone.
    void check() const;

    struct [[gnu::visibility("hidden")]] State;

private:
    friend Attachment;
    friend Devices;
    /// Throws for a Port that has been moved from.
    State& state() const;
    static void recheck_links();
    [[noreturn]] void refuse_queue(Direction direction, unsigned queue) const;

    std::span<detail::QueueSlot* const> rx_slots_;
    std::span<detail::QueueSlot* const> tx_slots_;
    std::shared_ptr<State> state_;  // with attachments
};

}  // namespace millrace
#pragma GCC visibility pop
