// txonly and flowgen.
#include <millrace/checksum.hpp>
#include <millrace/parse.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

namespace {

constexpr unsigned source_flows = 256;
constexpr unsigned first_ephemeral_port = 0xc000;

void set_checksum(Ipv4Header& ip) noexcept {
    ip.checksum = 0;
    ip.checksum = internet_checksum({reinterpret_cast<const std::uint8_t*>(&ip), sizeof ip});
}

void txonly(Stream& stream) noexcept {
    stream.generator.fill(stream);
    stream.send();
}

void flowgen(Stream& stream) noexcept {
    stream.receive_and_discard();
    txonly(stream);
}

}  // namespace

bool Generator::has_mark(const Mbuf& packet, std::uint64_t mark) noexcept {
    const Layers layers = parse_frame(packet.bytes()).outer;
    const std::size_t payload = layers.l4_offset() + sizeof(UdpHeader);
    return payload + sizeof mark <= packet.data_len && std::memcmp(packet.data(payload), &mark, sizeof mark) == 0;
}

Generator::Generator(const Stream& stream, const Traffic& traffic, unsigned length) : length_{length} {
    const unsigned room = stream.pool->buffer_bytes() - stream.pool->headroom();
    for (const unsigned segment : traffic.segments) {
        unsigned left = std::min(segment, length);
        for (length -= left; left != 0; left -= segments_.back()) segments_.push_back(std::min(left, room));
    }
    const auto ip_length = static_cast<std::uint16_t>(length_ - sizeof(EthernetHeader));
    start_.ethernet = {stream.destination, stream.source, ether_type::ipv4};
    start_.ip = {0x45, 0, ip_length, 0, 0, 64, ip_protocol::udp, 0, traffic.source, traffic.destination};
    start_.udp = {traffic.source_port, traffic.destination_port,
                  static_cast<std::uint16_t>(ip_length - sizeof(Ipv4Header)), 0};
    set_checksum(start_.ip);
}

Generator Generator::for_txonly(const Stream& stream, const Traffic& traffic, unsigned lcore) {
    Generator made{stream, traffic, traffic.length()};
    if (!traffic.multi_flow) return made;
    made.flows_ = traffic.port_flows ? Flows::by_port : Flows::by_source;
    made.flow_count_ = traffic.port_flows.value_or(source_flows);
    if (traffic.port_flows) made.start_.udp.source_port = first_ephemeral_port + lcore % 256;
    return made;
}

// The addresses and ports are DPDK's, which people's filters expect.
Generator Generator::for_flowgen(const Stream& stream, const Traffic& traffic, bool to_peer) {
    Generator made{stream, traffic, traffic.flowgen_length()};
    made.flows_ = Flows::by_destination;
    made.flow_count_ = traffic.flowgen_flows;
    made.clones_ = traffic.flowgen_clones;
    Start& start = made.start_;
    if (!to_peer) start.ethernet = {{{0, 1, 2, 3, 4, 1}}, {{0, 1, 2, 3, 4, 0}}, ether_type::ipv4};
    start.ip.source = {{10, 254, 0, 0}};
    start.ip.destination = {{10, 253, 0, 0}};
    start.udp.source_port = 1000;
    start.udp.destination_port = 1001;
    set_checksum(start.ip);
    return made;
}

// As in DPDK, a clone takes the turn of a flow.
void Generator::next_flow(Start& start) noexcept {
    if (clones_left_-- == 0) {
        clones_left_ = clones_;
        cloned_flow_ = flow_;
    }
    if (++flow_ == flow_count_) flow_ = 0;
    if (flows_ == Flows::by_port) {
        start.udp.source_port = start_.udp.source_port + (cloned_flow_ << 8);
        return;
    }
    const bool by_source = flows_ == Flows::by_source;
    const std::uint32_t before = std::bit_cast<wire32>(by_source ? start_.ip.source : start_.ip.destination);
    const std::uint32_t after = before + (by_source ? cloned_flow_ << 8 : cloned_flow_);
    (by_source ? start.ip.source : start.ip.destination) = std::bit_cast<Ipv4Address>(wire32{after});
    start.ip.checksum =
        updated_checksum(updated_checksum(start_.ip.checksum, before, after), before >> 16, after >> 16);
}

bool Generator::make_chain(Stream& stream) noexcept {
    Start start = start_;
    if (flows_ != Flows::one) next_flow(start);
    std::span unwritten{reinterpret_cast<const std::uint8_t*>(&start), sizeof start};
    Packet head;
    for (const std::uint16_t length : segments_) {
        Packet segment = stream.pool->allocate();
        if (!segment) return false;
        const std::size_t part = std::min<std::size_t>(length, unwritten.size());
        std::copy_n(unwritten.begin(), part, segment->append(length));
        unwritten = unwritten.subspan(part);
        if (!head) {
            head = std::move(segment);
        } else if (!chain(*head, std::move(segment))) {
            return false;
        }
    }
    return stream.pending.push(std::move(head));
}

void Generator::set_times(Stream& stream) noexcept {
    std::uint16_t index = 0;
    for (Mbuf& packet : stream.pending) {
        const std::uint32_t gap = gaps_[index == 0 ? 0 : 1];
        packet.timestamp = gap != 0 ? time_ += gap : 0;
        if (gap != 0) packet.ol_flags |= tx_flag::at_time;
        *packet.data<TimeMark>(offsetof(Start, payload)) = {
            0xbeefc0de, index++, static_cast<std::uint16_t>(stream.to.queue),
            static_cast<std::uint32_t>(packet.timestamp >> 32), static_cast<std::uint32_t>(packet.timestamp)};
    }
}

void Generator::fill(Stream& stream) noexcept {
    if (!stream.pending.empty()) return;
    clones_left_ = 0;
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
            for (Mbuf& packet : stream.pending) next_flow(*packet.data<Start>());
        }
    }
    stream.tag(stream.pending.packets());
    if (gaps_[0] != 0) set_times(stream);
    // With the pool empty no send follows, which is what would otherwise free the packets that have left.
    if (stream.pending.empty()) stream.tx.cleanup({});
}

const Mode txonly_mode{"txonly", false, Mode::Sends::generated, txonly};
const Mode flowgen_mode{"flowgen", true, Mode::Sends::generated, flowgen};

}  // namespace millrace::testpmd
