#include "description.hpp"

#include <ctime>
#include <ratio>

#include <millrace/detail/format.hpp>
#include <millrace/parse.hpp>

namespace millrace::dump {

namespace {

using Bytes = std::span<const std::uint8_t>;

std::string time_of_day(std::uint64_t nanoseconds) {
    const auto seconds = static_cast<std::time_t>(nanoseconds / std::nano::den);
    std::tm parts{};
    localtime_r(&seconds, &parts);
    return format("{:02}:{:02}:{:02}.{:06}", parts.tm_hour, parts.tm_min, parts.tm_sec,
                  nanoseconds % std::nano::den / 1000);
}

std::string describe_tcp(const TcpHeader& tcp) {
    std::string flags;
    for (const auto& [bit, letter] : {std::pair{tcp.fin, 'F'},
                                      {tcp.syn, 'S'},
                                      {tcp.rst, 'R'},
                                      {tcp.psh, 'P'},
                                      {tcp.ack, '.'},
                                      {tcp.urg, 'U'},
                                      {tcp.ece, 'E'},
                                      {tcp.cwr, 'W'}}) {
        if ((tcp.flags & bit) != 0) flags += letter;
    }
    const std::string acknowledged =
        (tcp.flags & tcp.ack) != 0 ? format(", ack {}", std::uint32_t{tcp.acknowledgement}) : "";
    return format("Flags [{}], seq {}{}, win {}", flags.empty() ? "none" : flags, std::uint32_t{tcp.sequence},
                  acknowledged, std::uint16_t{tcp.window});
}

std::string describe_transport(Bytes frame, const Layers& layers) {
    if (layers.is_fragment) return format("fragment of ip-proto-{}", layers.protocol);
    if (layers.l4_length == 0) return format("ip-proto-{}", layers.protocol);
    if (layers.protocol == ip_protocol::udp) return "UDP";
    if (layers.protocol == ip_protocol::tcp) return describe_tcp(*header_at<TcpHeader>(frame, layers.l4_offset()));
    const bool six = layers.protocol == ip_protocol::icmpv6;
    if (!six && layers.protocol != ip_protocol::icmp) return format("ip-proto-{}", layers.protocol);
    const std::uint8_t type = frame[layers.l4_offset()];
    const std::string kind = type == (six ? IcmpHeader::echo_request_v6 : IcmpHeader::echo_request) ? "echo request"
                             : type == (six ? IcmpHeader::echo_reply_v6 : IcmpHeader::echo_reply)
                                 ? "echo reply"
                                 : format("type {}", type);
    return format("ICMP{} {}", six ? "6" : "", kind);
}

std::string describe_ip(Bytes frame, const Layers& layers, const FiveTuple& ends) {
    const auto end = [&](const std::array<std::uint8_t, 16>& bytes, std::uint16_t port) {
        const std::string address = layers.ip_version == 6
                                        ? Ipv6Address{bytes}.to_string()
                                        : Ipv4Address{{bytes[0], bytes[1], bytes[2], bytes[3]}}.to_string();
        return ends.source_port + ends.destination_port == 0 ? address : format("{}.{}", address, port);
    };
    return format("IP{} {} > {}: {}, length {}", layers.ip_version == 6 ? "6" : "", end(ends.source, ends.source_port),
                  end(ends.destination, ends.destination_port), describe_transport(frame, layers),
                  layers.end - std::min(layers.end, layers.payload_offset()));
}

std::string describe_frame(Bytes frame, std::uint32_t length) {
    const auto* const ethernet = header_at<EthernetHeader>(frame);
    if (ethernet == nullptr) return format("[|ether], length {}", length);
    std::string tags;
    std::uint16_t type = ethernet->type;
    std::size_t offset = sizeof *ethernet;
    for (const VlanHeader* tag = nullptr; (type == ether_type::vlan || type == ether_type::qinq) &&
                                          (tag = header_at<VlanHeader>(frame, offset)) != nullptr;
         offset += sizeof *tag) {
        tags += format("vlan {}, ", tag->id());
        type = tag->type;
    }
    const ParsedFrame parsed = parse_frame(frame);
    if (const auto ends = parsed.five_tuple()) {
        const auto inner = parsed.inner_five_tuple();
        return tags + describe_ip(frame, parsed.outer, *ends) +
               (inner ? ": " + describe_ip(frame, parsed.inner, *inner) : "");
    }
    if (const auto* const arp = header_at<ArpHeader>(frame, offset); arp != nullptr && type == ether_type::arp) {
        return tags +
               (arp->operation == ArpHeader::request
                    ? format("ARP, Request who-has {} tell {}", arp->target_ip.to_string(), arp->sender_ip.to_string())
                    : format("ARP, Reply {} is-at {}", arp->sender_ip.to_string(), arp->sender_mac.to_string()));
    }
    return format("{}{} > {}, ethertype {:#06x}, length {}", tags, ethernet->source.to_string(),
                  ethernet->destination.to_string(), type, length);
}

}  // namespace

std::string describe(const Captured& packet, std::int64_t epoch) {
    const telemetry::DumpRecord& record = packet.record;
    return format("{} port {} queue {} {} {}", time_of_day(record.nanoseconds + epoch), record.port, record.queue,
                  record.sent != 0 ? "Out" : "In ", describe_frame(packet.frame, record.length));
}

}  // namespace millrace::dump
