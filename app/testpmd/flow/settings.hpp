// What "set" commands prepare for the actions of later rules, as in DPDK.
#pragma once

#include <map>

#include <millrace/flow.hpp>

namespace millrace::testpmd {

/// Of "set vxlan" and its like.
struct TunnelSettings {
    /// Ethernet and IP, and then `rest`.
    std::vector<std::uint8_t> headers(const flow::Pattern& rest) const;
    std::vector<std::uint8_t> ethernet() const;

    bool ipv6 = false;
    MacAddress source_mac{}, destination_mac = MacAddress::broadcast();
    Ipv4Address source4{{127, 0, 0, 1}}, destination4{{255, 255, 255, 255}};
    Ipv6Address source6 = Ipv6Address::parse("::1"), destination6 = Ipv6Address::parse("::1111");
    std::optional<std::uint16_t> tci;
    std::uint8_t tos = 0, ttl = 0;
    std::uint16_t source_port = 0, destination_port = 0;
    std::uint32_t id = 0;  // the VNI, TNI or label
};

struct FlowSettings {
    static constexpr unsigned lists = 8;

    std::array<std::vector<std::uint8_t>, lists> raw_encap, raw_decap;
    /// The queue that each list of sample actions names.
    std::array<std::optional<unsigned>, lists> samples;
    /// By the action that uses them, such as "vxlan_encap".
    std::map<std::string, TunnelSettings, std::less<>> tunnels;
};

}  // namespace millrace::testpmd
