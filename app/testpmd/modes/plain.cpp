// The modes that change addresses at most.
#include <millrace/parse.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

namespace {

void io(Stream& stream) noexcept {
    stream.receive();
    stream.send();
}

void rxonly(Stream& stream) noexcept { stream.receive_and_discard(); }

template <typename Change>
void forward_changed(Stream& stream, Change change) noexcept {
    const auto packets = stream.receive();
    for (Mbuf* packet : packets) change(*packet);
    stream.tag(packets);
    stream.send();
}

void mac(Stream& stream) noexcept {
    forward_changed(stream, [&](Mbuf& packet) { stream.address(packet); });
}

void macswap(Stream& stream) noexcept {
    forward_changed(stream, [](Mbuf& packet) { packet.ethernet().swap_addresses(); });
}

void five_tuple_swap(Stream& stream) noexcept {
    forward_changed(stream, [](Mbuf& packet) { swap_five_tuple(packet.bytes()); });
}

template <typename Header>
void swap_addresses(std::span<std::uint8_t> frame, std::size_t offset) noexcept {
    if (auto* const header = writable_header_at<Header>(frame, offset)) std::swap(header->source, header->destination);
}

}  // namespace

void swap_five_tuple(std::span<std::uint8_t> frame) noexcept {
    const Layers layers = parse_frame(frame).outer;
    if (frame.size() >= sizeof(EthernetHeader)) std::swap_ranges(&frame[0], &frame[6], &frame[6]);
    if (layers.ip_version == 4) swap_addresses<Ipv4Header>(frame, layers.l3_offset());
    if (layers.ip_version == 6) swap_addresses<Ipv6Header>(frame, layers.l3_offset());
    if (layers.l4_length == 0 || (layers.protocol != ip_protocol::tcp && layers.protocol != ip_protocol::udp)) return;
    auto* const ports = writable_header_at<UdpHeader>(frame, layers.l4_offset());  // TCP starts the same way
    std::swap(ports->source_port, ports->destination_port);
}

const Mode io_mode{"io", true, Mode::Sends::onward, io};
const Mode rxonly_mode{"rxonly", true, Mode::Sends::nothing, rxonly};
// Packets count for the port that they came to in every mode.
const Mode shared_rxq_mode{"shared_rxq", true, Mode::Sends::nothing, rxonly};
const Mode mac_mode{"mac", true, Mode::Sends::onward, mac};
const Mode macswap_mode{"macswap", true, Mode::Sends::onward, macswap};
const Mode five_tuple_swap_mode{"5tswap", true, Mode::Sends::onward, five_tuple_swap};

}  // namespace millrace::testpmd
