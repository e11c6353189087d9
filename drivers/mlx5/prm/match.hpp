// The masks and values of steering rules.
#pragma once

#include "prm/field.hpp"

namespace millrace::prm {

struct MatchHeaders {
    static constexpr std::size_t size = 64;
    static constexpr Bytes<MatchHeaders> smac{0x00, 6};
    static constexpr Field<MatchHeaders> ethertype{0x30, 16};
    static constexpr Bytes<MatchHeaders> dmac{0x40, 6};
    static constexpr Field<MatchHeaders> vlan_priority{0x70, 3};
    static constexpr Flag<MatchHeaders> vlan_drop_eligible{0x73, 1};
    static constexpr Field<MatchHeaders> vlan_id{0x74, 12};
    static constexpr Field<MatchHeaders> ip_protocol{0x80, 8};
    static constexpr Field<MatchHeaders> ip_tos{0x88, 8};
    static constexpr Flag<MatchHeaders> cvlan_tag{0x90, 1};
    static constexpr Flag<MatchHeaders> svlan_tag{0x91, 1};
    static constexpr Flag<MatchHeaders> frag{0x92, 1};
    static constexpr Field<MatchHeaders> ip_version{0x93, 4};
    static constexpr Field<MatchHeaders> tcp_flags{0x97, 9};
    static constexpr Field<MatchHeaders> tcp_sport{0xa0, 16};
    static constexpr Field<MatchHeaders> tcp_dport{0xb0, 16};
    static constexpr Field<MatchHeaders> ttl_hoplimit{0xd8, 8};
    static constexpr Field<MatchHeaders> udp_sport{0xe0, 16};
    static constexpr Field<MatchHeaders> udp_dport{0xf0, 16};
    static constexpr Bytes<MatchHeaders> src_ipv6{0x100, 16};
    static constexpr Field<MatchHeaders> src_ipv4{0x160, 32};
    static constexpr Bytes<MatchHeaders> dst_ipv6{0x180, 16};
    static constexpr Field<MatchHeaders> dst_ipv4{0x1e0, 32};
};

struct MatchMisc {
    static constexpr std::size_t size = 64;
    static constexpr Flag<MatchMisc> gre_c_present{0x00, 1};
    static constexpr Flag<MatchMisc> gre_k_present{0x02, 1};
    static constexpr Flag<MatchMisc> gre_s_present{0x03, 1};
    static constexpr Field<MatchMisc> source_sqn{0x08, 24};
    static constexpr Field<MatchMisc> source_port{0x30, 16};
    static constexpr Field<MatchMisc> outer_second_tci{0x40, 16};
    static constexpr Field<MatchMisc> inner_second_tci{0x50, 16};
    static constexpr Flag<MatchMisc> outer_second_cvlan_tag{0x60, 1};
    static constexpr Flag<MatchMisc> inner_second_cvlan_tag{0x61, 1};
    static constexpr Flag<MatchMisc> outer_second_svlan_tag{0x62, 1};
    static constexpr Flag<MatchMisc> inner_second_svlan_tag{0x63, 1};
    static constexpr Field<MatchMisc> gre_protocol{0x70, 16};
    static constexpr Field<MatchMisc> gre_key{0x80, 32};
    static constexpr Field<MatchMisc> vxlan_vni{0xa0, 24};
    static constexpr Field<MatchMisc> geneve_vni{0xc0, 24};
    static constexpr Flag<MatchMisc> geneve_oam{0xdf, 1};
    static constexpr Field<MatchMisc> outer_ipv6_flow_label{0xec, 20};
    static constexpr Field<MatchMisc> inner_ipv6_flow_label{0x10c, 20};
    static constexpr Field<MatchMisc> geneve_opt_len{0x12a, 6};
    static constexpr Field<MatchMisc> geneve_protocol_type{0x130, 16};
    static constexpr Field<MatchMisc> outer_esp_spi{0x180, 32};
};

/// An MPLS label is matched as it lies on the wire.
struct MatchMisc2 {
    static constexpr std::size_t size = 64;
    static constexpr Field<MatchMisc2> outer_first_mpls{0x00, 32};
    static constexpr Field<MatchMisc2> outer_first_mpls_over_gre{0x40, 32};
    static constexpr Field<MatchMisc2> outer_first_mpls_over_udp{0x60, 32};
    static constexpr Field<MatchMisc2> metadata_reg_a{0x180, 32};
    static constexpr Field<MatchMisc2> metadata_reg_c_7{0x80, 32};  // and down to 0 in the words that follow
    static constexpr Field<MatchMisc2> metadata_reg_c(unsigned number) {
        return metadata_reg_c_7.part(32 * (7 - number), 32);
    }
};

struct MatchMisc3 {
    static constexpr std::size_t size = 64;
    static constexpr Field<MatchMisc3> icmp_type{0x100, 8};
    static constexpr Field<MatchMisc3> icmp_code{0x108, 8};
    static constexpr Field<MatchMisc3> icmpv6_type{0x110, 8};
    static constexpr Field<MatchMisc3> icmpv6_code{0x118, 8};
    static constexpr Field<MatchMisc3> gtpu_teid{0x140, 32};
    static constexpr Field<MatchMisc3> gtpu_msg_type{0x160, 8};
    static constexpr Field<MatchMisc3> gtpu_msg_flags{0x168, 8};
};

/// Bit N of a matcher's criteria enables section N. Newer sections are left off: older kernels refuse them.
struct MatchParameters {
    static constexpr std::size_t size = 320;
    static constexpr std::size_t section_size = 64;
    static constexpr Nested<MatchParameters, MatchHeaders> outer{0x00};
    static constexpr Nested<MatchParameters, MatchMisc> misc{0x200};
    static constexpr Nested<MatchParameters, MatchHeaders> inner{0x400};
    static constexpr Nested<MatchParameters, MatchMisc2> misc2{0x600};
    static constexpr Nested<MatchParameters, MatchMisc3> misc3{0x800};
};

}  // namespace millrace::prm
