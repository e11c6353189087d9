#include "engine/spreading.hpp"

#include <algorithm>

namespace simcard {
namespace {

struct HashInput {
    std::array<std::uint8_t, Toeplitz::max_input> bytes;
    unsigned length = 0;
    std::uint8_t type = 0;

    void add(bool wanted, const std::uint8_t* field, unsigned size) {
        if (!wanted) return;
        std::memcpy(&bytes[length], field, size);
        length += size;
    }
};

// A frame of another protocol than the selected one gives no input from that layer, and a fragment no ports.
HashInput gather(Bytes frame, const Layers& layers, const HashFields& fields, bool symmetric) {
    using Selector = prm::HashSelector;
    HashInput input;
    if (layers.ip_version != (fields.ipv6 ? 6 : 4)) return input;
    const unsigned size = layers.address_length();
    const bool has_ports = !layers.fragment && (fields.udp ? layers.udp : layers.tcp);
    const std::uint8_t *source = &frame[layers.source_address()], *destination = source + size;
    const std::uint8_t *source_port = frame.data() + layers.l4, *destination_port = source_port + 2;
    if (symmetric) {
        const int order = std::memcmp(source, destination, size);
        if (order > 0 || (order == 0 && has_ports && load16(source_port) > load16(destination_port))) {
            std::swap(source, destination);
            std::swap(source_port, destination_port);
        }
    }
    input.add((fields.selected & Selector::source_ip) != 0, source, size);
    input.add((fields.selected & Selector::destination_ip) != 0, destination, size);
    const unsigned address_bytes = input.length;
    if (address_bytes != 0) input.type = (fields.ipv6 ? 2 : 1) << 2;
    input.add(has_ports && (fields.selected & Selector::source_port) != 0, source_port, 2);
    input.add(has_ports && (fields.selected & Selector::destination_port) != 0, destination_port, 2);
    if (input.length != address_bytes) input.type |= (fields.udp ? 2 : 1) << 6;
    return input;
}

std::uint8_t inverted_xor(Bytes input) {
    std::uint8_t sum = 0, mirrored = 0;
    for (const std::uint8_t byte : input) sum ^= byte;
    for (unsigned bit = 0; bit < 8; ++bit) mirrored |= (sum >> bit & 1) << (7 - bit);
    return mirrored;
}

}  // namespace

Receiver& Tir::choose_queue(Arrival& arrival) const {
    arrival.look_inside_tunnel = tunnel_offload;
    if (lro.enable_mask != 0) arrival.lro = &lro;
    if (hash_function != prm::HashFunction::none) {
        const bool inside = inner.selected != 0 && arrival.headers.tunnel != Tunnel::none;
        const HashInput input = gather(arrival.frame, inside ? arrival.headers.inner : arrival.headers.outer,
                                       inside ? inner : outer, symmetric);
        const Bytes bytes{input.bytes.data(), input.length};
        arrival.hash = hash_function == prm::HashFunction::toeplitz ? toeplitz(bytes) : inverted_xor(bytes);
        arrival.hash_type = input.type;
    }
    return queue ? *queue : *table->queues[arrival.hash & (table->queues.size() - 1)];
}

}  // namespace simcard
