// Finding the headers of a frame in software.
#pragma once

#include <cstdint>
#include <span>

#include <millrace/packet_type.hpp>

namespace millrace {

/// One stack of headers: the frame's own, or those within its tunnel. Offsets count from the start of the frame.
/// A header that is missing, cut short or malformed has the length 0, and so have all after it.
struct Layers {
    std::uint32_t offset = 0;
    std::uint32_t l2_length = 0;  ///< with VLAN tags
    std::uint32_t l3_length = 0;  ///< with options and extension headers
    std::uint32_t l4_length = 0;  ///< of TCP, UDP, SCTP, ICMP or IGMP; 0 in a fragment
    /// Where the IP packet says that it ends: before any padding, and past the bytes given if those are cut short.
    std::uint32_t end = 0;
    /// Where the address of the last hop lies, which an IPv6 routing header can move out of the IP header.
    std::uint32_t destination_offset = 0;
    std::uint8_t ip_version = 0;  ///< 4, 6, or 0 for none
    std::uint8_t protocol = 0;    ///< of what follows the IP headers
    bool is_fragment = false;

    constexpr std::uint32_t l3_offset() const noexcept { return offset + l2_length; }
    constexpr std::uint32_t l4_offset() const noexcept { return l3_offset() + l3_length; }
    constexpr std::uint32_t payload_offset() const noexcept { return l4_offset() + l4_length; }
};

struct ParsedFrame {
    std::uint32_t packet_type = ptype::unknown;
    Layers outer;
    std::uint32_t tunnel_length = 0;  ///< of the VXLAN, Geneve or GRE header
    Layers inner;
};

/// Safe on any bytes. It follows eight VLAN tags, and one tunnel: IP in IP, GRE, or VXLAN or Geneve on their assigned
/// UDP ports. For a chained packet, pass the first segment, which must then hold the headers.
ParsedFrame parse_frame(std::span<const std::uint8_t> frame) noexcept;

}  // namespace millrace
