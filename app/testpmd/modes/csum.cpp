// Forwards with every checksum made anew, by software or by the card, and with TCP segmentation.
#include <millrace/checksum.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

namespace {

/// Sums `length` bytes from `start` into the checksum `field` among them. True if it was wrong before.
bool recompute(Mbuf& packet, std::size_t start, std::size_t length, std::size_t field, std::uint16_t pseudo_header,
               bool is_udp = false) noexcept {
    wire16& checksum = *packet.data<wire16>(start + field);
    const std::uint16_t before = std::exchange(checksum, 0);
    const std::uint16_t sum = ones_complement_add(pseudo_header, ones_complement_sum(packet, start, length));
    checksum = is_udp && sum == 0xffff ? sum : static_cast<std::uint16_t>(~sum);  // in UDP, 0 means none
    return ones_complement_add(sum, before) != 0xffff;
}

bool recompute_ip(Mbuf& packet, const Layers& layers) noexcept {
    return layers.ip_version == 4 &&
           recompute(packet, layers.l3_offset(), layers.l3_length, offsetof(Ipv4Header, checksum), 0);
}

/// The bytes under the L4 checksum; 0 if there is no checksum, or the packet lacks some of them.
std::uint32_t l4_coverage(const Mbuf& packet, const Layers& layers, bool is_tunnel) noexcept {
    if (layers.l4_length == 0 || layers.end > packet.pkt_len) return 0;
    const std::uint32_t length = layers.end - layers.l4_offset();
    if (layers.protocol != ip_protocol::udp) return layers.protocol == ip_protocol::sctp ? 0 : length;
    const UdpHeader& udp = *packet.data<UdpHeader>(layers.l4_offset());
    if (udp.checksum == 0 && (layers.ip_version == 4 || is_tunnel)) return 0;
    return udp.length >= sizeof udp && udp.length <= length ? std::uint32_t{udp.length} : 0;
}

bool recompute_l4(Mbuf& packet, const Layers& layers, std::uint32_t length) noexcept {
    if (length == 0) return false;
    const bool tcp = layers.protocol == ip_protocol::tcp, udp = layers.protocol == ip_protocol::udp;
    const bool has_pseudo_header = tcp || udp || layers.protocol == ip_protocol::icmpv6;
    const std::size_t field = tcp   ? offsetof(TcpHeader, checksum)
                              : udp ? offsetof(UdpHeader, checksum)
                                    : offsetof(IcmpHeader, checksum);
    return recompute(packet, layers.l4_offset(), length, field,
                     has_pseudo_header ? pseudo_header_sum(packet.bytes(), layers, length) : 0, udp);
}

/// A sender that leaves segmenting to the card writes an IP length of 0. Such a packet goes on past the first segment,
/// which is all that the parser has seen.
void extend_open_ended(const Mbuf& packet, Layers& layers, std::uint32_t end) noexcept {
    if (layers.ip_version == 0 || layers.protocol != ip_protocol::tcp) return;
    const std::size_t field =
        layers.ip_version == 4 ? offsetof(Ipv4Header, total_length) : offsetof(Ipv6Header, payload_length);
    if (*packet.data<wire16>(layers.l3_offset() + field) == 0) layers.end = end;
}

bool has_extensions(const Layers& layers) noexcept {
    return layers.ip_version == 6 && layers.l3_length != sizeof(Ipv6Header);
}

/// A card looks for IP behind two tags at most. One that it inserts is among them.
bool has_too_many_tags(const Layers& layers, TxOffload offloads) noexcept {
    const unsigned room = layers.offset == 0 && has(offloads, TxOffload::vlan_insert) ? 1 : 2;
    return layers.l2_length > sizeof(EthernetHeader) + room * sizeof(VlanHeader);
}

/// The flags that hand the card what `offloads` allows and it can be trusted with.
std::uint64_t work_for_card(Mbuf& packet, const Layers& layers, std::uint32_t l4_length, TxOffload offloads,
                            std::uint16_t segment_size) noexcept {
    if (has_too_many_tags(layers, offloads)) return 0;
    const std::uint64_t ip = layers.ip_version == 4 ? tx_flag::ip_checksum : 0;
    const std::uint64_t flags = has(offloads, TxOffload::ipv4_checksum) ? ip : 0;
    if (l4_length == 0 || l4_length != layers.end - layers.l4_offset() || has_extensions(layers)) return flags;
    if (layers.protocol == ip_protocol::tcp) {
        if (segment_size != 0 && l4_length - layers.l4_length > segment_size &&
            packet.pkt_len - layers.end <= packet.last_segment().data_len) {  // or finish() could not trim it
            return ip | tx_flag::tcp_checksum | tx_flag::tcp_segmentation;
        }
        if (has(offloads, TxOffload::tcp_checksum)) return flags | tx_flag::tcp_checksum;
    }
    const bool udp = layers.protocol == ip_protocol::udp && has(offloads, TxOffload::udp_checksum);
    return udp ? flags | tx_flag::udp_checksum : flags;
}

/// Does in software what `flags` leaves undone, and describes the headers to the card.
BadChecksums finish(Mbuf& packet, const Layers& layers, std::uint32_t l4_length, std::uint64_t flags,
                    std::uint16_t segment_size) noexcept {
    BadChecksums bad;
    if ((flags & tx_flag::ip_checksum) == 0) bad.ip = recompute_ip(packet, layers);
    if ((flags & tx_flag::l4_checksum_mask) == 0) bad.l4 = recompute_l4(packet, layers, l4_length);
    if (flags == 0) return bad;
    // The card would take what follows the IP packet for payload.
    if ((flags & tx_flag::tcp_segmentation) != 0) (void)packet.trim_back(packet.pkt_len - layers.end);
    packet.ol_flags |= flags | (layers.ip_version == 4 ? tx_flag::ipv4 : tx_flag::ipv6);
    packet.l2_len = layers.l2_length;
    packet.l3_len = layers.l3_length;
    packet.l4_len = layers.l4_length;
    packet.tso_segsz = segment_size;
    return bad;
}

bool has_gre_checksum(const Mbuf& packet, const Layers& outer) noexcept {
    return outer.protocol == ip_protocol::gre && outer.end <= packet.pkt_len &&
           (packet.data<GreHeader>(outer.l4_offset())->flags_and_version & GreHeader::has_checksum) != 0;
}

std::uint64_t tunnel_flag(std::uint32_t packet_type, bool card_parses_geneve) noexcept {
    switch (packet_type & ptype::tunnel_mask) {
        case ptype::tunnel_vxlan: return tx_flag::tunnel_vxlan;
        case ptype::tunnel_geneve: return card_parses_geneve ? tx_flag::tunnel_geneve : 0;
        case ptype::tunnel_gre:
        case ptype::tunnel_nvgre: return tx_flag::tunnel_gre;
        default: return 0;
    }
}

BadChecksums redo_tunnel(Mbuf& packet, const ParsedFrame& parsed, const ChecksumSettings& settings) noexcept {
    const Layers& outer = parsed.outer;
    const std::uint32_t inner_length = l4_coverage(packet, parsed.inner, false);
    std::uint32_t outer_length = l4_coverage(packet, outer, true);
    const bool gre_checksum = has_gre_checksum(packet, outer);
    const bool in_software = gre_checksum || has_extensions(outer) || has_too_many_tags(outer, settings.offloads);
    const std::uint64_t kind = in_software ? 0 : tunnel_flag(parsed.packet_type, settings.card_parses_geneve);
    std::uint64_t flags =
        kind == 0 ? 0
                  : work_for_card(packet, parsed.inner, inner_length, settings.offloads, settings.tunnel_segment_size);
    // An outer checksum covers the inner ones, so software does all of them; only segments go without it.
    const bool segments = (flags & tx_flag::tcp_segmentation) != 0;
    if (outer_length != 0 && !segments) flags = 0;
    if (outer_length != 0 && segments) {
        packet.data<UdpHeader>(outer.l4_offset())->checksum = 0;
        outer_length = 0;
    }

    const bool outer_was_bad = recompute_l4(packet, outer, outer_length);
    BadChecksums bad = finish(packet, parsed.inner, inner_length, flags, settings.tunnel_segment_size);
    bad.outer_l4 = outer_was_bad;
    bad.outer_ip = recompute_ip(packet, outer);
    if (bad.ip || bad.l4) recompute_l4(packet, outer, outer_length);
    if (gre_checksum) recompute(packet, outer.l4_offset(), outer.end - outer.l4_offset(), sizeof(GreHeader), 0);
    if (flags == 0) return bad;
    packet.ol_flags |= kind | (outer.ip_version == 4 ? tx_flag::outer_ipv4 : tx_flag::outer_ipv6);
    if (segments && outer.ip_version == 4) packet.ol_flags |= tx_flag::outer_ip_checksum;
    packet.outer_l2_len = outer.l2_length;
    packet.outer_l3_len = outer.l3_length;
    packet.l2_len = parsed.inner.l3_offset() - outer.l4_offset();
    return bad;
}

void csum(Stream& stream) noexcept {
    const auto packets = stream.receive();
    for (Mbuf* packet : packets) {
        if (stream.checksums.rewrite_addresses) stream.address(*packet);
        const BadChecksums bad = redo_checksums(*packet, stream.checksums);
        if (bad.ip || (packet->ol_flags & rx_flag::ip_checksum_bad) != 0) stream.counts[Stream::bad_ip].add(1);
        if (bad.l4 || (packet->ol_flags & rx_flag::l4_checksum_bad) != 0) stream.counts[Stream::bad_l4].add(1);
        if (bad.outer_ip) stream.counts[Stream::bad_outer_ip].add(1);
        if (bad.outer_l4) stream.counts[Stream::bad_outer_l4].add(1);
    }
    stream.tag(packets);
    stream.send();
}

}  // namespace

BadChecksums redo_checksums(Mbuf& packet, const ChecksumSettings& settings) noexcept {
    ParsedFrame parsed = parse_frame(packet.bytes());
    if (packet.next != nullptr) {
        extend_open_ended(packet, parsed.outer, packet.pkt_len);
        extend_open_ended(packet, parsed.inner, std::min(parsed.outer.end, packet.pkt_len));
    }
    const Layers& layers = parsed.outer;
    if (layers.ip_version == 0) return {};
    if (settings.parse_tunnel && parsed.inner.ip_version != 0) return redo_tunnel(packet, parsed, settings);
    const std::uint32_t length = l4_coverage(packet, layers, parsed.tunnel_length != 0);
    const std::uint64_t flags = work_for_card(packet, layers, length, settings.offloads, settings.segment_size);
    return finish(packet, layers, length, flags, settings.segment_size);
}

const Mode csum_mode{"csum", true, Mode::Sends::onward, csum};

}  // namespace millrace::testpmd
