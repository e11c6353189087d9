// What the software drivers share. One of them says how to make a queue, and each queue how to move a burst.
#pragma once

#include <climits>
#include <cstdarg>
#include <list>

#include <millrace/detail/driver.hpp>
#include <millrace/detail/file_descriptor.hpp>
#include <millrace/log.hpp>

#include "netdev/netdev.hpp"

namespace millrace::software {

using detail::QueueSlot;
using Bytes = std::span<const std::uint8_t>;

inline constexpr unsigned max_queues = 1024;
inline constexpr const char* raw_socket_remedy = "run as root, or give the program CAP_NET_RAW";

/// The arguments of one --vdev. Unknown keys are refused at once.
class Arguments {
public:
    Arguments(const DeviceRequest& request, std::initializer_list<std::string_view> keys);

    /// For a key that has one value.
    std::optional<std::string> text(std::string_view key) const;
    unsigned number(std::string_view key, unsigned usual, unsigned least, unsigned most) const;

private:
    const DeviceRequest& request_;
};

/// Carries the first complaint of each kind from the data path, which may not log, to a thread that may.
class Complaints {
public:
    enum Kind : std::uint8_t { runt, snapped, oversized, foreign, refused, failed, kinds };

    [[gnu::cold, gnu::format(printf, 3, 4)]] void raise(Kind kind, const char* pattern, ...) noexcept;
    /// The same for what leaves the run incomplete. `number` is an errno value, and `remedy` a literal.
    [[gnu::cold, gnu::format(printf, 4, 5)]] void fail(int number, const char* remedy, const char* pattern,
                                                       ...) noexcept;
    void publish(const std::string& device);
    /// The first that fail() was given.
    std::optional<Error> failure(const std::string& device) const;

private:
    enum class State : std::uint8_t { empty, writing, waiting, published };
    struct Entry {
        std::atomic<State> state{State::empty};
        int number = 0;
        const char* remedy = "";
        char text[PATH_MAX + 512];
    };
    [[gnu::format(printf, 5, 0)]] void note(Kind kind, int number, const char* remedy, const char* pattern,
                                            va_list arguments) noexcept;

    std::array<Entry, kinds> entries_;
};

struct QueueSetup : detail::QueueSetup {
    Complaints& complaints;
};

/// As it stands, a queue that never receives.
class Receiver : public detail::RxQueueDriver {
public:
    Receiver(const QueueSetup& setup, const char* mode);

    detail::BurstFunction start() override;
    void stop() noexcept override {}
    std::string mode() const override { return mode_; }
    std::optional<QueueError> last_error() const override { return std::nullopt; }
    unsigned waiting() const noexcept override { return 0; }
    int fd() const noexcept final { return never_ready_ ? wake_fd() : -1; }
    bool arm() noexcept override { return waiting() == 0; }

protected:
    /// Fills the start of `packets`. The caller counts them.
    virtual unsigned receive(std::span<Mbuf*> /*packets*/) noexcept { return 0; }
    virtual int wake_fd() const noexcept { return never_ready_.get(); }

    /// False, with the drop counted, for a frame that can never be delivered whole.
    bool deliverable(std::size_t captured, std::size_t length, const char* source) noexcept;
    /// Null, and counted, if the pool is short for now.
    Mbuf* copy(Bytes frame, std::uint64_t nanoseconds) noexcept;

    PacketPool& pool_;
    const std::uint16_t port_;
    QueueSlot& slot_;
    Complaints& complaints_;

private:
    const char* mode_;
    std::uint64_t flags_;
    detail::FileDescriptor never_ready_;
};

/// As it stands, a queue that frees what it is given.
class Sender : public detail::TxQueueDriver {
public:
    Sender(const QueueSetup& setup, const char* mode) : slot_{setup.slot}, complaints_{setup.complaints}, mode_{mode} {}

    detail::BurstFunction start() override;
    void stop() noexcept override {}
    std::string mode() const override { return mode_; }
    std::optional<QueueError> last_error() const override { return std::nullopt; }
    Prepared prepare(std::span<Mbuf* const> packets) const noexcept override;
    void reclaim() noexcept override {}
    unsigned in_flight() const noexcept override { return 0; }

protected:
    /// Takes sound packets from the front, and returns how many. The caller counts them.
    virtual unsigned send(std::span<Mbuf*> packets) noexcept;
    virtual bool fits(const Mbuf& /*packet*/) const noexcept { return true; }
    /// For a packet that send() has taken.
    void count_lost(std::size_t length, DropReason reason) noexcept;
    /// For send() while there is no link, when the kernel may discard frames and yet report success.
    unsigned drop_for_link(std::span<Mbuf*> packets) noexcept;
    void complain_of_length(std::size_t length) noexcept;

    QueueSlot& slot_;
    Complaints& complaints_;

private:
    std::optional<DropReason> fault_of(const Mbuf& packet) const noexcept;
    unsigned burst(std::span<Mbuf*> packets) noexcept;

    const char* mode_;
};

/// As it stands, a port which filters nothing, and whose link is up while those of its interfaces are.
class Device : public detail::Device {
public:
    Device(const char* driver, const DeviceRequest& request);

    const DeviceInfo& info() const noexcept override { return info_; }
    std::vector<std::uint8_t> default_rss_key() const override { return {}; }

    std::unique_ptr<detail::RxQueueDriver> create_rx_queue(const detail::QueueSetup& setup) final {
        return make_receiver({setup, complaints_});
    }
    std::unique_ptr<detail::TxQueueDriver> create_tx_queue(const detail::QueueSetup& setup) final {
        return make_sender({setup, complaints_});
    }
    void bring_up(const PortConfig& config) override;
    void steer(const detail::PortSetup& /*setup*/) override {}
    void stop_steering() noexcept override {}
    void release_queues() noexcept override { publish_complaints(); }

    Link link() override;
    MacAddress mac_address() override { return address_; }
    void set_mac_address(const MacAddress& address) override { address_ = address; }
    unsigned mtu() override { return mtu_; }
    void set_mtu(unsigned mtu) override { mtu_ = mtu; }
    PauseSettings pause() override { return {}; }
    void set_pause(const PauseSettings& settings) override;

    std::uint64_t missed() override { return 0; }
    std::vector<NamedCounter> counters() override { return {}; }
    PortClock clock() override;
    std::optional<Error> failure() override;

    int event_fd() const noexcept override { return -1; }
    std::vector<PortEvent> service(bool readable) override;

protected:
    virtual std::unique_ptr<Receiver> make_receiver(const QueueSetup& setup) = 0;
    virtual std::unique_ptr<Sender> make_sender(const QueueSetup& setup) = 0;

    /// Refuses one that is not there, or not Ethernet.
    Netdev& add_interface(const std::string& name);

    DeviceInfo info_;
    Complaints complaints_;
    std::list<Netdev> interfaces_;

private:
    bool link_is_up() const noexcept { return std::ranges::all_of(interfaces_, &Netdev::running); }
    void publish_complaints();

    MacAddress address_;
    unsigned mtu_ = 1500;
    bool link_was_up_ = true;
};

/// For Driver::probe: an adapter with one port of this kind.
template <typename Kind>
std::unique_ptr<detail::Adapter> probe(Eal& /*eal*/, const PciDevice& /*none*/, const DeviceRequest& request) {
    struct Adapter final : detail::Adapter {
        explicit Adapter(DeviceRequest given) : request{std::move(given)} {}
        std::unique_ptr<detail::Device> open_port(unsigned /*index*/) override {
            return std::make_unique<Kind>(request);
        }
        DeviceRequest request;
    };
    return std::make_unique<Adapter>(request);
}

inline constexpr log::Component software_log{"pmd.net.software", "vdev"};

}  // namespace millrace::software
