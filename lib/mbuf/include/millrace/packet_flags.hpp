// Bits of Mbuf::ol_flags, numbered as in DPDK.
#pragma once

#include <cstdint>

/// Set by receive. A checksum that is neither good nor bad was not checked.
namespace millrace::rx_flag {
inline constexpr std::uint64_t vlan = 1U << 0;      ///< vlan_tci is valid
inline constexpr std::uint64_t rss_hash = 1U << 1;  ///< hash.rss is valid
inline constexpr std::uint64_t flagged = 1U << 2;   ///< a flow rule flagged or marked the packet
inline constexpr std::uint64_t l4_checksum_bad = 1U << 3;
inline constexpr std::uint64_t ip_checksum_bad = 1U << 4;
inline constexpr std::uint64_t vlan_stripped = 1U << 6;
inline constexpr std::uint64_t ip_checksum_good = 1U << 7;
inline constexpr std::uint64_t l4_checksum_good = 1U << 8;
inline constexpr std::uint64_t mark = 1U << 13;       ///< hash.fdir.hi is a flow rule's mark
inline constexpr std::uint64_t lro = 1U << 16;        ///< several TCP segments; tso_segsz is the mean of their payloads
inline constexpr std::uint64_t timestamp = 1U << 23;  ///< timestamp is valid
}  // namespace millrace::rx_flag

/// Set by the application to ask for work on send. In a tunnel, the flags without "outer" mean the inner packet.
namespace millrace::tx_flag {
inline constexpr std::uint64_t at_time = 1ULL << 24;  ///< not before `timestamp`; needs TxOffload::send_on_timestamp
inline constexpr std::uint64_t tunnel_vxlan = 1ULL << 45;
inline constexpr std::uint64_t tunnel_gre = 2ULL << 45;
inline constexpr std::uint64_t tunnel_geneve = 4ULL << 45;
inline constexpr std::uint64_t tunnel_mask = 15ULL << 45;
inline constexpr std::uint64_t tcp_segmentation = 1ULL << 50;  ///< needs the header lengths and tso_segsz
inline constexpr std::uint64_t report_time = 1ULL << 51;       ///< for TxQueue::take_send_times()
inline constexpr std::uint64_t tcp_checksum = 1ULL << 52;
inline constexpr std::uint64_t udp_checksum = 3ULL << 52;
inline constexpr std::uint64_t l4_checksum_mask = 3ULL << 52;
inline constexpr std::uint64_t ip_checksum = 1ULL << 54;
inline constexpr std::uint64_t ipv4 = 1ULL << 55;
inline constexpr std::uint64_t ipv6 = 1ULL << 56;
inline constexpr std::uint64_t vlan = 1ULL << 57;  ///< insert a tag with vlan_tci
inline constexpr std::uint64_t outer_ip_checksum = 1ULL << 58;
inline constexpr std::uint64_t outer_ipv4 = 1ULL << 59;
inline constexpr std::uint64_t outer_ipv6 = 1ULL << 60;
inline constexpr std::uint64_t mask = (1ULL << 61) - (1ULL << 41);
}  // namespace millrace::tx_flag

namespace millrace {
/// Those that DPDK gives out while a program runs, as for timestamps and metadata.
inline constexpr std::uint64_t dynamic_flags = (1ULL << 41) - (1ULL << 23);
}  // namespace millrace

/// Kept by the library, to say whose buffer a segment shows. An application that assigns ol_flags must keep them.
namespace millrace::buffer_flag {
inline constexpr std::uint64_t external = 1ULL << 61;
inline constexpr std::uint64_t indirect = 1ULL << 62;
inline constexpr std::uint64_t mask = external | indirect;
}  // namespace millrace::buffer_flag
