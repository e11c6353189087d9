// What a driver implements. ethdev checks every argument against DeviceInfo first, and serialises the control calls.
#pragma once

#include <millrace/detail/flow_driver.hpp>
#include <millrace/environment.hpp>
#include <millrace/error.hpp>
#include <millrace/pci.hpp>
#include <millrace/port.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

class Adapter;
class AttachmentMaker;

class QueueDriver {
public:
    virtual ~QueueDriver() = default;

    /// Sets the slot's `state`, and returns the function to call with that slot.
    virtual BurstFunction start() = 0;
    /// Frees every packet that the queue holds, counting those lost.
    virtual void stop() noexcept = 0;
    virtual std::string mode() const = 0;
    virtual std::optional<QueueError> last_error() const = 0;
    /// After stop(): the error that had failed the queue, if Device::service() has not told of it.
    virtual std::optional<QueueError> untold_failure() const { return std::nullopt; }
};

class RxQueueDriver : public QueueDriver {
public:
    virtual unsigned waiting() const noexcept = 0;
    virtual int fd() const noexcept = 0;
    virtual bool arm() noexcept = 0;
};

class TxQueueDriver : public QueueDriver {
public:
    virtual Prepared prepare(std::span<Mbuf* const> packets) const noexcept = 0;
    /// Frees what has left, and sees to it that the card reports the rest.
    virtual void reclaim() noexcept = 0;
    virtual unsigned in_flight() const noexcept = 0;
    /// Whether it takes no packets because it waits for its repair.
    virtual bool failed() const noexcept { return false; }
    /// These two only where DeviceInfo offers them.
    virtual void set_rate(std::uint64_t /*bits_per_second*/) {}
    virtual unsigned take_send_times(std::span<SendTime> /*times*/) noexcept { return 0; }
    /// Whether it may have taken, and not yet freed, a packet that lies in part in this pool.
    virtual bool holds_packets_of(const PacketPool& /*pool*/) const noexcept { return false; }
};

/// What one queue is made from. Its descriptors, pool and offloads are those here, not those of `config`.
struct QueueSetup {
    const PortConfig& config;
    unsigned port;
    unsigned index;
    QueueSlot& slot;
    unsigned descriptors;
    PacketPool* pool;  ///< for receive
    RxOffload rx_offloads;
    TxOffload tx_offloads;
    std::span<const SplitPart> split;  ///< whose first pool is `pool`
    std::optional<std::uint32_t> shared;
};

/// A table of `most` entries or fewer that names these queues in turn.
std::vector<std::uint16_t> rss_table_over(std::span<const std::uint16_t> queues, std::size_t most);

/// The settings that can change while a port runs.
struct PortSetup {
    PortConfig config;  ///< with nothing left optional, and the RSS table and key filled in
    ReceiveFilter filter;
};

/// One port of an Adapter.
class Device {
public:
    virtual ~Device() = default;

    virtual const DeviceInfo& info() const noexcept = 0;
    virtual std::vector<std::uint8_t> default_rss_key() const = 0;

    // A start calls these in order, and starts the queues before steer().
    virtual std::unique_ptr<RxQueueDriver> create_rx_queue(const QueueSetup& setup) = 0;
    virtual std::unique_ptr<TxQueueDriver> create_tx_queue(const QueueSetup& setup) = 0;
    virtual void bring_up(const PortConfig& config) = 0;
    /// Lets traffic in; called again whenever the filter, RSS or the address changes.
    virtual void steer(const PortSetup& setup) = 0;

    // A stop, or a start that has failed, calls these.
    virtual void stop_steering() noexcept = 0;
    /// All queues are stopped, and are destroyed next.
    virtual void release_queues() noexcept = 0;

    /// Null if the device has no flow rules.
    virtual FlowDriver* flows() noexcept { return nullptr; }
    /// Null if it has no stream rings, direct queues or hairpins.
    virtual AttachmentMaker* attachments() noexcept { return nullptr; }

    virtual Link link() = 0;
    /// False if it has no link that can be taken down.
    virtual bool set_link(bool /*up*/) { return false; }
    /// Another port of this process has just come up, which may be the other end of the cable.
    virtual void recheck_link() noexcept {}
    virtual MacAddress mac_address() = 0;
    virtual void set_mac_address(const MacAddress& address) = 0;
    virtual unsigned mtu() = 0;
    virtual void set_mtu(unsigned mtu) = 0;
    virtual PauseSettings pause() = 0;
    virtual void set_pause(const PauseSettings& settings) = 0;

    /// These count from any fixed start, and never fall.
    virtual std::uint64_t missed() = 0;
    virtual std::vector<NamedCounter> counters() = 0;
    /// Packets that the queues counted as sent, and that the device then threw away: `drops` and their `bytes`.
    virtual QueueStats discarded_sends() { return {}; }
    virtual PortClock clock() = 0;
    /// For Port::input_remains() and Port::check().
    virtual bool input_remains() { return false; }
    virtual std::optional<Error> failure() { return std::nullopt; }

    /// Readable when service() has events; -1 if never.
    virtual int event_fd() const noexcept = 0;
    /// Called then, and every few milliseconds while started. Repairs failed queues.
    virtual std::vector<PortEvent> service(bool readable) = 0;

    /// Devices sets it, so that an adapter lasts as long as any of its ports.
    std::shared_ptr<Adapter> adapter;
};

/// One probed device: what its ports share, such as a card's context and memory keys.
class Adapter {
public:
    virtual ~Adapter() = default;

    virtual unsigned port_count() const noexcept { return 1; }
    /// Each is open once at a time.
    virtual std::unique_ptr<Device> open_port(unsigned index) = 0;
};

}  // namespace millrace::detail

namespace millrace {

class Eal;

/// One constant per driver, which builtin_drivers() lists.
struct Driver {
    const char* name;
    /// Null for a software driver, which --vdev selects by name and which is probed with an empty PciDevice.
    bool (*matches)(const PciDevice& device);
    std::unique_ptr<detail::Adapter> (*probe)(Eal& eal, const PciDevice& device, const DeviceRequest& request);
};

}  // namespace millrace
#pragma GCC visibility pop
