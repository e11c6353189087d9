#include "modes.hpp"

namespace millrace::testpmd {

namespace {

void io(Stream& stream) noexcept {
    stream.receive();
    stream.send();
}

void mac(Stream& stream) noexcept {
    for (Mbuf* packet : stream.receive()) {
        packet->ethernet().destination = stream.destination;
        packet->ethernet().source = stream.source;
    }
    stream.send();
}

void rxonly(Stream& stream) noexcept {
    stream.receive();
    stream.pending.clear();
}

// 64 bytes of UDP from 198.18.0.1 to 198.18.0.2, which are set aside for benchmarks, and to the discard port.
constexpr std::uint8_t udp_frame[64] = {0,    0, 0,   0,  0, 0,  0, 0, 0,  0,  0,    0,    0x08, 0x00,  // Ethernet
                                        0x45, 0, 0,   50, 0, 0,  0, 0, 64, 17, 0xee, 0x93, 198,  18,
                                        0,    1, 198, 18, 0, 2,          // IPv4
                                        0,    9, 0,   9,  0, 30, 0, 0};  // UDP

void txonly(Stream& stream) noexcept {
    if (stream.pending.empty() && stream.pool->allocate(stream.pending, stream.burst)) {
        for (Mbuf& packet : stream.pending) {
            std::memcpy(packet.data(), udp_frame, sizeof udp_frame);
            packet.pkt_len = packet.data_len = sizeof udp_frame;
            packet.ethernet().destination = stream.destination;
            packet.ethernet().source = stream.source;
        }
    }
    stream.send();
}

constexpr Mode modes[] = {
    {"io", true, true, io},
    {"mac", true, true, mac},
    {"rxonly", true, false, rxonly},
    {"txonly", false, true, txonly},
};

}  // namespace

std::span<const Mode> all_modes() noexcept { return modes; }

}  // namespace millrace::testpmd
