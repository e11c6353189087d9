// What can be read and changed while a port runs.
#include <bit>
#include <numeric>

#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

constexpr std::pair<HashType, std::uint64_t> hash_names[] = {
    {HashType::ipv4, RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER},
    {HashType::ipv4_tcp, RTE_ETH_RSS_NONFRAG_IPV4_TCP},
    {HashType::ipv4_udp, RTE_ETH_RSS_NONFRAG_IPV4_UDP},
    {HashType::ipv6, RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_FRAG_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_OTHER | RTE_ETH_RSS_IPV6_EX},
    {HashType::ipv6_tcp, RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_IPV6_TCP_EX},
    {HashType::ipv6_udp, RTE_ETH_RSS_NONFRAG_IPV6_UDP | RTE_ETH_RSS_IPV6_UDP_EX},
};

MacAddress native_address(const rte_ether_addr* address) {
    return std::bit_cast<MacAddress>(required(address, "the address"));
}

template <typename Change>
int change_filter(unsigned port, const Change& change) {
    return on_port(port, [&](EthPort& eth) {
        ReceiveFilter filter = eth.port.filter();
        change(filter);
        eth.port.set_filter(filter);
    });
}

int set_mode(unsigned port, bool ReceiveFilter::*mode, bool on) {
    return change_filter(port, [&](ReceiveFilter& filter) { filter.*mode = on; });
}

int get_mode(unsigned port, bool ReceiveFilter::*mode) {
    return or_minus_one([&] { return port_at(port).port.filter().*mode; });
}

EthPort& with_rss(EthPort& eth) {
    if (eth.port.info().hash_types == HashType::none) throw Error{ENOTSUP, format("{} has no RSS", eth.name())};
    return eth;
}

EthPort& spreading(EthPort& eth) {
    if (with_rss(eth).conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS) return eth;
    throw Error{ENOTSUP, format("{} has RSS off", eth.name()), "configure it with RTE_ETH_MQ_RX_RSS"};
}

std::vector<std::uint16_t> repeated(const std::vector<std::uint16_t>& table, std::size_t size) {
    std::vector<std::uint16_t> longer(size);
    for (std::size_t i = 0; i < size; ++i) longer[i] = table[i % table.size()];
    return longer;
}

void check_reta_request(const EthPort& eth, const rte_eth_rss_reta_entry64* groups, unsigned size, unsigned most) {
    if (size == 0 || size > most || eth.port.queue_count(Direction::rx) == 0) {
        throw Error{EINVAL, format("{} has no RSS table of {} entries", eth.name(), size),
                    format("configure it, and give 1 to {}", most)};
    }
    const std::span all{&required(groups, "the table"), (size - 1) / RTE_ETH_RETA_GROUP_SIZE + 1};
    if (std::ranges::none_of(all, &rte_eth_rss_reta_entry64::mask))
        throw Error{EINVAL, "no entry of the RSS table is chosen", "set their bits in the masks"};
}

bool holds(const std::vector<MacAddress>& list, const MacAddress& address) {
    return std::ranges::find(list, address) != list.end();
}

MacAddress non_zero(const rte_ether_addr* address) {
    if (native_address(address) != MacAddress{}) return native_address(address);
    throw Error{EINVAL, "a port cannot listen to the address 00:00:00:00:00:00"};
}

Error listed_already(int number, const EthPort& eth, const MacAddress& address) {
    return {number, format("{} listens to {} already", eth.name(), address.to_string()), "remove it first"};
}

// The entry for place `index`, if its group's mask selects it.
std::uint16_t* selected(rte_eth_rss_reta_entry64* groups, unsigned index) {
    rte_eth_rss_reta_entry64& group = groups[index / RTE_ETH_RETA_GROUP_SIZE];
    const unsigned place = index % RTE_ETH_RETA_GROUP_SIZE;
    return (group.mask >> place & 1) != 0 ? &group.reta[place] : nullptr;
}

// DPDK's way with lists: the length is returned, and the list is written only if it has the room.
template <typename Entry, typename Fill>
int list_xstats(unsigned port, Entry* list, unsigned room, const Fill& fill) {
    return on_port(port, [&](EthPort& eth) {
        const std::vector<NamedCounter> counters = eth.port.xstats();
        for (std::size_t i = 0; list != nullptr && room >= counters.size() && i < counters.size(); ++i)
            fill(list[i], i, counters[i]);
        return counters.size();
    });
}

}  // namespace

HashType dpdk::to_hash_types(std::uint64_t bits) noexcept {
    HashType types = HashType::none;
    for (const auto& [type, names] : hash_names) {
        if ((bits & names) != 0) types = types | type;
    }
    return types;
}

std::uint64_t dpdk::to_rss_bits(HashType types) noexcept {
    std::uint64_t bits = 0;
    for (const auto& [type, names] : hash_names) {
        if (has(types, type)) bits |= names;
    }
    return bits;
}

// As in DPDK's mlx5, the even spread has the full size until the queues are made, and then the least that is even.
std::vector<std::uint16_t> EthPort::visible_reta() const {
    const std::size_t count = port.queue_count(Direction::rx);
    if (!reta.empty() || count == 0) return reta;
    std::vector<std::uint16_t> queues(count);
    std::iota(queues.begin(), queues.end(), 0);
    const std::size_t most = largest_reta(port.info());
    return repeated(queues, started_since_configure && std::has_single_bit(count) ? std::min(count, most) : most);
}

RssConfig EthPort::checked_rss(const rte_eth_rss_conf& asked) const {
    const DeviceInfo& info = port.info();
    if (const std::uint64_t missing = asked.rss_hf & ~to_rss_bits(info.hash_types); missing != 0) {
        throw Error{EINVAL, format("{} lacks the hash types {:#x}", name(), missing),
                    "mask rss_hf with flow_type_rss_offloads"};
    }
    RssConfig checked{.types = to_hash_types(asked.rss_hf)};
    if (asked.rss_key == nullptr || info.hash_types == HashType::none) return checked;
    // Drivers with one size of key have long let programs leave the length out.
    if (asked.rss_key_len != 0 && asked.rss_key_len != info.rss_key_bytes) {
        throw Error{EINVAL, format("{} cannot use an RSS key of {} bytes", name(), asked.rss_key_len),
                    format("give {} bytes", info.rss_key_bytes)};
    }
    checked.key.assign(asked.rss_key, asked.rss_key + info.rss_key_bytes);
    return checked;
}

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
    return on_port(port, [&](EthPort& eth) {
        const MacAddress own = native_address(address);
        if (!own.is_multicast() && holds(eth.port.filter().addresses, own)) throw listed_already(EEXIST, eth, own);
        eth.port.set_mac_address(own);
    });
}

// DPDK's mlx5 has no pools either, and takes the number of any that a card could have.
int rte_eth_dev_mac_addr_add(uint16_t port, rte_ether_addr* address, uint32_t pool) {
    return change_filter(port, [&](ReceiveFilter& filter) {
        const EthPort& eth = port_at(port);
        const MacAddress added = non_zero(address);
        if (pool >= 64) throw Error{EINVAL, format("there is no pool {} of addresses", pool), "give 0"};
        if (holds(eth.groups, added)) throw listed_already(EADDRINUSE, eth, added);
        if (added != eth.port.mac_address() && !holds(filter.addresses, added)) filter.addresses.push_back(added);
    });
}

int rte_eth_dev_mac_addr_remove(uint16_t port, rte_ether_addr* address) {
    return change_filter(port, [&](ReceiveFilter& filter) {
        if (native_address(address) == port_at(port).port.mac_address())
            throw Error{EADDRINUSE, "a port's own address cannot be removed"};
        if (!holds(port_at(port).groups, native_address(address)))
            std::erase(filter.addresses, native_address(address));
    });
}

int rte_eth_dev_set_mc_addr_list(uint16_t port, rte_ether_addr* addresses, uint32_t count) {
    return on_port(port, [&](EthPort& eth) {
        if (const unsigned most = eth.port.info().max_addresses; count > most) {
            throw Error{ENOSPC, format("{} cannot listen to {} groups", eth.name(), count),
                        format("give {} at most, or use all-multicast mode", most)};
        }
        ReceiveFilter filter = eth.port.filter();
        std::erase_if(filter.addresses, [&](const MacAddress& each) { return holds(eth.groups, each); });
        const MacAddress own = eth.port.mac_address();
        std::vector<MacAddress> groups;
        for (unsigned i = 0; i < count; ++i) {
            const MacAddress group = groups.emplace_back(non_zero(addresses + i));
            if (group == own || holds(filter.addresses, group)) throw listed_already(EADDRINUSE, eth, group);
            filter.addresses.push_back(group);
        }
        eth.port.set_filter(filter);
        eth.groups = std::move(groups);
    });
}

int rte_eth_dev_vlan_filter(uint16_t port, uint16_t vlan, int on) {
    return change_filter(port, [&](ReceiveFilter& filter) {
        if ((port_at(port).conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) == 0) {
            throw Error{ENOSYS, format("port {} filters no VLANs", port),
                        "configure it with RTE_ETH_RX_OFFLOAD_VLAN_FILTER"};
        }
        if (vlan > RTE_ETHER_MAX_VLAN_ID) throw Error{EINVAL, format("{} is no VLAN id", vlan), "give 0 to 4095"};
        std::erase(filter.vlans, vlan);
        if (on != 0) filter.vlans.push_back(vlan);
    });
}

int rte_eth_dev_get_mtu(uint16_t port, uint16_t* mtu) {
    return on_port(port, [&](EthPort& eth) {
        required(mtu, "the MTU") = eth.conf.rxmode.mtu != 0 ? eth.conf.rxmode.mtu : eth.port.mtu();
    });
}

int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu) {
    return on_port(port, [&](EthPort& eth) {
        eth.port.set_mtu(mtu);
        eth.conf.rxmode.mtu = mtu;
    });
}

int rte_eth_dev_flow_ctrl_get(uint16_t port, rte_eth_fc_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        const PauseSettings pause = eth.port.pause();
        const int mode = (pause.receive ? RTE_ETH_FC_RX_PAUSE : 0) | (pause.send ? RTE_ETH_FC_TX_PAUSE : 0);
        required(conf, "the settings") = {static_cast<rte_eth_fc_mode>(mode), pause.autonegotiate};
    });
}

int rte_eth_dev_flow_ctrl_set(uint16_t port, rte_eth_fc_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        const rte_eth_fc_mode mode = required(conf, "the settings").mode;
        eth.port.set_pause({(mode & RTE_ETH_FC_RX_PAUSE) != 0, (mode & RTE_ETH_FC_TX_PAUSE) != 0, conf->autoneg != 0});
    });
}

int rte_eth_dev_rss_hash_update(uint16_t port, rte_eth_rss_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        RssConfig rss = spreading(eth).checked_rss(required(conf, "the settings"));
        const RssConfig earlier = eth.config().rss;
        if (rss.key.empty()) rss.key = earlier.key;
        rss.table = earlier.table;
        eth.port.set_rss(rss);
    });
}

int rte_eth_dev_rss_hash_conf_get(uint16_t port, rte_eth_rss_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        const RssConfig rss = with_rss(eth).config().rss;
        required(conf, "the settings").rss_hf = to_rss_bits(rss.types);
        if (conf->rss_key == nullptr) return;
        if (rss.key.empty() || conf->rss_key_len < rss.key.size()) {
            throw Error{EINVAL, format("the RSS key of {} cannot be read", eth.name()),
                        "configure the port, and set rss_key_len to its hash_key_size"};
        }
        std::ranges::copy(rss.key, conf->rss_key);
        conf->rss_key_len = rss.key.size();
    });
}

int rte_eth_dev_rss_reta_update(uint16_t port, rte_eth_rss_reta_entry64* groups, uint16_t size) {
    return on_port(port, [&](EthPort& eth) {
        const unsigned most = largest_reta(spreading(eth).port.info());
        check_reta_request(eth, groups, size, most);
        std::vector<std::uint16_t> reta = repeated(eth.visible_reta(), size);
        for (unsigned i = 0; i < size; ++i) {
            if (const std::uint16_t* const entry = selected(groups, i)) reta[i] = *entry;
        }
        RssConfig rss = eth.config().rss;
        rss.table = repeated(reta, std::has_single_bit(size) ? size : most);  // a card indexes it by whole bits
        eth.port.set_rss(rss);
        eth.reta = std::move(reta);
    });
}

int rte_eth_dev_rss_reta_query(uint16_t port, rte_eth_rss_reta_entry64* groups, uint16_t size) {
    return on_port(port, [&](EthPort& eth) {
        const std::vector<std::uint16_t> table = with_rss(eth).visible_reta();
        check_reta_request(eth, groups, size, table.size());
        for (unsigned i = 0; i < size; ++i) {
            if (std::uint16_t* const entry = selected(groups, i)) *entry = table[i];
        }
    });
}

int rte_eth_link_get_nowait(uint16_t port, rte_eth_link* link) {
    return on_port(port, [&](EthPort& eth) {
        const Link now = eth.port.link();
        required(link, "the link") = {now.up && now.megabits == 0 ? RTE_ETH_SPEED_NUM_UNKNOWN : now.megabits,
                                      now.full_duplex, now.autonegotiated, now.up};
    });
}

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

int rte_eth_read_clock(uint16_t port, uint64_t* clock) {
    return on_port(port, [&](EthPort& eth) { required(clock, "the clock") = eth.port.clock().now; });
}

int rte_eth_stats_get(uint16_t port, rte_eth_stats* stats) {
    return on_port(port, [&](EthPort& eth) {
        const PortStats now = eth.port.stats();
        required(stats, "the statistics") = {now.rx.packets, now.tx.packets,  now.rx.bytes,    now.tx.bytes,
                                             now.rx_missed,  now.rx.errors(), now.tx.errors(), now.rx.no_buffers};
        for (std::size_t i = 0; i < RTE_ETHDEV_QUEUE_STAT_CNTRS; ++i) {
            const QueueStats rx = i < now.rx_queues.size() ? now.rx_queues[i] : QueueStats{};
            const QueueStats tx = i < now.tx_queues.size() ? now.tx_queues[i] : QueueStats{};
            stats->q_ipackets[i] = rx.packets;
            stats->q_ibytes[i] = rx.bytes;
            stats->q_errors[i] = rx.errors();
            stats->q_opackets[i] = tx.packets;
            stats->q_obytes[i] = tx.bytes;
        }
    });
}

int rte_eth_stats_reset(uint16_t port) {
    return on_port(port, [](EthPort& eth) { eth.port.reset_stats(); });
}

int rte_eth_xstats_reset(uint16_t port) { return rte_eth_stats_reset(port); }

int rte_eth_xstats_get(uint16_t port, rte_eth_xstat* values, unsigned count) {
    return list_xstats(port, values, count, [](rte_eth_xstat& entry, std::size_t id, const NamedCounter& counter) {
        entry = {id, counter.value};
    });
}

int rte_eth_xstats_get_names(uint16_t port, rte_eth_xstat_name* names, unsigned count) {
    return list_xstats(port, names, count, [](rte_eth_xstat_name& entry, std::size_t, const NamedCounter& counter) {
        rte_strlcpy(entry.name, counter.name.c_str(), sizeof entry.name);
    });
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
    if (ids == nullptr) {
        return list_xstats(port, values, count, [](std::uint64_t& entry, std::size_t, const NamedCounter& counter) {
            entry = counter.value;
        });
    }
    return on_port(port, [&](EthPort& eth) {
        const std::vector<NamedCounter> counters = eth.port.xstats();
        for (unsigned i = 0; i < count; ++i) {
            if (ids[i] >= counters.size()) throw Error{EINVAL, format("{} has no counter {}", eth.name(), ids[i])};
            (&required(values, "the values"))[i] = counters[ids[i]].value;
        }
        return count;
    });
}
