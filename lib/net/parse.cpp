#include <millrace/parse.hpp>

#include <algorithm>

#include <millrace/headers.hpp>

namespace millrace {

namespace {

using Bytes = std::span<const std::uint8_t>;

constexpr unsigned most_tags = 8;  // as in DPDK; Mbuf::l2_len has room for them inside a tunnel too

struct TypeNames {
    std::uint32_t ether, vlan, qinq, ipv4, ipv4_ext, ipv6, ipv6_ext, tcp, udp, sctp, icmp, igmp, fragment;
};

using namespace ptype;
constexpr TypeNames outer_names{l2_ether, l2_ether_vlan, l2_ether_qinq, l3_ipv4, l3_ipv4_ext, l3_ipv6, l3_ipv6_ext,
                                l4_tcp,   l4_udp,        l4_sctp,       l4_icmp, l4_igmp,     l4_frag};
constexpr TypeNames inner_names{inner_l2_ether,    inner_l2_ether_vlan, inner_l2_ether_qinq, inner_l3_ipv4,
                                inner_l3_ipv4_ext, inner_l3_ipv6,       inner_l3_ipv6_ext,   inner_l4_tcp,
                                inner_l4_udp,      inner_l4_sctp,       inner_l4_icmp,       unknown,
                                inner_l4_frag};

/// How every IPv6 extension header begins, and the least that one can be.
struct Extension {
    static constexpr std::uint8_t hop_by_hop = 0, routing = 43, fragment = 44, authentication = 51, options = 60;

    std::uint8_t next_header;
    std::uint8_t length;
    std::uint8_t routing_type;
    std::uint8_t segments_left;
    wire32 rest;

    static constexpr bool is_one(std::uint8_t kind) {
        return kind == hop_by_hop || kind == routing || kind == fragment || kind == authentication || kind == options;
    }
    constexpr std::uint32_t size(std::uint8_t kind) const {
        if (kind == fragment) return sizeof(Extension);
        return kind == authentication ? (length + 2) * 4 : (length + 1) * 8;
    }
};

struct GeneveHeader {
    static constexpr std::uint16_t udp_port = 6081;

    std::uint8_t version_and_option_words;
    std::uint8_t flags;
    wire16 type;
    wire32 vni_and_reserved;
};

/// Walks one stack of headers. Each step gives its bits of the packet type, or none if it found no sound header.
class Walker {
public:
    Walker(Bytes bytes, Layers& layers, const TypeNames& names) : bytes_{bytes}, layers_{layers}, names_{names} {}

    /// `type` says what lies at the stack's offset.
    std::uint32_t walk(std::uint16_t type) {
        type_ = type;
        const std::uint32_t l2 = type == ether_type::ethernet ? ethernet() : unknown;
        const std::uint32_t l3 = type_ == ether_type::ipv4 ? ipv4() : type_ == ether_type::ipv6 ? ipv6() : unknown;
        if (l3 == unknown) return l2;
        return l2 | l3 | (layers_.is_fragment ? names_.fragment : transport());
    }

    /// The type that followed the link layer.
    std::uint16_t type() const { return type_; }
    /// The frame up to the end of the IP packet.
    Bytes bytes() const { return bytes_; }

private:
    std::uint32_t ethernet() {
        const auto* const type = header_at<wire16>(bytes_, layers_.offset + offsetof(EthernetHeader, type));
        if (type == nullptr) return unknown;
        type_ = *type;
        layers_.l2_length = sizeof(EthernetHeader);
        unsigned tags = 0;
        while (tags < most_tags && skip_tag()) ++tags;
        if (tags == 0) return names_.ether;
        return tags == 1 && *type == ether_type::vlan ? names_.vlan : names_.qinq;
    }

    bool skip_tag() {
        if (type_ != ether_type::vlan && type_ != ether_type::qinq) return false;
        const auto* const tag = header_at<VlanHeader>(bytes_, layers_.l3_offset());
        if (tag == nullptr) return false;
        type_ = tag->type;
        layers_.l2_length += sizeof *tag;
        return true;
    }

    /// Where a packet ends whose length counts from `start`. A sender that leaves segmenting to the card writes 0.
    std::uint32_t end_of(std::uint32_t start, std::uint32_t length, bool is_unsegmented) const {
        return length == 0 && is_unsegmented ? bytes_.size() : start + length;
    }

    bool accept_ip(const Layers& found) {
        const std::size_t end = std::min<std::size_t>(found.end, bytes_.size());
        if (found.l4_offset() > end) return false;
        layers_ = found;
        bytes_ = bytes_.first(end);
        return true;
    }

    std::uint32_t ipv4() {
        const std::uint32_t start = layers_.l3_offset();
        const auto* const ip = header_at<Ipv4Header>(bytes_, start);
        if (ip == nullptr || ip->version() != 4 || ip->header_length() < sizeof *ip) return unknown;
        Layers found = layers_;
        found.l3_length = ip->header_length();
        found.end = end_of(start, ip->total_length, ip->protocol == ip_protocol::tcp);
        found.destination_offset = start + offsetof(Ipv4Header, destination);
        found.ip_version = 4;
        found.protocol = ip->protocol;
        found.is_fragment = ip->is_fragment();
        if (!accept_ip(found)) return unknown;
        return found.l3_length == sizeof *ip ? names_.ipv4 : names_.ipv4_ext;
    }

    std::uint32_t ipv6() {
        const std::uint32_t start = layers_.l3_offset();
        const auto* const ip = header_at<Ipv6Header>(bytes_, start);
        if (ip == nullptr || ip->version() != 6) return unknown;
        Layers found = layers_;
        found.l3_length = sizeof *ip;
        found.destination_offset = start + offsetof(Ipv6Header, destination);
        found.ip_version = 6;
        found.protocol = ip->next_header;
        while (Extension::is_one(found.protocol) && !found.is_fragment) {
            if (!skip_extension(found)) return unknown;
        }
        found.end = end_of(start + sizeof *ip, ip->payload_length, found.protocol == ip_protocol::tcp);
        if (!accept_ip(found)) return unknown;
        return found.l3_length == sizeof *ip ? names_.ipv6 : names_.ipv6_ext;
    }

    bool skip_extension(Layers& found) const {
        const std::uint32_t start = found.l4_offset();
        const auto* const extension = header_at<Extension>(bytes_, start);
        if (extension == nullptr) return false;
        const std::uint32_t size = extension->size(found.protocol);
        if (found.protocol == Extension::routing && extension->segments_left != 0 &&
            size >= sizeof *extension + sizeof(Ipv6Address)) {
            // Segment routing lists the last hop first. The source route and Mobile IP list it last.
            const std::uint8_t kind = extension->routing_type;
            if (kind == 4) found.destination_offset = start + sizeof *extension;
            if (kind == 0 || kind == 2) found.destination_offset = start + size - sizeof(Ipv6Address);
        }
        found.is_fragment = found.protocol == Extension::fragment;
        found.protocol = extension->next_header;
        found.l3_length += size;
        return true;
    }

    std::uint32_t transport() {
        constexpr std::uint32_t sctp_length = 12;
        constexpr std::uint32_t igmp_length = 8;
        const bool is_v4 = layers_.ip_version == 4;
        switch (layers_.protocol) {
            case ip_protocol::tcp: return tcp();
            case ip_protocol::udp: return accept_l4(sizeof(UdpHeader), names_.udp);
            case ip_protocol::sctp: return accept_l4(sctp_length, names_.sctp);
            case ip_protocol::icmp: return is_v4 ? accept_l4(sizeof(IcmpHeader), names_.icmp) : unknown;
            case ip_protocol::icmpv6: return is_v4 ? unknown : accept_l4(sizeof(IcmpHeader), names_.icmp);
            case ip_protocol::igmp: return is_v4 ? accept_l4(igmp_length, names_.igmp) : unknown;
            default: return unknown;
        }
    }

    std::uint32_t tcp() {
        const auto* const header = header_at<TcpHeader>(bytes_, layers_.l4_offset());
        if (header == nullptr || header->header_length() < sizeof *header) return unknown;
        return accept_l4(header->header_length(), names_.tcp);
    }

    std::uint32_t accept_l4(std::uint32_t length, std::uint32_t name) {
        if (layers_.l4_offset() + length > bytes_.size()) return unknown;
        layers_.l4_length = length;
        return name;
    }

    Bytes bytes_;
    Layers& layers_;
    const TypeNames& names_;
    std::uint16_t type_ = 0;
};

struct Tunnel {
    std::uint32_t name = unknown;
    std::uint32_t length = 0;
    std::uint16_t inner_type = 0;
};

Tunnel gre_tunnel(Bytes payload) {
    constexpr std::uint16_t routing_or_version = 0x4007;  // PPTP and source routes have other layouts
    const auto* const gre = header_at<GreHeader>(payload);
    if (gre == nullptr || (gre->flags_and_version & routing_or_version) != 0) return {};
    return {gre->type == ether_type::ethernet ? tunnel_nvgre : tunnel_gre, gre->header_length(), gre->type};
}

Tunnel udp_tunnel(std::uint16_t port, Bytes payload) {
    if (port == VxlanHeader::udp_port) {
        const auto* const vxlan = header_at<VxlanHeader>(payload);
        if (vxlan == nullptr || (vxlan->flags & VxlanHeader::has_vni) == 0) return {};
        return {tunnel_vxlan, sizeof *vxlan, ether_type::ethernet};
    }
    const auto* const geneve = port == GeneveHeader::udp_port ? header_at<GeneveHeader>(payload) : nullptr;
    if (geneve == nullptr || geneve->version_and_option_words >> 6 != 0) return {};
    return {tunnel_geneve, 8U + geneve->version_and_option_words * 4, geneve->type};
}

Tunnel find_tunnel(Bytes bytes, const Layers& outer) {
    if (outer.ip_version == 0 || outer.is_fragment) return {};
    const Bytes payload = bytes.subspan(outer.payload_offset());
    switch (outer.protocol) {
        case ip_protocol::ipv4: return {tunnel_ip, 0, ether_type::ipv4};
        case ip_protocol::ipv6: return {tunnel_ip, 0, ether_type::ipv6};
        case ip_protocol::gre: return gre_tunnel(payload);
        case ip_protocol::udp:
            if (outer.l4_length == 0) return {};
            return udp_tunnel(header_at<UdpHeader>(bytes, outer.l4_offset())->destination_port, payload);
        default: return {};
    }
}

std::uint32_t name_of_untagged(std::uint16_t type) {
    switch (type) {
        case ether_type::arp: return l2_ether_arp;
        case ether_type::lldp: return l2_ether_lldp;
        case ether_type::ptp: return l2_ether_timesync;
        case ether_type::mpls:
        case ether_type::mpls_multicast: return l2_ether_mpls;
        default: return l2_ether;
    }
}

}  // namespace

[[gnu::flatten]] ParsedFrame parse_frame(Bytes frame) noexcept {
    constexpr std::size_t longest = std::size_t{1} << 31;  // so that no offset can overflow
    ParsedFrame parsed{.start = frame.data()};
    Walker outer{frame.first(std::min(frame.size(), longest)), parsed.outer, outer_names};
    parsed.packet_type = outer.walk(ether_type::ethernet);
    if (parsed.packet_type == l2_ether) parsed.packet_type = name_of_untagged(outer.type());

    const Tunnel tunnel = find_tunnel(outer.bytes(), parsed.outer);
    const std::uint32_t inner_offset = parsed.outer.payload_offset() + tunnel.length;
    if (tunnel.name == unknown || inner_offset > outer.bytes().size()) return parsed;
    parsed.tunnel_length = tunnel.length;
    parsed.inner.offset = inner_offset;
    parsed.packet_type |= tunnel.name | Walker{outer.bytes(), parsed.inner, inner_names}.walk(tunnel.inner_type);
    return parsed;
}

}  // namespace millrace
