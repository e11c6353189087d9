// A Port, and what only DPDK's programs ask of one.
#pragma once

#include <rte_ethdev.h>

#include <millrace/port.hpp>

#include "runtime.hpp"

/// Never destroyed: a program may remove a device after it has closed its ports.
struct rte_device {
    std::string name;
    bool probed = false;
};

namespace millrace::dpdk {

struct EthPort {
    EthPort(Port opened, rte_device& of);

    std::string name() const { return format("port {}", id); }
    /// An empty one before rte_eth_dev_configure().
    PortConfig config() const {
        return port.queue_count(Direction::rx) + port.queue_count(Direction::tx) != 0 ? port.config() : PortConfig{};
    }
    /// Checks it as DPDK does, which refuses what a Port would take for a default.
    RssConfig checked_rss(const rte_eth_rss_conf& asked) const;
    /// The RSS table as the program sees it. Empty if the port has no receive queues.
    std::vector<std::uint16_t> visible_reta() const;
    /// For a port that now has `count` receive queues.
    void drop_flows_beyond(unsigned count);

    rte_device& device;
    const unsigned id;
    /// Tells this opening of a port from any other, in the handles of its rules.
    const std::uint16_t serial;
    /// As the program gave it. The port's own thread reads the copy of intr_conf.
    rte_eth_conf conf{};
    std::atomic<rte_eth_intr_conf> interrupts{};
    /// As last updated, of any length; empty for the even spread.
    std::vector<std::uint16_t> reta;
    /// Those of the port's further addresses that rte_eth_dev_set_mc_addr_list() gave.
    std::vector<MacAddress> groups;
    bool started_since_configure = false;
    /// Whether the port has stopped since its newest rule was made.
    std::atomic<bool> flows_predate_stop{false};
    Port port;  // last, so that its thread ends first
};

/// Null if there is no such port, or it is closed.
EthPort* find_port(unsigned id) noexcept;
/// Throws instead.
EthPort& port_at(unsigned id);
/// Points the burst calls at the port's queues. Any other number, and all with no port, move nothing.
void connect_queues(unsigned id, const Port* port) noexcept;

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
