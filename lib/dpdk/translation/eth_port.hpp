// DPDK's ethdev and flow calls, as calls on a Port. This folder is compiled against our own rte_*.h for millrace-dpdk,
// and against DPDK's for the plug-in.
#pragma once

#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_string_fns.h>

#include <millrace/detail/flow_driver.hpp>
#include <millrace/hairpin.hpp>

#include "errors.hpp"

namespace millrace::dpdk {

/// A Port, and what only DPDK's programs ask of one. The calls throw.
struct EthPort {
    /// `deliver` gets the events that the program has asked for, on the port's own thread.
    EthPort(Port opened, rte_device& of, std::function<void(rte_eth_event_type)> deliver);
    ~EthPort() { offer_to_hairpins(false); }

    std::string name() const { return format("port {}", id); }
    bool is_representor() const {
        const auto& place = port.info().switch_port;
        return place && place->vport != SwitchPort::uplink;
    }
    /// Null unless that port is ours, and has been configured.
    static EthPort* configured(unsigned number) noexcept;
    /// An empty one before rte_eth_dev_configure().
    PortConfig config() const {
        return port.queue_count(Direction::rx) + port.queue_count(Direction::tx) != 0 ? port.config() : PortConfig{};
    }

    // setup.cpp
    /// Fills in what is a driver's to say.
    void describe(rte_eth_dev_info* info) const;
    int get_firmware(char* text, std::size_t size) const;
    void configure(unsigned rx_queues, unsigned tx_queues, const rte_eth_conf& asked);
    void setup_rx_queue(unsigned queue, unsigned descriptors, const rte_eth_rxconf* asked, rte_mempool* pool,
                        PacketPool& (*native)(rte_mempool*));
    void setup_tx_queue(unsigned queue, unsigned descriptors, const rte_eth_txconf* asked);
    void start();
    void stop();
    void switch_queue(Direction direction, bool on, unsigned queue);
    void get_burst_mode(Direction direction, unsigned queue, rte_eth_burst_mode* mode) const;
    int interrupt_fd(unsigned queue) const;
    void arm_interrupt(unsigned queue) const;
    void note_send_times(bool on);

    // settings.cpp
    void set_mode(bool ReceiveFilter::*mode, bool on);
    void set_address(const rte_ether_addr* address);
    void add_address(const rte_ether_addr* address);
    void remove_address(const rte_ether_addr* address);
    void set_groups(const rte_ether_addr* addresses, std::uint32_t count);
    void filter_vlan(std::uint16_t vlan, int on);
    void set_mtu(std::uint16_t mtu);
    void get_pause(rte_eth_fc_conf* settings) const;
    void set_pause(const rte_eth_fc_conf* settings);
    void get_link(rte_eth_link* link) const;
    void set_link(bool up) { port.set_link(up); }
    void read_clock(std::uint64_t* clock) const { required(clock, "the clock") = port.clock().now; }
    void read_time(timespec* time) const;
    int take_send_time(timespec* time) const;
    void set_rate(unsigned queue, std::uint32_t megabits) { port.set_send_rate(queue, megabits * 1'000'000ULL); }
    void reset_stats() { port.reset_stats(); }

    // rss.cpp
    /// Checks it as DPDK does, which refuses what a Port would take for a default.
    RssConfig checked_rss(const rte_eth_rss_conf& asked) const;
    /// The RSS table as the program sees it. Empty if the port has no receive queues.
    std::vector<std::uint16_t> visible_reta() const;
    /// The most entries that it can be given.
    unsigned largest_reta() const { return std::min<unsigned>(port.info().max_rss_table, RTE_ETH_RSS_RETA_SIZE_512); }
    void set_hash(const rte_eth_rss_conf* settings);
    void get_hash(rte_eth_rss_conf* settings) const;
    void set_reta(rte_eth_rss_reta_entry64* entries, std::uint16_t size);
    void get_reta(rte_eth_rss_reta_entry64* entries, std::uint16_t size) const;

    // flow.cpp
    void validate_flow(const rte_flow_attr* attr, const rte_flow_item* pattern, const rte_flow_action* actions);
    rte_flow* create_flow(const rte_flow_attr* attr, const rte_flow_item* pattern, const rte_flow_action* actions);
    void destroy_flow(const rte_flow* handle);
    void query_flow(const rte_flow* handle, const rte_flow_action* action, void* result);
    /// For a port that now has `count` receive queues.
    void drop_flows_beyond(unsigned count);
    int list_aged_flows(void** contexts, std::uint32_t room) const;
    void pick_transfer_proxy(std::uint16_t* proxy) const;
    /// All of them, for a null handle.
    void dump_flows(const rte_flow* handle, FILE* file);
    rte_flow_action_handle* create_shared_action(const rte_flow_action* action);
    void destroy_shared_action(const rte_flow_action_handle* handle);
    void query_shared_action(const rte_flow_action_handle* handle, void* result);
    void change_tunnel_port(bool add, const rte_eth_udp_tunnel* tunnel);

    // hairpin.cpp
    struct HairpinQueue {
        rte_eth_hairpin_peer peer;
        bool binds_by_hand;
        /// Once a rule names it, or it is bound.
        std::optional<Hairpin> hairpin{};
    };
    /// Closes the hairpins from and to this port, and says whether others can find it.
    void offer_to_hairpins(bool open) noexcept;
    void get_hairpin_limits(rte_eth_hairpin_cap* limits) const;
    void setup_hairpin_queue(Direction direction, unsigned queue, unsigned descriptors,
                             const rte_eth_hairpin_conf* asked);
    /// Those that send on this port. RTE_MAX_ETHPORTS stands for every receiving one.
    void bind_hairpins(bool bound, unsigned receiving_port);
    int list_hairpin_peers(std::uint16_t* ports, std::size_t room, std::uint32_t of_sending) const;
    /// What a rule calls the program's receive queue.
    unsigned number_of_queue(unsigned queue);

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
    /// With the hairpin queues.
    unsigned configured_rx_queues = 0, configured_tx_queues = 0;
    std::map<unsigned, HairpinQueue> rx_hairpins;
    std::map<unsigned, rte_eth_hairpin_peer> tx_hairpins;
    /// Whether the port has stopped since its newest rule was made.
    std::atomic<bool> flows_predate_stop{false};
    Port port;  // last, so that its thread ends first
};

/// RTE_ETH_RSS_* bits, which tell apart fragments and extension headers, and Millrace's, which do not.
HashType to_hash_types(std::uint64_t bits) noexcept;
std::uint64_t to_rss_bits(HashType types) noexcept;

/// Within a handler: as report_failure(), but the message goes to `error`. Programs probe with rte_flow_validate(), and
/// print it themselves.
int report_flow_failure(rte_flow_error* error) noexcept;

template <typename Action>
int or_flow_error(rte_flow_error* error, const Action& action) noexcept try {
    action();
    return 0;
} catch (...) {
    return report_flow_failure(error);
}

}  // namespace millrace::dpdk
