// Answers ARP, neighbour discovery and ping for every address.
#include <millrace/checksum.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

namespace {

/// RFC 4861, with the one option that an advertisement needs.
struct NeighbourMessage {
    static constexpr std::uint8_t solicitation = 135, advertisement = 136, target_link_address = 2;
    static constexpr std::uint32_t solicited_and_override = 0x60000000;
    static constexpr std::size_t without_option = 24;

    std::uint8_t type;
    std::uint8_t code;
    wire16 checksum;
    wire32 flags;
    Ipv6Address target;
    std::uint8_t option_type;
    std::uint8_t option_units;
    MacAddress address;
};

// Probes and announcements ask whether an address is taken; an answer would make the asker give up its own.
bool answer_arp(ArpHeader* arp, const MacAddress& own) noexcept {
    if (arp == nullptr || arp->hardware_type != 1 || arp->protocol_type != ether_type::ipv4) return false;
    if (arp->hardware_length != sizeof(MacAddress) || arp->protocol_length != sizeof(Ipv4Address)) return false;
    if (arp->operation != ArpHeader::request) return false;
    if (arp->sender_ip == Ipv4Address{} || arp->sender_ip == arp->target_ip) return false;
    arp->operation = ArpHeader::reply;
    arp->target_mac = std::exchange(arp->sender_mac, own);
    std::swap(arp->sender_ip, arp->target_ip);
    return true;
}

bool answer_solicitation(Mbuf& packet, const Layers& layers, const MacAddress& own) noexcept {
    Ipv6Header& ip = *packet.data<Ipv6Header>(layers.l3_offset());
    const std::size_t end = layers.l4_offset() + sizeof(NeighbourMessage);
    if (layers.end < layers.l4_offset() + NeighbourMessage::without_option || ip.source == Ipv6Address{}) return false;
    if (layers.l3_length != sizeof ip || packet.next != nullptr || end > packet.data_len + packet.tailroom())
        return false;
    packet.pkt_len = packet.data_len = end;
    auto& message = *packet.data<NeighbourMessage>(layers.l4_offset());
    message = {NeighbourMessage::advertisement,       0, 0,  NeighbourMessage::solicited_and_override, message.target,
               NeighbourMessage::target_link_address, 1, own};
    ip.destination = std::exchange(ip.source, message.target);
    ip.payload_length = sizeof message;
    ip.hop_limit = 255;
    fill_checksums(packet.bytes(), parse_frame(packet.bytes()));
    return true;
}

// Swapping the addresses changes no checksum, so a chained packet's payload need not be read.
template <typename IpHeader>
bool answer_echo(Mbuf& packet, const Layers& layers, std::uint8_t reply, unsigned first_multicast_byte) noexcept {
    IpHeader& ip = *packet.data<IpHeader>(layers.l3_offset());
    IcmpHeader& icmp = *packet.data<IcmpHeader>(layers.l4_offset());
    if (ip.destination.bytes[0] >= first_multicast_byte) return false;  // there is no address to answer from
    std::swap(ip.source, ip.destination);
    icmp.checksum = updated_checksum(icmp.checksum, icmp.type << 8, reply << 8);
    // The sum of a reply that is all zeros is +0, whose complement the update cannot reach.
    if (icmp.checksum == 0) icmp.checksum = 0xffff;
    icmp.type = reply;
    return true;
}

bool answer_above_ethernet(Mbuf& packet, const MacAddress& own) noexcept {
    const Layers layers = parse_frame(packet.bytes()).outer;
    if (layers.l2_length == 0) return false;
    if (*packet.data<wire16>(layers.l2_length - sizeof(wire16)) == ether_type::arp) {
        return answer_arp(writable_header_at<ArpHeader>(packet.bytes(), layers.l3_offset()), own);
    }
    if (layers.l4_length < sizeof(IcmpHeader) || layers.end > packet.pkt_len) return false;
    const IcmpHeader& icmp = *packet.data<IcmpHeader>(layers.l4_offset());
    if (icmp.code != 0) return false;
    if (layers.ip_version == 4 && layers.protocol == ip_protocol::icmp && icmp.type == IcmpHeader::echo_request) {
        return answer_echo<Ipv4Header>(packet, layers, IcmpHeader::echo_reply, 224);
    }
    if (layers.ip_version != 6 || layers.protocol != ip_protocol::icmpv6) return false;
    if (icmp.type == NeighbourMessage::solicitation) return answer_solicitation(packet, layers, own);
    return icmp.type == IcmpHeader::echo_request_v6 &&
           answer_echo<Ipv6Header>(packet, layers, IcmpHeader::echo_reply_v6, 0xff);
}

void icmpecho(Stream& stream) noexcept {
    const unsigned fresh = stream.receive().size();
    for (unsigned i = stream.pending.size() - fresh; i < stream.pending.size();) {
        if (answer(stream.pending[i], stream.source)) {
            ++i;
        } else {
            stream.pending.take(i);
            stream.counts[Stream::unanswered].add(1);
        }
    }
    stream.send();
}

}  // namespace

bool answer(Mbuf& packet, const MacAddress& own) noexcept {
    if (!answer_above_ethernet(packet, own)) return false;
    packet.ethernet().destination = std::exchange(packet.ethernet().source, own);
    return true;
}

const Mode icmpecho_mode{"icmpecho", true, Mode::Sends::back, icmpecho};

}  // namespace millrace::testpmd
