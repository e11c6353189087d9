// A frame as steering sees it: the device's match parameter, fte_match_param.
#pragma once

#include <array>

#include "packet/headers.hpp"

namespace simcard {

/// Byte offsets. They are written out here, not taken from the driver's layouts, as a second opinion on them.
namespace match {
inline constexpr unsigned section_size = 64, outer = 0, misc = 64, inner = 128, misc2 = 192, misc3 = 256, size = 512;

// In the outer and inner sections.
inline constexpr unsigned source_mac = 0, ethertype = 6, destination_mac = 8, vlan = 14, protocol = 16,
                          traffic_class = 17, flags = 18, tcp_flags = 19, tcp_ports = 20, header_words = 26,
                          hop_limit = 27, udp_ports = 28, source_ip = 32, destination_ip = 48, ipv4_within = 12;
inline constexpr std::uint8_t has_customer_tag = 0x80, has_service_tag = 0x40, is_fragment = 0x20, version_bits = 0x1e;

inline constexpr unsigned gre_flags = misc, source_queue = misc + 1, source_port = misc + 6, second_vlan = misc + 8,
                          second_vlan_kinds = misc + 12, gre_protocol = misc + 14, gre_key = misc + 16,
                          vxlan_vni = misc + 20, geneve_vni = misc + 24, geneve_options = misc + 37,
                          geneve_protocol = misc + 38, outer_flow_label = misc + 28, inner_flow_label = misc + 32,
                          outer_esp_spi = misc + 48;
inline constexpr unsigned label = misc2, label_over_gre = misc2 + 8, label_over_udp = misc2 + 12,
                          register_c_7 = misc2 + 16, register_a = misc2 + 48;
inline constexpr unsigned icmp_data = misc3 + 24, icmp6_data = misc3 + 28, icmp_type = misc3 + 32,
                          icmp6_type = misc3 + 34, gtpu_teid = misc3 + 40, gtpu_type = misc3 + 44,
                          gtpu_flags = misc3 + 45;
}  // namespace match

struct alignas(8) MatchKey : std::array<std::uint8_t, match::size> {};

MatchKey make_match_key(Bytes frame, const Headers& headers);

}  // namespace simcard
