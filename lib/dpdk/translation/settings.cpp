// What can be read and changed while a port runs.
#include <bit>

#include "eth_port.hpp"

namespace millrace::dpdk {

namespace {

MacAddress native_address(const rte_ether_addr* address) {
    return std::bit_cast<MacAddress>(required(address, "the address"));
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

void change_filter(Port& port, const auto& change) {
    ReceiveFilter filter = port.filter();
    change(filter);
    port.set_filter(filter);
}

}  // namespace

void EthPort::set_mode(bool ReceiveFilter::*mode, bool on) {
    change_filter(port, [&](ReceiveFilter& filter) { filter.*mode = on; });
}

void EthPort::set_address(const rte_ether_addr* address) {
    const MacAddress own = native_address(address);
    if (!own.is_multicast() && holds(port.filter().addresses, own)) throw listed_already(EEXIST, *this, own);
    port.set_mac_address(own);
}

void EthPort::add_address(const rte_ether_addr* address) {
    const MacAddress added = non_zero(address);
    if (holds(groups, added)) throw listed_already(EADDRINUSE, *this, added);
    if (added == port.mac_address() || holds(port.filter().addresses, added)) return;
    change_filter(port, [&](ReceiveFilter& filter) { filter.addresses.push_back(added); });
}

void EthPort::remove_address(const rte_ether_addr* address) {
    const MacAddress removed = native_address(address);
    if (removed == port.mac_address()) throw Error{EADDRINUSE, "a port's own address cannot be removed"};
    if (holds(groups, removed)) return;
    change_filter(port, [&](ReceiveFilter& filter) { std::erase(filter.addresses, removed); });
}

void EthPort::set_groups(const rte_ether_addr* addresses, std::uint32_t count) {
    if (const unsigned most = port.info().max_addresses; count > most) {
        throw Error{ENOSPC, format("{} cannot listen to {} groups", name(), count),
                    format("give {} at most, or use all-multicast mode", most)};
    }
    const MacAddress own = port.mac_address();
    std::vector<MacAddress> wanted;
    change_filter(port, [&](ReceiveFilter& filter) {
        std::erase_if(filter.addresses, [&](const MacAddress& each) { return holds(groups, each); });
        for (unsigned i = 0; i < count; ++i) {
            const MacAddress group = wanted.emplace_back(non_zero(addresses + i));
            if (group == own || holds(filter.addresses, group)) throw listed_already(EADDRINUSE, *this, group);
            filter.addresses.push_back(group);
        }
    });
    groups = std::move(wanted);
}

void EthPort::filter_vlan(std::uint16_t vlan, int on) {
    if ((conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) == 0)
        throw Error{ENOSYS, format("{} filters no VLANs", name()), "configure it with RTE_ETH_RX_OFFLOAD_VLAN_FILTER"};
    if (vlan > RTE_ETHER_MAX_VLAN_ID) throw Error{EINVAL, format("{} is no VLAN id", vlan), "give 0 to 4095"};
    change_filter(port, [&](ReceiveFilter& filter) {
        std::erase(filter.vlans, vlan);
        if (on != 0) filter.vlans.push_back(vlan);
    });
}

void EthPort::set_mtu(std::uint16_t mtu) {
    port.set_mtu(mtu);
    conf.rxmode.mtu = mtu;
}

void EthPort::get_pause(rte_eth_fc_conf* settings) const {
    const PauseSettings pause = port.pause();
    const int mode = (pause.receive ? RTE_ETH_FC_RX_PAUSE : 0) | (pause.send ? RTE_ETH_FC_TX_PAUSE : 0);
    required(settings, "the settings") = {.mode = static_cast<rte_eth_fc_mode>(mode), .autoneg = pause.autonegotiate};
}

void EthPort::set_pause(const rte_eth_fc_conf* settings) {
    const rte_eth_fc_mode mode = required(settings, "the settings").mode;
    port.set_pause({(mode & RTE_ETH_FC_RX_PAUSE) != 0, (mode & RTE_ETH_FC_TX_PAUSE) != 0, settings->autoneg != 0});
}

void EthPort::get_link(rte_eth_link* link) const {
    const Link now = port.link();
    required(link, "the link") = {};
    link->link_speed = now.up && now.megabits == 0 ? RTE_ETH_SPEED_NUM_UNKNOWN : now.megabits;
    link->link_duplex = now.full_duplex;
    link->link_autoneg = now.autonegotiated;
    link->link_status = now.up;
}

static timespec as_timespec(std::uint64_t nanoseconds) {
    return {static_cast<time_t>(nanoseconds / std::nano::den), static_cast<long>(nanoseconds % std::nano::den)};
}

void EthPort::read_time(timespec* time) const {
    const PortClock clock = port.clock();
    required(time, "the time") = as_timespec(clock.to_nanoseconds(clock.now));
}

int EthPort::take_send_time(timespec* time) const {
    timespec& out = required(time, "the time");
    SendTime left{};
    if (port.tx(0).take_send_times({&left, 1}) == 0) return -EINVAL;  // programs ask until it is there
    out = as_timespec(port.clock().to_nanoseconds(left.ticks));
    return 0;
}

}  // namespace millrace::dpdk
