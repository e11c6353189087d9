// DPDK's names for what RSS hashes, in commands and in flow rules.
#pragma once

#include <millrace/port_config.hpp>

namespace millrace::testpmd {

struct HashName {
    std::string_view name;
    HashType types;
};

/// The card does not tell fragments, other protocols and extension headers from the rest of IP.
inline constexpr HashName hash_names[] = {
    {"all", HashType::all},
    {"ip", HashType::ip},
    {"tcp", HashType::tcp},
    {"udp", HashType::udp},
    {"ipv4", HashType::ipv4},
    {"ipv4-frag", HashType::ipv4},
    {"ipv4-other", HashType::ipv4},
    {"ipv4-tcp", HashType::ipv4_tcp},
    {"ipv4-udp", HashType::ipv4_udp},
    {"ipv6", HashType::ipv6},
    {"ipv6-frag", HashType::ipv6},
    {"ipv6-other", HashType::ipv6},
    {"ipv6-ex", HashType::ipv6},
    {"ipv6-tcp", HashType::ipv6_tcp},
    {"ipv6-tcp-ex", HashType::ipv6_tcp},
    {"ipv6-udp", HashType::ipv6_udp},
    {"ipv6-udp-ex", HashType::ipv6_udp},
    {"l3-src-only", HashType::source_only},
    {"l3-dst-only", HashType::destination_only},
    {"l4-src-only", HashType::source_port_only},
    {"l4-dst-only", HashType::destination_port_only},
    {"none", HashType::none},
};

inline constexpr std::string_view lacking_hash_names =
    "sctp|ipv4-sctp|ipv6-sctp|tunnel|vlan|s-vlan|c-vlan|eth|l2-payload|port|vxlan|geneve|nvgre|gtpu|esp|ah|l2tpv2|"
    "l2tpv3|"
    "pfcp|pppoe|ecpri|mpls|ib-bth|ipv4-chksum|l4-chksum|ipv6-flow-label|l3-pre32|l3-pre40|l3-pre48|l3-pre56|l3-pre64|"
    "l3-pre96|l2-src-only|l2-dst-only";

}  // namespace millrace::testpmd
