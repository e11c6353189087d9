// For each line of input, a frame in hexadecimal, prints as JSON what the library makes of it.
#include <iostream>

#include <millrace/checksum.hpp>
#include <millrace/detail/format.hpp>
#include <millrace/toeplitz.hpp>

#include "hex.hpp"

using namespace millrace;
using Bytes = std::span<const std::uint8_t>;

namespace {

std::string network_fields(Bytes frame, const Layers& layers) {
    if (layers.ip_version == 4) {
        const auto& ip = *header_at<Ipv4Header>(frame, layers.l3_offset());
        return format("{} {} {} {} {}", ip.source.to_string(), ip.destination.to_string(), ip.time_to_live,
                      ip.type_of_service, +ip.id);
    }
    if (layers.ip_version == 6) {
        const auto& ip = *header_at<Ipv6Header>(frame, layers.l3_offset());
        return format("{} {} {} {} {}", ip.source.to_string(), ip.destination.to_string(), ip.hop_limit,
                      ip.traffic_class(), ip.flow_label());
    }
    if (const auto* arp = header_at<ArpHeader>(frame, layers.l3_offset())) {
        return format("{} {} {} {}", +arp->operation, arp->sender_mac.to_string(), arp->sender_ip.to_string(),
                      arp->target_ip.to_string());
    }
    return {};
}

std::string transport_fields(Bytes frame, const Layers& layers) {
    if (layers.l4_length == 0) return {};
    if (layers.protocol == ip_protocol::tcp) {
        const auto& tcp = *header_at<TcpHeader>(frame, layers.l4_offset());
        return format("{} {} {} {} {} {}", +tcp.source_port, +tcp.destination_port, +tcp.sequence, +tcp.acknowledgement,
                      tcp.flags, +tcp.window);
    }
    const auto& icmp = *header_at<IcmpHeader>(frame, layers.l4_offset());
    return format("{} {} {} {}", icmp.type, icmp.code, +icmp.id, +icmp.sequence);
}

std::string describe(Bytes frame, const Layers& layers) {
    static const Toeplitz toeplitz{unit::from_hex(unit::microsoft_key)};
    constexpr std::array names{"none", "good", "bad"};
    const auto* const tag = layers.l2_length > 14 ? header_at<VlanHeader>(frame, layers.offset + 14) : nullptr;
    return format(
        R"({{"lengths": [{}, {}, {}], "checks": "{} {}", "hashes": [{}, {}], "l2": "{}", "l3": "{}", "l4": "{}"}})",
        layers.l2_length, layers.l3_length, layers.l4_length,
        names.at(static_cast<int>(check_ip_checksum(frame, layers))),
        names.at(static_cast<int>(check_l4_checksum(frame, layers))), toeplitz.hash_frame(frame, layers, false),
        toeplitz.hash_frame(frame, layers), tag != nullptr ? format("{} {}", tag->id(), tag->priority()) : "",
        network_fields(frame, layers), transport_fields(frame, layers));
}

}  // namespace

int main() try {
    for (std::string line; std::getline(std::cin, line);) {
        std::vector<std::uint8_t> frame = unit::from_hex(line);
        const ParsedFrame parsed = parse_frame(frame);
        std::cout << format(R"({{"type": {}, "tunnel": {}, "outer": {}, "inner": {}, "filled": ")", parsed.packet_type,
                            parsed.tunnel_length, describe(frame, parsed.outer), describe(frame, parsed.inner));
        fill_checksums(frame, parsed);
        for (const std::uint8_t byte : frame) std::cout << format("{:02x}", byte);
        std::cout << "\"}\n";
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
