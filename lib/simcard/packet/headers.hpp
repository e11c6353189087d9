// The card's own view of a frame. It shares nothing with lib/net, so that a mistake there cannot cancel out here.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace simcard {

using Bytes = std::span<const std::uint8_t>;

inline std::uint16_t load16(const std::uint8_t* at) { return at[0] << 8 | at[1]; }
inline std::uint32_t load32(const std::uint8_t* at) { return std::uint32_t{load16(at)} << 16 | load16(at + 2); }
inline std::uint64_t load64(const std::uint8_t* at) { return std::uint64_t{load32(at)} << 32 | load32(at + 4); }
inline void store16(std::uint8_t* at, std::uint32_t value) {
    at[0] = value >> 8;
    at[1] = value;
}
inline void store32(std::uint8_t* at, std::uint32_t value) {
    store16(at, value >> 16);
    store16(at + 2, value);
}
inline void store64(std::uint8_t* at, std::uint64_t value) {
    store32(at, value >> 32);
    store32(at + 4, value);
}

inline constexpr std::uint16_t customer_tag = 0x8100, service_tag = 0x88a8, ethertype_ipv4 = 0x0800,
                               ethertype_ipv6 = 0x86dd;

/// One Ethernet, IP and transport header. Offsets count from the start of the whole frame.
struct Layers {
    unsigned l2 = 0, l3 = 0, l4 = 0;
    unsigned payload = 0;  // after the TCP or UDP header
    unsigned end = 0;      // of the IP packet, as its header claims
    bool has_l2 = false;
    unsigned tags = 0;
    std::uint16_t ethertype = 0;
    std::uint8_t ip_version = 0, protocol = 0;
    bool ip_options = false, fragment = false;
    bool has_l4 = false;  // a whole header of `protocol` is there; so in a first fragment too
    bool tcp = false, udp = false;

    unsigned source_address() const { return l3 + (ip_version == 4 ? 12 : 8); }
    unsigned address_length() const { return ip_version == 4 ? 4 : 16; }
};

enum class Tunnel : std::uint8_t { none, vxlan, gre, geneve, gtpu, mpls, ip };

/// Which tunnels a card looks into, besides GRE and VXLAN on its usual port.
struct Parser {
    static constexpr std::uint16_t usual_vxlan_port = 4789;

    bool geneve_and_ip = false, gtpu_and_mpls = false;
    std::vector<std::uint16_t> vxlan_ports{};
};

struct Headers {
    Headers(Bytes frame, const Parser& parser);

    Layers outer, inner;
    Tunnel tunnel = Tunnel::none;
    unsigned tunnel_offset = 0;
    unsigned gre_key_offset = 0;  // 0 without a key
    unsigned label_offset = 0;    // of the first MPLS label; 0 without one
};

}  // namespace simcard
