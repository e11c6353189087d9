#include "senders.hpp"

#include <algorithm>

#include <millrace/error.hpp>
#include <millrace/parse.hpp>

namespace millrace::capture {

std::string Sender::to_string() const {
    const auto end = [this](const std::array<std::uint8_t, 16>& address, std::uint16_t port) {
        const std::string host = ip_version == 6
                                     ? Ipv6Address{address}.to_string()
                                     : Ipv4Address{{address[0], address[1], address[2], address[3]}}.to_string();
        return port == 0 ? host : format("{} port {}", host, port);
    };
    return format("{} to {}", end(source, source_port), end(destination, destination_port));
}

Sender Senders::sender_of(Bytes network) const noexcept {
    const std::span frame{reinterpret_cast<const std::uint8_t*>(network.data()), network.size()};
    const Layers layers = parse_frame(frame).outer;
    if (layers.l3_length == 0) return {};
    Sender sender{.ip_version = layers.ip_version};
    const bool ipv6 = layers.ip_version == 6;
    const std::size_t size = ipv6 ? sizeof(Ipv6Address) : sizeof(Ipv4Address);
    const auto addresses =
        frame.subspan(layers.l3_offset() + (ipv6 ? offsetof(Ipv6Header, source) : offsetof(Ipv4Header, source)));
    std::ranges::copy(addresses.first(size), sender.source.begin());
    std::ranges::copy(addresses.subspan(size, size), sender.destination.begin());
    if (layers.l4_length < sizeof(UdpHeader)) return sender;
    const auto& udp = *reinterpret_cast<const UdpHeader*>(&frame[layers.l4_offset()]);
    sender.destination_port = udp.destination_port;
    if (field_.scope == SequenceScope::socket) sender.source_port = udp.source_port;
    return sender;
}

void Senders::note(Bytes network, Bytes application_header, Bytes payload) {
    const std::size_t divide = application_header.size();
    if (field_.offset + field_.bytes > divide + payload.size()) {
        ++unnumbered_;
        return;
    }
    std::uint64_t number = 0;
    for (unsigned i = 0; i < field_.bytes; ++i) {
        const std::size_t at = field_.offset + (field_.little_endian ? field_.bytes - 1 - i : i);
        number = number << 8 | static_cast<std::uint8_t>(at < divide ? application_header[at] : payload[at - divide]);
    }
    const Sender sender = field_.scope == SequenceScope::capture ? Sender{} : sender_of(network);
    if (sequences_.size() == most && !sequences_.contains(sender)) {
        ++unfollowed_;
        return;
    }
    sequences_.try_emplace(sender, field_.bytes, field_.step, sink_).first->second.follow(number);
}

void Senders::finish() {
    for (auto& [sender, sequence] : sequences_) sequence.finish();
}

SequenceCounts Senders::total() const noexcept {
    SequenceCounts sum;
    for (const auto& [sender, sequence] : sequences_) sum += sequence.counts();
    return sum;
}

}  // namespace millrace::capture
