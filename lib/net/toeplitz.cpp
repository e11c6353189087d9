#include <millrace/toeplitz.hpp>

#include <millrace/error.hpp>

namespace millrace {

Toeplitz::Toeplitz(std::span<const std::uint8_t> key) {
    if (key.size() < 40 || key.size() > 256) {
        throw Error{EINVAL, format("a Toeplitz key cannot have {} bytes", key.size()), "give 40 to 256"};
    }
    rows_.resize(key.size());
    for (std::size_t position = 0; position < key.size(); ++position) {
        // Each set bit of the input contributes the 32 bits of the key that start at its own place.
        std::uint64_t window = 0;
        for (std::size_t i = position; i < position + 5; ++i) window = window << 8 | (i < key.size() ? key[i] : 0);
        Row& row = rows_[position];
        for (unsigned byte = 1; byte < row.size(); ++byte) {
            row[byte] = row[byte & (byte - 1)] ^ static_cast<std::uint32_t>(window >> (std::countr_zero(byte) + 1));
        }
    }
}

std::uint32_t Toeplitz::hash_frame(std::span<const std::uint8_t> frame, const Layers& layers,
                                   bool use_ports) const noexcept {
    const auto hash_with = [&](const auto& ip) {
        const bool has_ports = layers.protocol == ip_protocol::tcp || layers.protocol == ip_protocol::udp;
        if (!use_ports || !has_ports || layers.l4_length == 0) return hash(ip.source, ip.destination);
        const auto& ports = *header_at<UdpHeader>(frame, layers.l4_offset());
        return hash(ip.source, ip.destination, ports.source_port, ports.destination_port);
    };
    if (layers.ip_version == 4) return hash_with(*header_at<Ipv4Header>(frame, layers.l3_offset()));
    return layers.ip_version == 6 ? hash_with(*header_at<Ipv6Header>(frame, layers.l3_offset())) : 0;
}

}  // namespace millrace
