#include "packet/headers.hpp"

#include <netinet/in.h>

#include <algorithm>

namespace simcard {
namespace {

constexpr std::uint16_t geneve_port = 6081, gtpu_port = 2152, mpls_port = 6635;
constexpr std::uint16_t bridged_ethernet = 0x6558, ethertype_mpls = 0x8847;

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

void parse_carried(Bytes frame, unsigned start, std::uint16_t type, Layers& inner) {
    if (type == bridged_ethernet) return parse_ethernet(frame, start, inner);
    inner.ethertype = type;
    inner.l3 = start;
    parse_network(frame, inner);
}

// For a tunnel that does not say what it carries.
void parse_any_ip(Bytes frame, unsigned start, Layers& inner) {
    const unsigned version = start < frame.size() ? frame[start] >> 4 : 0;
    if (version == 4 || version == 6)
        parse_carried(frame, start, version == 4 ? ethertype_ipv4 : ethertype_ipv6, inner);
}

void parse_labels(Bytes frame, unsigned start, Headers& headers) {
    if (start + 4 <= frame.size()) headers.label_offset = start;
    for (; start + 4 <= frame.size(); start += 4) {
        if ((frame[start + 2] & 1) != 0) return parse_any_ip(frame, start + 4, headers.inner);
    }
}

void parse_gtpu(Bytes frame, unsigned start, Layers& inner) {
    constexpr std::uint8_t has_extension = 4, has_options = 7, user_data = 255;
    unsigned end = start + ((frame[start] & has_options) != 0 ? 12 : 8);
    while ((frame[start] & has_extension) != 0 && end < frame.size() && frame[end - 1] != 0) {
        if (frame[end] == 0) return;
        end += 4 * frame[end];
    }
    if (frame[start + 1] == user_data) parse_any_ip(frame, end, inner);
}

void parse_over_udp(Bytes frame, const Parser& parser, Headers& headers) {
    const std::uint16_t port = load16(&frame[headers.outer.l4 + 2]);
    const unsigned start = headers.tunnel_offset = headers.outer.payload;
    if (port == Parser::usual_vxlan_port || std::ranges::count(parser.vxlan_ports, port) != 0) {
        headers.tunnel = Tunnel::vxlan;
        parse_ethernet(frame, start + 8, headers.inner);
    } else if (port == geneve_port && parser.geneve_and_ip) {
        const unsigned end = start + 8 + 4 * (frame[start] & 0x3f);
        headers.tunnel = Tunnel::geneve;
        if (end <= frame.size()) parse_carried(frame, end, load16(&frame[start + 2]), headers.inner);
    } else if (port == gtpu_port && parser.gtpu_and_mpls) {
        headers.tunnel = Tunnel::gtpu;
        parse_gtpu(frame, start, headers.inner);
    } else if (port == mpls_port && parser.gtpu_and_mpls) {
        headers.tunnel = Tunnel::mpls;
        parse_labels(frame, start, headers);
    }
}

void parse_gre(Bytes frame, const Parser& parser, Headers& headers) {
    const unsigned start = headers.outer.l4;
    const std::uint8_t flags = frame[start];
    const unsigned key = start + 4 + ((flags & 0x80) != 0 ? 4 : 0);
    const unsigned end = key + ((flags & 0x20) != 0 ? 4 : 0) + ((flags & 0x10) != 0 ? 4 : 0);
    if (end > frame.size()) return;
    headers.tunnel = Tunnel::gre;
    headers.tunnel_offset = start;
    if ((flags & 0x20) != 0) headers.gre_key_offset = key;
    const std::uint16_t carried = load16(&frame[start + 2]);
    if (carried == ethertype_mpls && parser.gtpu_and_mpls) return parse_labels(frame, end, headers);
    parse_carried(frame, end, carried, headers.inner);
}

}  // namespace

Headers::Headers(Bytes frame, const Parser& parser) {
    parse_ethernet(frame, 0, outer);
    if (outer.ethertype == ethertype_mpls && parser.gtpu_and_mpls && outer.l3 + 4 <= frame.size())
        label_offset = outer.l3;
    if (!outer.has_l4 || outer.fragment) return;
    if (outer.udp) {
        if (outer.payload + 8 <= frame.size()) parse_over_udp(frame, parser, *this);
    } else if (outer.protocol == IPPROTO_GRE) {
        parse_gre(frame, parser, *this);
    } else if ((outer.protocol == IPPROTO_IPIP || outer.protocol == IPPROTO_IPV6) && parser.geneve_and_ip) {
        tunnel = Tunnel::ip;
        parse_carried(frame, outer.l4, outer.protocol == IPPROTO_IPIP ? ethertype_ipv4 : ethertype_ipv6, inner);
    }
}

}  // namespace simcard
