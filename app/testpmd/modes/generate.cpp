// txonly and flowgen.
#include <millrace/checksum.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

namespace {

constexpr unsigned source_flows = 256;

void txonly(Stream& stream) noexcept {
    stream.generator.fill(stream);
    stream.send();
}

void flowgen(Stream& stream) noexcept {
    stream.receive_and_discard();
    txonly(stream);
}

}  // namespace

Generator::Generator(const Stream& stream, const Traffic& traffic, Flows flows)
    : length_{traffic.length()},
      flows_{flows},
      flow_count_{flows == Flows::by_destination ? traffic.flowgen_flows : source_flows} {
    const unsigned room = stream.pool->buffer_bytes() - stream.pool->headroom();
    for (unsigned left : traffic.segments) {
        for (; left != 0; left -= segments_.back()) segments_.push_back(std::min(left, room));
    }
    const auto ip_length = static_cast<std::uint16_t>(length_ - sizeof(EthernetHeader));
    start_.ethernet = {stream.destination, stream.source, ether_type::ipv4};
    start_.ip = {0x45, 0, ip_length, 0, 0, 64, ip_protocol::udp, 0, traffic.source, traffic.destination};
    start_.udp = {traffic.source_port, traffic.destination_port,
                  static_cast<std::uint16_t>(ip_length - sizeof(Ipv4Header)), 0};
    if (flows == Flows::by_destination) {  // DPDK's flows, which people's filters expect
        start_.ip.source = {{10, 254, 0, 0}};
        start_.ip.destination = {{10, 253, 0, 0}};
        start_.udp.source_port = 1000;
        start_.udp.destination_port = 1001;
    }
    start_.ip.checksum = internet_checksum({reinterpret_cast<const std::uint8_t*>(&start_.ip), sizeof(Ipv4Header)});
}

void Generator::next_flow(Ipv4Header& ip) noexcept {
    const bool by_source = flows_ == Flows::by_source;
    const std::uint32_t before = std::bit_cast<wire32>(by_source ? start_.ip.source : start_.ip.destination);
    const std::uint32_t after = before + (by_source ? flow_ << 8 : flow_);
    (by_source ? ip.source : ip.destination) = std::bit_cast<Ipv4Address>(wire32{after});
    ip.checksum = updated_checksum(updated_checksum(start_.ip.checksum, before, after), before >> 16, after >> 16);
    if (++flow_ == flow_count_) flow_ = 0;
}

bool Generator::make_chain(Stream& stream) noexcept {
    Start start = start_;
    if (flows_ != Flows::one) next_flow(start.ip);
    std::span unwritten{reinterpret_cast<const std::uint8_t*>(&start), sizeof start};
    Packet head;
    for (const std::uint16_t length : segments_) {
        Packet segment = stream.pool->allocate();
        if (!segment) return false;
        const std::size_t part = std::min<std::size_t>(length, unwritten.size());
        std::copy_n(unwritten.begin(), part, segment->append(length));
        unwritten = unwritten.subspan(part);
        if (head) {
            chain(*head, std::move(segment));
        } else {
            head = std::move(segment);
        }
    }
    return stream.pending.push(std::move(head));
}

void Generator::fill(Stream& stream) noexcept {
    if (!stream.pending.empty()) return;
    if (segments_.size() > 1) {
        while (stream.pending.size() < stream.burst && make_chain(stream)) {
        }
    } else if (stream.pool->allocate(stream.pending, stream.burst)) {
        const Start start = start_;
        const unsigned length = length_;
        for (Mbuf& packet : stream.pending) {
            std::memcpy(packet.data(), &start, sizeof start);
            packet.pkt_len = packet.data_len = length;
        }
        if (flows_ != Flows::one) {
            for (Mbuf& packet : stream.pending) next_flow(*packet.data<Ipv4Header>(sizeof(EthernetHeader)));
        }
    }
    stream.tag(stream.pending.packets());
    // With the pool empty no send follows, which is what would otherwise free the packets that have left.
    if (stream.pending.empty()) stream.tx.cleanup({});
}

const Mode txonly_mode{"txonly", false, Mode::Sends::generated, txonly};
const Mode flowgen_mode{"flowgen", true, Mode::Sends::generated, flowgen};

}  // namespace millrace::testpmd
