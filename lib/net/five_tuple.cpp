#include <algorithm>

#include <millrace/detail/format.hpp>
#include <millrace/parse.hpp>

namespace millrace {

std::optional<FiveTuple> ParsedFrame::five_tuple_of(const Layers& layers) const noexcept {
    if (layers.ip_version == 0) return std::nullopt;
    FiveTuple tuple{.protocol = layers.protocol, .ip_version = layers.ip_version};
    const bool ipv4 = layers.ip_version == 4;
    const std::size_t size = ipv4 ? sizeof(Ipv4Address) : sizeof(Ipv6Address);
    const std::uint8_t* const source =
        start + layers.l3_offset() + (ipv4 ? offsetof(Ipv4Header, source) : offsetof(Ipv6Header, source));
    std::copy_n(source, size, tuple.source.begin());
    std::copy_n(start + layers.destination_offset, size, tuple.destination.begin());
    const std::uint8_t protocol = layers.protocol;
    if (layers.l4_length != 0 &&
        (protocol == ip_protocol::tcp || protocol == ip_protocol::udp || protocol == ip_protocol::sctp)) {
        const auto& ports = *reinterpret_cast<const UdpHeader*>(start + layers.l4_offset());  // all three begin alike
        tuple.source_port = ports.source_port;
        tuple.destination_port = ports.destination_port;
    }
    return tuple;
}

std::string FiveTuple::to_string() const {
    const auto end = [this](const std::array<std::uint8_t, 16>& bytes, unsigned port) {
        if (ip_version == 6) return format("[{}]:{}", Ipv6Address{bytes}.to_string(), port);
        return format("{}:{}", Ipv4Address{{bytes[0], bytes[1], bytes[2], bytes[3]}}.to_string(), port);
    };
    const std::string name = protocol == ip_protocol::tcp   ? "tcp"
                             : protocol == ip_protocol::udp ? "udp"
                                                            : format("protocol {}", protocol);
    return format("{} {} > {}", name, end(source, source_port), end(destination, destination_port));
}

}  // namespace millrace
