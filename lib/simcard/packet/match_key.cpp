#include "packet/match_key.hpp"

#include <netinet/in.h>

#include <cstring>

namespace simcard {
namespace {

void describe_link(Bytes frame, const Layers& layers, bool inner, MatchKey& key) {
    std::uint8_t* section = &key[inner ? match::inner : match::outer];
    store16(section + match::ethertype, layers.ethertype);
    if (!layers.has_l2) return;
    const std::uint8_t* ethernet = &frame[layers.l2];
    std::memcpy(section + match::destination_mac, ethernet, 6);
    std::memcpy(section + match::source_mac, ethernet + 6, 6);
    if (layers.tags >= 1) {
        section[match::flags] |=
            load16(ethernet + 12) == customer_tag ? match::has_customer_tag : match::has_service_tag;
        std::memcpy(section + match::vlan, ethernet + 14, 2);
    }
    if (layers.tags == 2) {
        key[match::second_vlan_kinds] |= (load16(ethernet + 16) == customer_tag ? 0x80 : 0x20) >> (inner ? 1 : 0);
        std::memcpy(&key[match::second_vlan + (inner ? 2 : 0)], ethernet + 18, 2);
    }
}

void describe_network(Bytes frame, const Layers& layers, bool inner, MatchKey& key) {
    if (layers.ip_version == 0) return;
    std::uint8_t* section = &key[inner ? match::inner : match::outer];
    const std::uint8_t* ip = &frame[layers.l3];
    section[match::protocol] = layers.protocol;
    section[match::flags] |= layers.ip_version << 1 | (layers.fragment ? match::is_fragment : 0);
    if (layers.ip_version == 4) {
        section[match::traffic_class] = ip[1];
        section[match::header_words] = ip[0] << 4;
        section[match::hop_limit] = ip[8];
        std::memcpy(section + match::source_ip + match::ipv4_within, ip + 12, 4);
        std::memcpy(section + match::destination_ip + match::ipv4_within, ip + 16, 4);
    } else {
        section[match::traffic_class] = load16(ip) >> 4;
        section[match::hop_limit] = ip[7];
        std::memcpy(section + match::source_ip, ip + 8, 32);
        store32(&key[inner ? match::inner_flow_label : match::outer_flow_label], load32(ip) & 0xfffff);
    }
    if (layers.udp) std::memcpy(section + match::udp_ports, &frame[layers.l4], 4);
    if (layers.tcp) {
        std::memcpy(section + match::tcp_ports, &frame[layers.l4], 4);
        section[match::flags] |= frame[layers.l4 + 12] & 1;
        section[match::tcp_flags] = frame[layers.l4 + 13];
    }
}

void describe_control(Bytes frame, const Layers& layers, MatchKey& key) {
    if (!layers.has_l4) return;
    const std::uint8_t* header = &frame[layers.l4];
    if (layers.protocol == (layers.ip_version == 4 ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6})) {
        std::memcpy(&key[layers.ip_version == 4 ? match::icmp_type : match::icmp6_type], header, 2);
        std::memcpy(&key[layers.ip_version == 4 ? match::icmp_data : match::icmp6_data], header + 4, 4);
    }
}

void describe_esp(Bytes frame, const Layers& outer, MatchKey& key) {
    constexpr std::uint16_t nat_traversal_port = 4500;
    const bool in_udp =
        outer.udp && load16(&frame[outer.l4 + 2]) == nat_traversal_port && outer.payload + 4 <= frame.size();
    if (in_udp || (outer.has_l4 && outer.protocol == IPPROTO_ESP))
        std::memcpy(&key[match::outer_esp_spi], &frame[in_udp ? outer.payload : outer.l4], 4);
}

void describe_tunnel(Bytes frame, const Headers& headers, MatchKey& key) {
    const std::uint8_t* tunnel = &frame[headers.tunnel_offset];
    if (headers.tunnel == Tunnel::vxlan) {
        std::memcpy(&key[match::vxlan_vni], tunnel + 4, 3);
    } else if (headers.tunnel == Tunnel::gre) {
        key[match::gre_flags] = tunnel[0] & 0xb0;
        std::memcpy(&key[match::gre_protocol], tunnel + 2, 2);
        if (headers.gre_key_offset != 0) std::memcpy(&key[match::gre_key], &frame[headers.gre_key_offset], 4);
    } else if (headers.tunnel == Tunnel::geneve) {
        std::memcpy(&key[match::geneve_vni], tunnel + 4, 3);
        key[match::geneve_vni + 3] = tunnel[1] >> 7;  // OAM
        key[match::geneve_options] = tunnel[0] & 0x3f;
        std::memcpy(&key[match::geneve_protocol], tunnel + 2, 2);
    } else if (headers.tunnel == Tunnel::gtpu) {
        key[match::gtpu_flags] = tunnel[0];
        key[match::gtpu_type] = tunnel[1];
        std::memcpy(&key[match::gtpu_teid], tunnel + 4, 4);
    }
}

}  // namespace

MatchKey make_match_key(Bytes frame, const Headers& headers) {
    MatchKey key;
    // In pieces, as the string instruction that the compiler would choose for the whole is slow to start.
    for (std::size_t at = 0; at < key.size(); at += 64) {
        std::memset(&key[at], 0, 64);
        asm("" : "+r"(at));
    }
    describe_link(frame, headers.outer, false, key);
    describe_network(frame, headers.outer, false, key);
    describe_control(frame, headers.outer, key);
    describe_esp(frame, headers.outer, key);
    if (headers.label_offset != 0) {
        const unsigned place = headers.tunnel == Tunnel::none  ? match::label
                               : headers.tunnel == Tunnel::gre ? match::label_over_gre
                                                               : match::label_over_udp;
        std::memcpy(&key[place], &frame[headers.label_offset], 4);
    }
    if (headers.tunnel == Tunnel::none) return key;

    describe_tunnel(frame, headers, key);
    describe_link(frame, headers.inner, true, key);
    describe_network(frame, headers.inner, true, key);
    describe_control(frame, headers.inner, key);
    return key;
}

}  // namespace simcard
