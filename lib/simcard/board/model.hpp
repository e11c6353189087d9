// How the generations of ConnectX differ.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace simcard {

struct Model {
    std::string_view name;
    std::uint16_t pci_id;
    std::uint16_t vf_pci_id;
    std::array<std::uint16_t, 3> firmware;
    std::string_view board_id;
    unsigned speed_mbps;
    unsigned clock_khz;
    bool needs_l2_inline;
    bool enhanced_mpw;  // otherwise the older kind, for packets of one length
    bool vlan_insert;
    bool few_strides;  // 8 to 256 strides in a descriptor, not only 512 and up
    bool mini_stride_index;
    bool mini_tag_and_headers;
    bool enhanced_compression;
    bool real_time_clock;
    bool general_caps_2;
    bool matches_icmp;
    unsigned steering_format;  // from 1 on, ICMP takes no flex parser
    /// Encapsulation, VLAN push and pop, the C registers, hairpin queues, bulks of counters, Geneve and IP in IP.
    bool processes_packets;
    bool paces;  // limits the rates of send queues
    bool waits_on_time;

    /// GTP-U and MPLS, for which older cards need a flex parser that is off by default.
    bool parses_more_tunnels() const { return steering_format != 0; }
    unsigned counter_bulks() const { return processes_packets ? 0xf : 0; }
    unsigned min_log_strides() const { return few_strides ? 3 : 9; }
};

inline constexpr std::array<Model, 4> models{{
    {.name = "cx4lx",
     .pci_id = 0x1015,
     .vf_pci_id = 0x1016,
     .firmware = {14, 32, 1010},
     .board_id = "SIM_CX4LX",
     .speed_mbps = 25'000,
     .clock_khz = 156'250,
     .needs_l2_inline = true},
    {.name = "cx5",
     .pci_id = 0x1017,
     .vf_pci_id = 0x1018,
     .firmware = {16, 35, 3006},
     .board_id = "SIM_CX5",
     .speed_mbps = 100'000,
     .clock_khz = 156'250,
     .enhanced_mpw = true,
     .vlan_insert = true,
     .few_strides = true,
     .mini_stride_index = true,
     .matches_icmp = true,
     .processes_packets = true,
     .paces = true},
    {.name = "cx6dx",
     .pci_id = 0x101d,
     .vf_pci_id = 0x101e,
     .firmware = {22, 39, 1002},
     .board_id = "SIM_CX6DX",
     .speed_mbps = 100'000,
     .clock_khz = 1'000'000,
     .enhanced_mpw = true,
     .vlan_insert = true,
     .few_strides = true,
     .mini_stride_index = true,
     .mini_tag_and_headers = true,
     .real_time_clock = true,
     .general_caps_2 = true,
     .matches_icmp = true,
     .steering_format = 1,
     .processes_packets = true,
     .paces = true},
    {.name = "cx7",
     .pci_id = 0x1021,
     .vf_pci_id = 0x101e,
     .firmware = {28, 39, 1002},
     .board_id = "SIM_CX7",
     .speed_mbps = 200'000,
     .clock_khz = 1'000'000,
     .enhanced_mpw = true,
     .vlan_insert = true,
     .few_strides = true,
     .mini_stride_index = true,
     .mini_tag_and_headers = true,
     .enhanced_compression = true,
     .real_time_clock = true,
     .general_caps_2 = true,
     .matches_icmp = true,
     .steering_format = 2,
     .processes_packets = true,
     .paces = true,
     .waits_on_time = true},
}};

/// What all models have in common.
namespace limits {
inline constexpr unsigned log_objects = 19;  // of each kind
inline constexpr unsigned log_contexts = 15;
inline constexpr unsigned event_queues = 64;
inline constexpr unsigned log_flow_table_size = 22;
inline constexpr unsigned log_flow_destinations = 6;
inline constexpr unsigned log_table_pool = 24;  // the entries in all tables of one size class
inline constexpr unsigned tables_on_the_way = 256;
inline constexpr unsigned header_modifications = 16;
inline constexpr unsigned encap_header_bytes = 128;
inline constexpr unsigned rates = 128;
inline constexpr unsigned vxlan_ports = 4;
inline constexpr unsigned log_hairpin_queues = 10;
inline constexpr unsigned log_min_hairpin_bytes = 15, log_max_hairpin_bytes = 19;
inline constexpr unsigned log_hairpin_packets = 13;
inline constexpr unsigned log_address_list = 7;
inline constexpr unsigned log_vlan_list = 11;
inline constexpr unsigned virtual_functions = 8;  // of each port
inline constexpr unsigned log_cq_size = 22;
inline constexpr unsigned log_wq_size = 15;
inline constexpr unsigned log_rqt_size = 11;
inline constexpr unsigned log_tso_bytes = 18;
inline constexpr unsigned log_key_list = 16;
inline constexpr unsigned log_min_striding_wqe_bytes = 14;
inline constexpr unsigned send_wqe_bytes = 1024;
inline constexpr unsigned receive_wqe_bytes = 512;
inline constexpr unsigned session_length = 64;
inline constexpr unsigned queue_counters = 255;
inline constexpr unsigned completion_vectors = 8;
inline constexpr unsigned key_indirection = 4;
inline constexpr unsigned min_mtu = 68;
inline constexpr unsigned max_mtu = 9978;
}  // namespace limits

}  // namespace simcard
