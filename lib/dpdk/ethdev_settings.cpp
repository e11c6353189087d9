// What can be read and changed while a port runs.
#include <bit>

#include "port.hpp"
#include "translation/stats.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

int set_mode(unsigned port, bool ReceiveFilter::*mode, bool on) { return call<&EthPort::set_mode>(port, mode, on); }

int get_mode(unsigned port, bool ReceiveFilter::*mode) {
    return or_minus_one([&] { return port_at(port).port.filter().*mode; });
}

}  // namespace

int rte_eth_promiscuous_enable(uint16_t port) { return set_mode(port, &ReceiveFilter::promiscuous, true); }
int rte_eth_promiscuous_disable(uint16_t port) { return set_mode(port, &ReceiveFilter::promiscuous, false); }
int rte_eth_promiscuous_get(uint16_t port) { return get_mode(port, &ReceiveFilter::promiscuous); }
int rte_eth_allmulticast_enable(uint16_t port) { return set_mode(port, &ReceiveFilter::all_multicast, true); }
int rte_eth_allmulticast_disable(uint16_t port) { return set_mode(port, &ReceiveFilter::all_multicast, false); }
int rte_eth_allmulticast_get(uint16_t port) { return get_mode(port, &ReceiveFilter::all_multicast); }

int rte_eth_macaddr_get(uint16_t port, rte_ether_addr* address) {
    return on_port(port, [&](EthPort& eth) {
        required(address, "the address") = std::bit_cast<rte_ether_addr>(eth.port.mac_address());
    });
}

int rte_eth_dev_default_mac_addr_set(uint16_t port, rte_ether_addr* address) {
    return call<&EthPort::set_address>(port, address);
}

// DPDK's mlx5 has no pools either, and takes the number of any that a card could have.
int rte_eth_dev_mac_addr_add(uint16_t port, rte_ether_addr* address, uint32_t pool) {
    return on_port(port, [&](EthPort& eth) {
        if (pool >= 64) throw Error{EINVAL, format("there is no pool {} of addresses", pool), "give 0"};
        eth.add_address(address);
    });
}

int rte_eth_dev_mac_addr_remove(uint16_t port, rte_ether_addr* address) {
    return call<&EthPort::remove_address>(port, address);
}
int rte_eth_dev_set_mc_addr_list(uint16_t port, rte_ether_addr* addresses, uint32_t count) {
    return call<&EthPort::set_groups>(port, addresses, count);
}
int rte_eth_dev_vlan_filter(uint16_t port, uint16_t vlan, int on) {
    return call<&EthPort::filter_vlan>(port, vlan, on);
}

int rte_eth_dev_get_mtu(uint16_t port, uint16_t* mtu) {
    return on_port(port, [&](EthPort& eth) {
        required(mtu, "the MTU") = eth.conf.rxmode.mtu != 0 ? eth.conf.rxmode.mtu : eth.port.mtu();
    });
}

int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu) { return call<&EthPort::set_mtu>(port, mtu); }
int rte_eth_dev_flow_ctrl_get(uint16_t port, rte_eth_fc_conf* conf) { return call<&EthPort::get_pause>(port, conf); }
int rte_eth_dev_flow_ctrl_set(uint16_t port, rte_eth_fc_conf* conf) { return call<&EthPort::set_pause>(port, conf); }
int rte_eth_dev_rss_hash_update(uint16_t port, rte_eth_rss_conf* conf) { return call<&EthPort::set_hash>(port, conf); }
int rte_eth_dev_rss_hash_conf_get(uint16_t port, rte_eth_rss_conf* conf) {
    return call<&EthPort::get_hash>(port, conf);
}
int rte_eth_dev_rss_reta_update(uint16_t port, rte_eth_rss_reta_entry64* groups, uint16_t size) {
    return call<&EthPort::set_reta>(port, groups, size);
}
int rte_eth_dev_rss_reta_query(uint16_t port, rte_eth_rss_reta_entry64* groups, uint16_t size) {
    return call<&EthPort::get_reta>(port, groups, size);
}
int rte_eth_dev_set_link_up(uint16_t port) { return call<&EthPort::set_link>(port, true); }
int rte_eth_dev_set_link_down(uint16_t port) { return call<&EthPort::set_link>(port, false); }
int rte_eth_link_get_nowait(uint16_t port, rte_eth_link* link) { return call<&EthPort::get_link>(port, link); }
int rte_eth_link_get(uint16_t port, rte_eth_link* link) { return rte_eth_link_get_nowait(port, link); }

const char* rte_eth_link_speed_to_str(uint32_t speed) {
    static constexpr std::pair<std::uint32_t, const char*> names[] = {{0, "None"},
                                                                      {10, "10 Mbps"},
                                                                      {100, "100 Mbps"},
                                                                      {1000, "1 Gbps"},
                                                                      {2500, "2.5 Gbps"},
                                                                      {5000, "5 Gbps"},
                                                                      {10000, "10 Gbps"},
                                                                      {20000, "20 Gbps"},
                                                                      {25000, "25 Gbps"},
                                                                      {40000, "40 Gbps"},
                                                                      {50000, "50 Gbps"},
                                                                      {56000, "56 Gbps"},
                                                                      {100000, "100 Gbps"},
                                                                      {200000, "200 Gbps"},
                                                                      {400000, "400 Gbps"},
                                                                      {800000, "800 Gbps"},
                                                                      {RTE_ETH_SPEED_NUM_UNKNOWN, "Unknown"}};
    for (const auto& [megabits, name] : names) {
        if (megabits == speed) return name;
    }
    return "Invalid";
}

int rte_eth_link_to_str(char* text, size_t size, const rte_eth_link* link) {
    if (text == nullptr || size == 0 || link == nullptr) return -EINVAL;
    if (link->link_status == RTE_ETH_LINK_DOWN) return std::snprintf(text, size, "Link down");
    return std::snprintf(text, size, "Link up at %s %s %s", rte_eth_link_speed_to_str(link->link_speed),
                         link->link_duplex != 0 ? "FDX" : "HDX", link->link_autoneg != 0 ? "Autoneg" : "Fixed");
}

int rte_eth_read_clock(uint16_t port, uint64_t* clock) { return call<&EthPort::read_clock>(port, clock); }

int rte_eth_set_queue_rate_limit(uint16_t port, uint16_t queue, uint32_t megabits) {
    return call<&EthPort::set_rate>(port, queue, megabits);
}

int rte_eth_timesync_enable(uint16_t port) { return call<&EthPort::note_send_times>(port, true); }
int rte_eth_timesync_disable(uint16_t port) { return call<&EthPort::note_send_times>(port, false); }
int rte_eth_timesync_read_tx_timestamp(uint16_t port, timespec* time) {
    return call<&EthPort::take_send_time>(port, time);
}
int rte_eth_timesync_read_time(uint16_t port, timespec* time) { return call<&EthPort::read_time>(port, time); }

int rte_eth_stats_get(uint16_t port, rte_eth_stats* stats) {
    return on_port(port, [&](EthPort& eth) { fill_stats(eth.port.stats(), required(stats, "the statistics"), stats); });
}

int rte_eth_stats_reset(uint16_t port) { return call<&EthPort::reset_stats>(port); }
int rte_eth_xstats_reset(uint16_t port) { return rte_eth_stats_reset(port); }

int rte_eth_xstats_get(uint16_t port, rte_eth_xstat* values, unsigned count) {
    return on_port(port, [&](EthPort& eth) { return list_xstats(eth.port.xstats(), values, count); });
}

int rte_eth_xstats_get_names(uint16_t port, rte_eth_xstat_name* names, unsigned count) {
    return on_port(port, [&](EthPort& eth) { return list_xstats(eth.port.xstats(), names, count); });
}

int rte_eth_xstats_get_id_by_name(uint16_t port, const char* name, uint64_t* id) {
    return on_port(port, [&](EthPort& eth) {
        const std::vector<NamedCounter> counters = eth.port.xstats();
        const auto found = std::ranges::find(counters, &required(name, "the name"), &NamedCounter::name);
        if (found == counters.end()) return -EINVAL;
        required(id, "the id") = found - counters.begin();
        return 0;
    });
}

int rte_eth_xstats_get_by_id(uint16_t port, const uint64_t* ids, uint64_t* values, unsigned count) {
    return on_port(port, [&](EthPort& eth) {
        const std::vector<NamedCounter> counters = eth.port.xstats();
        if (ids == nullptr) return list_xstats(counters, values, count);
        for (unsigned i = 0; i < count; ++i) {
            if (ids[i] >= counters.size()) throw Error{EINVAL, format("{} has no counter {}", eth.name(), ids[i])};
            (&required(values, "the values"))[i] = counters[ids[i]].value;
        }
        return std::size_t{count};
    });
}
