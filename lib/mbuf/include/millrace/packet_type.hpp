// Values of Mbuf::packet_type, numbered as in DPDK. Each layer is a number, not a set of bits: compare under its mask.
// "ext" means with options or extension headers; "ext_unknown", that a card did not say.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
namespace millrace::ptype {

inline constexpr std::uint32_t unknown = 0;

inline constexpr std::uint32_t l2_ether = 0x1;
inline constexpr std::uint32_t l2_ether_timesync = 0x2;
inline constexpr std::uint32_t l2_ether_arp = 0x3;
inline constexpr std::uint32_t l2_ether_lldp = 0x4;
inline constexpr std::uint32_t l2_ether_vlan = 0x6;
inline constexpr std::uint32_t l2_ether_qinq = 0x7;
inline constexpr std::uint32_t l2_ether_mpls = 0xa;
inline constexpr std::uint32_t l2_mask = 0xf;

inline constexpr std::uint32_t l3_ipv4 = 0x10;
inline constexpr std::uint32_t l3_ipv4_ext = 0x30;
inline constexpr std::uint32_t l3_ipv6 = 0x40;
inline constexpr std::uint32_t l3_ipv4_ext_unknown = 0x90;
inline constexpr std::uint32_t l3_ipv6_ext = 0xc0;
inline constexpr std::uint32_t l3_ipv6_ext_unknown = 0xe0;
inline constexpr std::uint32_t l3_mask = 0xf0;

inline constexpr std::uint32_t l4_tcp = 0x100;
inline constexpr std::uint32_t l4_udp = 0x200;
inline constexpr std::uint32_t l4_frag = 0x300;
inline constexpr std::uint32_t l4_sctp = 0x400;
inline constexpr std::uint32_t l4_icmp = 0x500;
inline constexpr std::uint32_t l4_nonfrag = 0x600;
inline constexpr std::uint32_t l4_igmp = 0x700;
inline constexpr std::uint32_t l4_mask = 0xf00;

inline constexpr std::uint32_t tunnel_ip = 0x1000;
inline constexpr std::uint32_t tunnel_gre = 0x2000;
inline constexpr std::uint32_t tunnel_vxlan = 0x3000;
inline constexpr std::uint32_t tunnel_nvgre = 0x4000;
inline constexpr std::uint32_t tunnel_geneve = 0x5000;
inline constexpr std::uint32_t tunnel_mask = 0xf000;

inline constexpr std::uint32_t inner_l2_ether = 0x10000;
inline constexpr std::uint32_t inner_l2_ether_vlan = 0x20000;
inline constexpr std::uint32_t inner_l2_ether_qinq = 0x30000;
inline constexpr std::uint32_t inner_l2_mask = 0xf0000;

inline constexpr std::uint32_t inner_l3_ipv4 = 0x100000;
inline constexpr std::uint32_t inner_l3_ipv4_ext = 0x200000;
inline constexpr std::uint32_t inner_l3_ipv6 = 0x300000;
inline constexpr std::uint32_t inner_l3_ipv4_ext_unknown = 0x400000;
inline constexpr std::uint32_t inner_l3_ipv6_ext = 0x500000;
inline constexpr std::uint32_t inner_l3_ipv6_ext_unknown = 0x600000;
inline constexpr std::uint32_t inner_l3_mask = 0xf00000;

inline constexpr std::uint32_t inner_l4_tcp = 0x1000000;
inline constexpr std::uint32_t inner_l4_udp = 0x2000000;
inline constexpr std::uint32_t inner_l4_frag = 0x3000000;
inline constexpr std::uint32_t inner_l4_sctp = 0x4000000;
inline constexpr std::uint32_t inner_l4_icmp = 0x5000000;
inline constexpr std::uint32_t inner_l4_nonfrag = 0x6000000;
inline constexpr std::uint32_t inner_l4_mask = 0xf000000;

}  // namespace millrace::ptype
#pragma GCC visibility pop
