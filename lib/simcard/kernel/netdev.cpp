#include "kernel/netdev.hpp"

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include <algorithm>

#include "board/interface.hpp"

namespace simcard {
namespace {

using millrace::format;

template <typename Test>
Port* find_port(Test test) {
    const std::span ports = board().used_ports();
    const auto found =
        std::ranges::find_if(ports, [&](const Port& port) { return port.interface_index != 0 && test(port); });
    return found == ports.end() ? nullptr : &*found;
}

Port* port_named(std::string_view name) {
    return find_port([&](const Port& port) { return interface_name(port.index) == name; });
}

using Statistics = std::vector<std::pair<std::string, std::uint64_t>>;

void add_vport_statistics(Statistics& all, const char* side, const Direction& direction) {
    for (const auto& [kind, traffic] : {std::pair{"unicast", &direction.unicast},
                                        {"multicast", &direction.multicast},
                                        {"broadcast", &direction.broadcast}}) {
        all.emplace_back(format("{}_vport_{}_packets", side, kind), traffic->frames);
        all.emplace_back(format("{}_vport_{}_bytes", side, kind), traffic->bytes_with_fcs());
    }
}

// The first counters are the kernel's own, and miss what programs send and receive. A VF cannot see the port's.
Statistics statistics(const Port& port) {
    const PortCounters& counters = port.counters;
    Statistics all{{"rx_packets", counters.to_kernel},
                   {"tx_packets", counters.from_kernel},
                   {"rx_wqe_err", 0},
                   {"rx_out_of_buffer", counters.kernel_out_of_buffer}};
    add_vport_statistics(all, "rx", counters.received);
    add_vport_statistics(all, "tx", counters.sent);
    if (settings().role != Role::physical) return all;
    const std::uint64_t arrived = counters.received.frames() + counters.turned_away.frames;
    const Statistics physical{
        {"tx_packets_phy", counters.sent.frames()},
        {"rx_packets_phy", arrived},
        {"rx_crc_errors_phy", 0},
        {"tx_bytes_phy", counters.sent.bytes() + fcs_length * counters.sent.frames()},
        {"rx_bytes_phy", counters.received.bytes() + counters.turned_away.bytes + fcs_length * arrived},
        {"tx_multicast_phy", counters.sent.multicast.frames},
        {"tx_broadcast_phy", counters.sent.broadcast.frames},
        {"rx_multicast_phy", counters.received.multicast.frames},
        {"rx_broadcast_phy", counters.received.broadcast.frames},
        {"rx_in_range_len_errors_phy", 0},
        {"rx_out_of_range_len_phy", 0},
        {"rx_oversize_pkts_phy", port.dropped(Drop::oversize)},
        {"rx_symbol_err_phy", 0},
        {"tx_mac_control_phy", 0},
        {"rx_mac_control_phy", counters.pause_frames},
        {"rx_pause_ctrl_phy", counters.pause_frames},
        {"tx_pause_ctrl_phy", 0},
        {"rx_discards_phy", port.dropped(Drop::discard)},
        {"tx_discards_phy", port.dropped(Drop::send_link_down)},
        {"tx_errors_phy", port.dropped(Drop::send_oversize)},
        {"link_down_events_phy", port.flaps}};
    all.insert(all.end(), physical.begin(), physical.end());
    return all;
}

template <std::size_t N>
void set_text(char (&field)[N], std::string_view text) {
    text.copy(field, N - 1);
}

void driver_info(const Port& port, ethtool_drvinfo& info) {
    info = {.cmd = info.cmd, .n_stats = static_cast<std::uint32_t>(statistics(port).size())};
    set_text(info.driver, "mlx5_core");
    set_text(info.fw_version, format("{} ({})", firmware_version(), model().board_id));
    set_text(info.bus_info, pci_address(port.index));
}

// The first call asks how many words a mask of link modes has. Three masks follow the settings.
void link_settings(const Port& port, ethtool_link_settings& link) {
    constexpr int words = (__ETHTOOL_LINK_MODE_MASK_NBITS + 31) / 32;
    const bool handshake = link.link_mode_masks_nwords != words, up = port.link_up();
    link = {.cmd = link.cmd, .link_mode_masks_nwords = static_cast<std::int8_t>(handshake ? -words : words)};
    if (handshake) return;
    link.speed = up ? model().speed_mbps : SPEED_UNKNOWN;
    link.duplex = up ? DUPLEX_FULL : DUPLEX_UNKNOWN;
    link.port = PORT_DA;
    link.autoneg = AUTONEG_ENABLE;
    auto* masks = reinterpret_cast<std::uint32_t*>(&link + 1);
    std::fill_n(masks, 3 * words, 0);
    for (const auto& [mode, speed] : {std::pair{ETHTOOL_LINK_MODE_Autoneg_BIT, 0U},
                                      {ETHTOOL_LINK_MODE_Pause_BIT, 0},
                                      {ETHTOOL_LINK_MODE_10000baseKR_Full_BIT, 10'000},
                                      {ETHTOOL_LINK_MODE_25000baseCR_Full_BIT, 25'000},
                                      {ETHTOOL_LINK_MODE_100000baseCR4_Full_BIT, 100'000},
                                      {ETHTOOL_LINK_MODE_200000baseCR4_Full_BIT, 200'000}}) {
        if (speed <= model().speed_mbps) masks[words + mode / 32] = masks[mode / 32] |= 1U << mode % 32;
    }
}

int set_pause(Port& port, const ethtool_pauseparam& pause) {
    if (settings().role != Role::physical) return EOPNOTSUPP;
    if (pause.autoneg != 0) return EINVAL;
    port.receive_pause = pause.rx_pause != 0;
    port.send_pause = pause.tx_pause != 0;
    return 0;
}

std::optional<int> statistics_request(const Port& port, std::uint32_t command, void* data) {
    const Statistics all = statistics(port);
    if (command == ETHTOOL_GSSET_INFO) {
        auto& sets = *static_cast<ethtool_sset_info*>(data);
        if (sets.sset_mask != 1U << ETH_SS_STATS) return std::nullopt;
        sets.data[0] = all.size();
    } else if (command == ETHTOOL_GSTRINGS) {
        auto& names = *static_cast<ethtool_gstrings*>(data);
        if (names.string_set != ETH_SS_STATS) return std::nullopt;
        names.len = all.size();
        std::memset(names.data, 0, all.size() * ETH_GSTRING_LEN);
        for (std::size_t i = 0; i < all.size(); ++i) std::ranges::copy(all[i].first, &names.data[i * ETH_GSTRING_LEN]);
    } else {
        auto& values = *static_cast<ethtool_stats*>(data);
        values.n_stats = all.size();
        for (std::size_t i = 0; i < all.size(); ++i) values.data[i] = all[i].second;
    }
    return 0;
}

std::optional<int> ethtool_request(Port& port, void* data) {
    const std::uint32_t command = *static_cast<std::uint32_t*>(data);
    switch (command) {
        case ETHTOOL_GDRVINFO: driver_info(port, *static_cast<ethtool_drvinfo*>(data)); return 0;
        case ETHTOOL_GLINKSETTINGS: link_settings(port, *static_cast<ethtool_link_settings*>(data)); return 0;
        case ETHTOOL_GLINK: static_cast<ethtool_value*>(data)->data = port.link_up() ? 1 : 0; return 0;
        case ETHTOOL_GSET: {
            auto& link = *static_cast<ethtool_cmd*>(data);
            link = {.cmd = command, .duplex = DUPLEX_FULL, .port = PORT_DA, .autoneg = AUTONEG_ENABLE};
            ethtool_cmd_speed_set(&link, port.link_up() ? model().speed_mbps : SPEED_UNKNOWN);
            return 0;
        }
        case ETHTOOL_GPAUSEPARAM:
            *static_cast<ethtool_pauseparam*>(data) = {command, 0, port.receive_pause ? 1U : 0U,
                                                       port.send_pause ? 1U : 0U};
            return 0;
        case ETHTOOL_SPAUSEPARAM: return set_pause(port, *static_cast<ethtool_pauseparam*>(data));
        case ETHTOOL_GSSET_INFO:
        case ETHTOOL_GSTRINGS:
        case ETHTOOL_GSTATS: return statistics_request(port, command, data);
        default: return std::nullopt;
    }
}

/// Calls `visit` with the value of attribute `type` in each link message that is about a port.
template <typename Visit>
void for_link_attribute(std::span<std::uint8_t> messages, unsigned type, Visit visit) {
    int left = static_cast<int>(messages.size());
    for (auto* message = reinterpret_cast<nlmsghdr*>(messages.data()); mnl_nlmsg_ok(message, left);
         message = mnl_nlmsg_next(message, &left)) {
        if (message->nlmsg_type != RTM_NEWLINK && message->nlmsg_type != RTM_SETLINK) continue;
        if (mnl_nlmsg_get_payload_len(message) < sizeof(ifinfomsg)) continue;
        const int index = static_cast<ifinfomsg*>(mnl_nlmsg_get_payload(message))->ifi_index;
        const Port* port = find_port([&](const Port& candidate) { return candidate.interface_index == index; });
        std::uint32_t* value = nullptr;
        for_each_attribute(message, sizeof(ifinfomsg), [&](unsigned found, const nlattr* attribute) {
            void* payload = mnl_attr_get_payload(attribute);
            const std::size_t length = mnl_attr_get_payload_len(attribute);
            if (found == type && length == sizeof *value) value = static_cast<std::uint32_t*>(payload);
            if (found == IFLA_IFNAME && index == 0) {
                port = port_named({static_cast<char*>(payload), strnlen(static_cast<char*>(payload), length)});
            }
        });
        if (port != nullptr && value != nullptr) visit(*value);
    }
}

}  // namespace

std::optional<int> interface_ioctl(unsigned long request, ifreq& interface) {
    Port* port = port_named({interface.ifr_name, strnlen(interface.ifr_name, IFNAMSIZ)});
    if (port == nullptr) return std::nullopt;
    if (request == SIOCETHTOOL) return ethtool_request(*port, interface.ifr_data);
    if (request == SIOCSIFMTU && interface.ifr_mtu > static_cast<int>(limits::max_mtu)) return EINVAL;
    return std::nullopt;
}

void hide_ethtool_family(std::span<std::uint8_t> request) {
    constexpr char family[] = "ethtool";
    if (void* name = memmem(request.data(), request.size(), family, sizeof family)) *static_cast<char*>(name) = '_';
}

void enforce_largest_mtu(std::span<std::uint8_t> requests) {
    for_link_attribute(requests, IFLA_MTU, [](std::uint32_t& mtu) {
        if (mtu > limits::max_mtu) mtu = INT32_MAX;
    });
}

void advertise_largest_mtu(std::span<std::uint8_t> answers) {
    for_link_attribute(answers, IFLA_MAX_MTU, [](std::uint32_t& mtu) { mtu = limits::max_mtu; });
}

}  // namespace simcard
