#include "report/packets.hpp"

#include <millrace/packet_pool.hpp>
#include <millrace/parse.hpp>

#include "output.hpp"

namespace millrace::testpmd {

namespace {

/// The name of each value of one 4-bit layer of a packet type, from 1 up.
using LayerNames = std::array<const char*, 15>;

constexpr LayerNames layer_names[] = {
    {"L2_ETHER",
     "L2_ETHER_TIMESYNC",
     "L2_ETHER_ARP",
     "L2_ETHER_LLDP",
     {},
     "L2_ETHER_VLAN",
     "L2_ETHER_QINQ",
     {},
     {},
     "L2_ETHER_MPLS"},
    {"L3_IPV4",
     {},
     "L3_IPV4_EXT",
     "L3_IPV6",
     {},
     {},
     {},
     {},
     "L3_IPV4_EXT_UNKNOWN",
     {},
     {},
     "L3_IPV6_EXT",
     {},
     "L3_IPV6_EXT_UNKNOWN"},
    {"L4_TCP", "L4_UDP", "L4_FRAG", "L4_SCTP", "L4_ICMP", "L4_NONFRAG", "L4_IGMP"},
    {"TUNNEL_IP", "TUNNEL_GRE", "TUNNEL_VXLAN", "TUNNEL_NVGRE", "TUNNEL_GENEVE"},
    {"INNER_L2_ETHER", "INNER_L2_ETHER_VLAN", "INNER_L2_ETHER_QINQ"},
    {"INNER_L3_IPV4", "INNER_L3_IPV4_EXT", "INNER_L3_IPV6", "INNER_L3_IPV4_EXT_UNKNOWN", "INNER_L3_IPV6_EXT",
     "INNER_L3_IPV6_EXT_UNKNOWN"},
    {"INNER_L4_TCP", "INNER_L4_UDP", "INNER_L4_FRAG", "INNER_L4_SCTP", "INNER_L4_ICMP", "INNER_L4_NONFRAG"},
};

std::string type_names(std::uint32_t type) {
    std::string text;
    for (const LayerNames& names : layer_names) {
        const unsigned value = type & 15;
        if (value != 0 && names[value - 1] != nullptr) text += format("{} ", names[value - 1]);
        type >>= 4;
    }
    return text;
}

struct FlagName {
    const char* name;
    std::uint64_t value;
    std::uint64_t mask = value;
};

constexpr FlagName rx_flags[] = {
    {"VLAN", rx_flag::vlan},
    {"RSS_HASH", rx_flag::rss_hash},
    {"FDIR", rx_flag::flagged},
    {"L4_CKSUM_BAD", rx_flag::l4_checksum_bad},
    {"L4_CKSUM_GOOD", rx_flag::l4_checksum_good},
    {"L4_CKSUM_UNKNOWN", 0, rx_flag::l4_checksum_bad | rx_flag::l4_checksum_good},
    {"IP_CKSUM_BAD", rx_flag::ip_checksum_bad},
    {"IP_CKSUM_GOOD", rx_flag::ip_checksum_good},
    {"IP_CKSUM_UNKNOWN", 0, rx_flag::ip_checksum_bad | rx_flag::ip_checksum_good},
    {"VLAN_STRIPPED", rx_flag::vlan_stripped},
    {"FDIR_ID", rx_flag::mark},
    {"LRO", rx_flag::lro},
    {"OUTER_L4_CKSUM_UNKNOWN", 0},
};

constexpr FlagName tx_flags[] = {
    {"VLAN", tx_flag::vlan},
    {"IP_CKSUM", tx_flag::ip_checksum},
    {"TCP_CKSUM", tx_flag::tcp_checksum, tx_flag::l4_checksum_mask},
    {"UDP_CKSUM", tx_flag::udp_checksum},
    {"L4_NO_CKSUM", 0, tx_flag::l4_checksum_mask},
    {"TCP_SEG", tx_flag::tcp_segmentation},
    {"IPV4", tx_flag::ipv4},
    {"IPV6", tx_flag::ipv6},
    {"OUTER_IP_CKSUM", tx_flag::outer_ip_checksum},
    {"OUTER_IPV4", tx_flag::outer_ipv4},
    {"OUTER_IPV6", tx_flag::outer_ipv6},
    {"TUNNEL_VXLAN", tx_flag::tunnel_vxlan, tx_flag::tunnel_mask},
    {"TUNNEL_GRE", tx_flag::tunnel_gre, tx_flag::tunnel_mask},
};

std::string flag_names(std::uint64_t flags, bool rx) {
    std::string text;
    for (const FlagName& flag : rx ? std::span<const FlagName>{rx_flags} : tx_flags) {
        if ((flags & flag.mask) == flag.value) text += format("RTE_MBUF_F_{}_{} ", rx ? "RX" : "TX", flag.name);
    }
    return text;
}

std::string software_view(const Mbuf& packet) {
    const ParsedFrame parsed = parse_frame(packet.bytes());
    std::string text = format(" - sw ptype: {}", type_names(parsed.packet_type));
    for (const auto& [name, length] : {std::pair{"l2", parsed.outer.l2_length},
                                       {"l3", parsed.outer.l3_length},
                                       {"l4", parsed.outer.l4_length},
                                       {"tunnel", parsed.tunnel_length},
                                       {"inner_l2", parsed.inner.l2_length},
                                       {"inner_l3", parsed.inner.l3_length},
                                       {"inner_l4", parsed.inner.l4_length}}) {
        if (length != 0) text += format(" - {}_len={}", name, length);
    }
    return text;
}

std::string describe(const Mbuf& packet, bool rx, unsigned queue) {
    EthernetHeader ethernet{};
    packet.copy_to({reinterpret_cast<std::uint8_t*>(&ethernet), sizeof ethernet});
    std::string text = format("\n  src={} - dst={} - pool={} - type=0x{:04x} - length={} - nb_segs={}",
                              ethernet.source.to_string(), ethernet.destination.to_string(), packet.pool->name(),
                              std::uint16_t{ethernet.type}, packet.pkt_len, packet.nb_segs);
    const auto has_flag = [&](std::uint64_t flag) { return (packet.ol_flags & flag) != 0; };
    if (has_flag(rx_flag::rss_hash)) text += format(" - RSS hash={:#x} - RSS queue={:#x}", packet.hash.rss, queue);
    if (has_flag(rx_flag::flagged)) text += " - FDIR matched ";
    if (has_flag(rx_flag::mark)) text += format("ID={:#x}", packet.hash.fdir.hi);
    if (has_flag(rx_flag::timestamp)) text += format(" - timestamp {} ", packet.timestamp);
    if (has_flag(MetadataField{}.flag)) text += format(" - {} metadata: {:#x}", rx ? "Rx" : "Tx", packet.dynfield1[0]);
    if (has_flag(rx_flag::vlan | tx_flag::vlan)) text += format(" - VLAN tci={:#x}", packet.vlan_tci);
    if (packet.packet_type != 0) text += format(" - hw ptype: {}", type_names(packet.packet_type));
    return format("{}{} - {} queue={:#x}\n  ol_flags: {}", text, software_view(packet), rx ? "Receive" : "Send", queue,
                  flag_names(packet.ol_flags, rx));
}

}  // namespace

void print_packets(Direction direction, unsigned port, unsigned queue, std::span<Mbuf* const> packets) {
    if (packets.empty()) return;
    const bool rx = direction == Direction::rx;
    std::string text = format("port {}/queue {}: {} {} packets", port, queue, rx ? "received" : "sent", packets.size());
    for (const Mbuf* packet : packets) text += describe(*packet, rx, queue);
    print("{}", text);
}

}  // namespace millrace::testpmd
