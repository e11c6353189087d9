#include "packet/headers.hpp"

#include <netinet/in.h>

namespace simcard {
namespace {

constexpr std::uint16_t vxlan_port = 4789, bridged_ethernet = 0x6558;

void parse_transport(Bytes frame, Layers& layers) {
    const std::size_t room = frame.size() - layers.l4;
    if (layers.protocol == IPPROTO_TCP) {
        const unsigned length = room >= 20 ? (frame[layers.l4 + 12] >> 4) * 4 : 0;
        layers.has_l4 = layers.tcp = length >= 20 && length <= room;
        layers.payload = layers.l4 + length;
    } else {
        layers.has_l4 = room >= 8;
        layers.udp = layers.has_l4 && layers.protocol == IPPROTO_UDP;
        layers.payload = layers.l4 + 8;
    }
}

void parse_ipv4(Bytes frame, Layers& layers) {
    const std::uint8_t* ip = frame.data() + layers.l3;
    if (layers.l3 + 20 > frame.size() || ip[0] >> 4 != 4) return;
    const unsigned length = (ip[0] & 15) * 4;
    if (length < 20 || layers.l3 + length > frame.size()) return;
    layers.ip_version = 4;
    layers.protocol = ip[9];
    layers.ip_options = length > 20;
    layers.fragment = (load16(ip + 6) & 0x3fff) != 0;
    layers.l4 = layers.l3 + length;
    layers.end = layers.l3 + load16(ip + 2);
    if ((load16(ip + 6) & 0x1fff) == 0) parse_transport(frame, layers);
}

void parse_ipv6(Bytes frame, Layers& layers) {
    const std::uint8_t* ip = frame.data() + layers.l3;
    if (layers.l3 + 40 > frame.size() || ip[0] >> 4 != 6) return;
    layers.ip_version = 6;
    layers.protocol = ip[6];
    layers.l4 = layers.l3 + 40;
    layers.end = layers.l4 + load16(ip + 4);
    while (layers.protocol == IPPROTO_HOPOPTS || layers.protocol == IPPROTO_ROUTING ||
           layers.protocol == IPPROTO_DSTOPTS || layers.protocol == IPPROTO_FRAGMENT) {
        if (layers.l4 + 8 > frame.size()) return;
        const std::uint8_t* extension = &frame[layers.l4];
        const bool is_fragment = layers.protocol == IPPROTO_FRAGMENT;
        const unsigned length = is_fragment ? 8 : (extension[1] + 1) * 8;
        if (layers.l4 + length > frame.size()) return;
        (is_fragment ? layers.fragment : layers.ip_options) = true;
        layers.protocol = extension[0];
        layers.l4 += length;
        if (is_fragment && (load16(extension + 2) & 0xfff8) != 0) return;
    }
    parse_transport(frame, layers);
}

void parse_network(Bytes frame, Layers& layers) {
    if (layers.ethertype == ethertype_ipv4) parse_ipv4(frame, layers);
    if (layers.ethertype == ethertype_ipv6) parse_ipv6(frame, layers);
}

void parse_ethernet(Bytes frame, unsigned start, Layers& layers) {
    if (start + 14 > frame.size()) return;
    layers.has_l2 = true;
    layers.l2 = start;
    layers.l3 = start + 14;
    layers.ethertype = load16(&frame[start + 12]);
    while ((layers.ethertype == customer_tag || layers.ethertype == service_tag) && layers.tags < 2 &&
           layers.l3 + 4 <= frame.size()) {
        layers.ethertype = load16(&frame[layers.l3 + 2]);
        layers.l3 += 4;
        ++layers.tags;
    }
    parse_network(frame, layers);
}

void parse_gre(Bytes frame, Headers& headers) {
    const unsigned start = headers.outer.l4;
    const std::uint8_t flags = frame[start];
    const unsigned key = start + 4 + ((flags & 0x80) != 0 ? 4 : 0);
    const unsigned end = key + ((flags & 0x20) != 0 ? 4 : 0) + ((flags & 0x10) != 0 ? 4 : 0);
    if (end > frame.size()) return;
    headers.tunnel = Tunnel::gre;
    headers.tunnel_offset = start;
    if ((flags & 0x20) != 0) headers.gre_key_offset = key;
    const std::uint16_t carried = load16(&frame[start + 2]);
    if (carried == bridged_ethernet) return parse_ethernet(frame, end, headers.inner);
    headers.inner.ethertype = carried;
    headers.inner.l3 = end;
    parse_network(frame, headers.inner);
}

}  // namespace

Headers::Headers(Bytes frame) {
    parse_ethernet(frame, 0, outer);
    if (!outer.has_l4 || outer.fragment) return;
    if (outer.protocol == IPPROTO_GRE) {
        parse_gre(frame, *this);
    } else if (outer.udp && load16(&frame[outer.l4 + 2]) == vxlan_port && outer.payload + 8 <= frame.size()) {
        tunnel = Tunnel::vxlan;
        tunnel_offset = outer.payload;
        parse_ethernet(frame, tunnel_offset + 8, inner);
    }
}

}  // namespace simcard
