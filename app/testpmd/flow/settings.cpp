#include "flow/settings.hpp"

#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

flow::Pattern link_of(const TunnelSettings& tunnel) {
    const std::uint16_t type = tunnel.ipv6 ? ether_type::ipv6 : ether_type::ipv4;
    if (!tunnel.tci) return {flow::Eth{tunnel.destination_mac, tunnel.source_mac, type}};
    const std::uint16_t tci = *tunnel.tci;
    return {flow::Eth{tunnel.destination_mac, tunnel.source_mac},
            flow::Vlan{static_cast<std::uint16_t>(tci & 0xfff), static_cast<std::uint8_t>(tci >> 13),
                       (tci & 0x1000) != 0, type}};
}

void read_ip(Cursor& cursor, bool ipv6, Ipv4Address& four, Ipv6Address& six) {
    if (ipv6) six = cursor.value({"<address>"}, Ipv6Address::parse);
    if (!ipv6) four = cursor.value({"<address>"}, Ipv4Address::parse);
}

}  // namespace

std::vector<std::uint8_t> TunnelSettings::ethernet() const { return flow::headers(link_of(*this)); }

std::vector<std::uint8_t> TunnelSettings::headers(const flow::Pattern& rest) const {
    flow::Pattern all = link_of(*this);
    if (ipv6)
        all.emplace_back(
            flow::Ipv6{.source = source6, .destination = destination6, .traffic_class = tos, .hop_limit = ttl});
    if (!ipv6)
        all.emplace_back(
            flow::Ipv4{.source = source4, .destination = destination4, .type_of_service = tos, .time_to_live = ttl});
    all.insert(all.end(), rest.begin(), rest.end());
    return flow::headers(all);
}

TunnelSettings read_tunnel(Cursor& cursor, bool tagged) {
    constexpr std::uint32_t last_id = 0xffffff, last_label = 0xfffff;
    TunnelSettings tunnel;
    if (tagged) tunnel.tci = 0;
    while (!cursor.at_end()) {
        const std::string_view key = cursor.choose({"ip-version", "vni", "tni", "label", "udp-src", "udp-dst", "ip-tos",
                                                    "ip-ttl", "ip-src", "ip-dst", "vlan-tci", "eth-src", "eth-dst"});
        if (key == "ip-version") tunnel.ipv6 = cursor.choose({"ipv4", "ipv6"}) == "ipv6";
        if (is_listed(key, "vni tni label")) tunnel.id = cursor.number(key, key == "label" ? last_label : last_id);
        if (key.starts_with("udp"))
            (key == "udp-src" ? tunnel.source_port : tunnel.destination_port) = cursor.number("port", UINT16_MAX);
        if (key == "ip-tos") tunnel.tos = cursor.number("tos", UINT8_MAX);
        if (key == "ip-ttl") tunnel.ttl = cursor.number("ttl", UINT8_MAX);
        if (key == "ip-src") read_ip(cursor, tunnel.ipv6, tunnel.source4, tunnel.source6);
        if (key == "ip-dst") read_ip(cursor, tunnel.ipv6, tunnel.destination4, tunnel.destination6);
        if (key == "vlan-tci") tunnel.tci = cursor.number("tci", UINT16_MAX);
        if (key.starts_with("eth"))
            (key == "eth-src" ? tunnel.source_mac : tunnel.destination_mac) =
                cursor.value({"<mac>"}, MacAddress::parse);
    }
    return tunnel;
}

}  // namespace millrace::testpmd
