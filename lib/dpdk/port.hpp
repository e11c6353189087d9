// A port as DPDK's programs see it. They give its settings piece by piece, so those are gathered here and handed to
// the Port when it starts.
#pragma once

#include <rte_ethdev.h>

#include <millrace/port.hpp>

#include "runtime.hpp"

struct rte_device {
    std::string name;
};

struct rte_eth_rxtx_callback {
    std::atomic<rte_eth_rxtx_callback*> next;
    rte_rx_callback_fn on_receive;
    rte_tx_callback_fn on_send;
    void* argument;
};

struct rte_flow {
    millrace::flow::Id id;
};

namespace millrace::dpdk {

/// Its own slot stands in for the port's while there are callbacks.
struct Queue : detail::QueueSlot {
    Direction direction = Direction::rx;
    std::uint16_t port = 0;
    std::uint16_t index = 0;
    QueueConfig config;
    detail::QueueSlot* target = nullptr;  ///< null until the port has started
    std::atomic<rte_eth_rxtx_callback*> first_callback{nullptr};

    /// Points the burst calls at the target, through the callbacks if there are any.
    void publish() noexcept;
};

struct EventCallback {
    rte_eth_event_type event;
    rte_eth_dev_cb_fn function;
    void* argument;

    bool operator==(const EventCallback&) const = default;
};

struct EthPort {
    explicit EthPort(Port opened);

    std::string name() const { return format("port {}", port.id()); }
    std::vector<Queue>& queues(Direction direction) { return direction == Direction::rx ? rx : tx; }
    Queue& queue(Direction direction, unsigned index);
    /// Checks what a Port would only check when it starts.
    RssConfig checked_rss(const rte_eth_rss_conf& asked) const;
    /// The RSS table as the program sees it. Empty if the port has no receive queues.
    std::vector<std::uint16_t> visible_reta() const;
    /// For a port that is to have `count` receive queues.
    void drop_flows_beyond(unsigned count);
    void deliver(const PortEvent& event);

    rte_device device;
    rte_eth_conf conf{};
    RssConfig rss;
    /// As last updated, of any length; empty for the even spread.
    std::vector<std::uint16_t> reta;
    /// Those of the port's further addresses that rte_eth_dev_set_mc_addr_list() gave.
    std::vector<MacAddress> groups;
    /// Whether `port` has been configured with the settings here.
    bool settled = false;
    /// Whether this thread is running event callbacks.
    static inline thread_local bool delivering = false;
    std::vector<Queue> rx;
    std::vector<Queue> tx;
    std::optional<PacketPool> spare_pool;  // for a port that only sends
    std::mutex mutex;                      // over the callbacks
    std::vector<EventCallback> event_callbacks;
    std::mutex flow_mutex;
    std::map<const rte_flow*, std::unique_ptr<rte_flow>> flows;
    /// Whether the port has stopped since its newest rule was made.
    bool flows_predate_stop = false;
    Port port;  // last, so that its thread ends first
};

/// Null if there is no such port, or it is closed.
EthPort* find_port(unsigned id) noexcept;
/// Throws instead.
EthPort& port_at(unsigned id);
/// Configures the stopped Port with the settings gathered.
void settle(EthPort& eth);
/// Until the next start, bursts on the port move nothing.
void disconnect_queues(unsigned id) noexcept;

template <typename Action>
int on_port(unsigned id, const Action& action) noexcept {
    return or_errno([&] { return action(port_at(id)); });
}

/// Starts a port or a queue. DPDK calls a lack of buffers a lack of memory.
template <typename Action>
int start_on_port(unsigned id, const Action& action) noexcept {
    const int result = on_port(id, action);
    if (result != -ENOBUFS) return result;
    rte_errno = ENOMEM;
    return -ENOMEM;
}

/// The most entries that the port's RSS table can be given.
inline unsigned largest_reta(const DeviceInfo& info) {
    return std::min<unsigned>(info.max_rss_table, RTE_ETH_RSS_RETA_SIZE_512);
}

/// RTE_ETH_RSS_* bits, which tell apart fragments and extension headers, and Millrace's, which do not.
HashType to_hash_types(std::uint64_t bits) noexcept;
std::uint64_t to_rss_bits(HashType types) noexcept;

}  // namespace millrace::dpdk
