#include <millrace/headers.hpp>

#include "attachment_state.hpp"
#include "port_setup.hpp"

namespace millrace {

using detail::DatagramHeaders;
using detail::SendStreamDriver;
using std::chrono::nanoseconds;

namespace {

MacAddress next_hop(const SendStreamConfig& config, const auto& address) {
    if (config.destination_mac) return *config.destination_mac;
    if (sizeof address == sizeof(Ipv6Address) ? address.bytes[0] == 0xff : address.bytes[0] >> 4 == 0xe)
        return multicast_mac(address);
    if (config.destination == "255.255.255.255") return MacAddress::broadcast();
    throw Error{EINVAL, format("a stream to {} needs the next hop's address", config.destination),
                "give destination_mac; ip neighbour shows it"};
}

DatagramHeaders headers_for(const SendStreamConfig& config, const MacAddress& own) {
    DatagramHeaders headers{.ipv6 = config.destination.find(':') != std::string::npos};
    const auto append = [&](const auto& header) {
        const auto* const start = reinterpret_cast<const std::uint8_t*>(&header);
        headers.bytes.insert(headers.bytes.end(), start, start + sizeof header);
    };
    const auto append_up_to = [&](const auto& ip, std::uint16_t type) {
        append(EthernetHeader{next_hop(config, ip.destination), own, config.vlan_tci ? ether_type::vlan : type});
        if (config.vlan_tci) append(VlanHeader{*config.vlan_tci, type});
        headers.ip_offset = headers.bytes.size();
        append(ip);
    };
    if (headers.ipv6) {
        append_up_to(Ipv6Header{6U << 28 | config.traffic_class << 20, 0, ip_protocol::udp, config.hop_limit,
                                Ipv6Address::parse(config.source), Ipv6Address::parse(config.destination)},
                     ether_type::ipv6);
    } else {
        append_up_to(
            Ipv4Header{0x45, config.traffic_class, 0, 0, Ipv4Header::dont_fragment, config.hop_limit, ip_protocol::udp,
                       0, Ipv4Address::parse(config.source), Ipv4Address::parse(config.destination)},
            ether_type::ipv4);
    }
    append(UdpHeader{config.source_port.value_or(config.port), config.port, 0, 0});
    return headers;
}

std::unique_ptr<SendStreamDriver> open_send_stream(const SendStreamConfig& config, const Port::State& port) {
    detail::AttachmentMaker& maker = attachment_maker(port);
    const DeviceInfo& info = port.device->info();
    if (config.source.empty() || config.destination.empty() || config.port == 0 || config.payload_bytes == 0) {
        throw Error{EINVAL, "a send stream lacks an address, its port or its size",
                    "give source, destination, port and payload_bytes"};
    }
    if (config.sequence_bytes > sizeof(std::uint64_t))
        throw Error{EINVAL, format("a sequence number cannot have {} bytes", config.sequence_bytes), "give 8 at most"};
    check_rate(config.rate, info, port.name);
    const DatagramHeaders headers = headers_for(config, port.device->mac_address());
    const std::size_t most = info.max_mtu - (headers.bytes.size() - headers.ip_offset) - config.sequence_bytes;
    if (config.payload_bytes > most) {
        throw Error{EINVAL,
                    format("payloads of {} bytes do not fit the largest MTU of {}, {}", config.payload_bytes, port.name,
                           info.max_mtu),
                    format("give {} at most", most)};
    }
    return maker.open_send_stream(config, headers);
}

}  // namespace

void DatagramHeaders::write(std::byte* to, unsigned content_bytes) const noexcept {
    std::memcpy(to, bytes.data(), bytes.size());
    const auto udp_length = static_cast<std::uint16_t>(udp_bytes + content_bytes);
    reinterpret_cast<UdpHeader*>(to + bytes.size() - udp_bytes)->length = udp_length;
    if (ipv6) {
        reinterpret_cast<Ipv6Header*>(to + ip_offset)->payload_length = udp_length;
    } else {
        reinterpret_cast<Ipv4Header*>(to + ip_offset)->total_length = sizeof(Ipv4Header) + udp_length;
    }
}

SendStream::SendStream(const Port& port, const SendStreamConfig& config)
    : Attachment{port, [&](const Port::State& state, unsigned /*queue*/) { return open_send_stream(config, state); }},
      writer_{&state_->as<SendStreamDriver>().writer()},
      packets_{state_->as<SendStreamDriver>().packets()} {}

// A send queue raises no events.
bool SendStream::sleep_until(unsigned most, nanoseconds patience) noexcept {
    constexpr timespec pause{0, 20'000};
    const auto start = std::chrono::steady_clock::now();
    while (writer_->in_flight() > most) {
        if (std::chrono::steady_clock::now() - start >= patience || state_->port->removed ||
            nanosleep(&pause, nullptr) != 0)
            return false;
    }
    return true;
}

std::span<std::byte> SendStream::wait(unsigned least, unsigned most, nanoseconds patience) noexcept {
    sleep_until(packets_ - std::min(least, packets_), patience);
    return reserve(most);
}

bool SendStream::flush(nanoseconds patience) noexcept { return sleep_until(0, patience); }

void SendStream::set_rate(std::uint64_t bits_per_second) {
    const auto lock = state_->port->lock_present();
    check_rate(bits_per_second, state_->port->device->info(), state_->port->name);
    state_->as<SendStreamDriver>().set_rate(bits_per_second);
}

QueueStats SendStream::stats() const noexcept { return state_->as<SendStreamDriver>().stats(); }

}  // namespace millrace
