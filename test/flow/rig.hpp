// A port of the simulated card, driven by hand, and frames to send to it.
#pragma once

#include <millrace/sim.h>

#include <millrace/millrace.hpp>

#include "support/unit.hpp"

namespace rig {

using namespace millrace;
using Bytes = std::vector<std::uint8_t>;

inline constexpr unsigned queues = 4;
inline constexpr MacAddress own{{2, 0, 0, 0, 0, 1}};

/// FLOW_TEST_DEVICE is what would follow -a.
inline Eal& eal() {
    const char* const words[] = {"flow_test",           "--no-huge", "--no-telemetry",
                                 "--log-level=warning", "-a",        std::getenv("FLOW_TEST_DEVICE")};
    if (words[5] == nullptr) unit::skip("needs FLOW_TEST_DEVICE, and millrace-sim --manual");
    static Eal instance{EalConfig::parse(std::size(words), words)};
    return instance;
}

struct Headers {
    MacAddress destination = own;
    MacAddress source{{2, 0, 0, 0, 1, 0}};
    std::optional<std::uint16_t> tag;
    std::uint16_t type = ether_type::ipv4;
    Ipv4Address source4{{10, 0, 0, 1}}, destination4{{10, 0, 0, 2}};
    Ipv6Address source6{}, destination6{};
    std::uint8_t protocol = ip_protocol::udp, traffic_class = 0, hops = 64;
    std::uint32_t flow_label = 0;
    bool first_fragment = false;
    std::uint16_t source_port = 1000, destination_port = 2000;
    std::uint8_t tcp_flags = 0, icmp_type = 0, icmp_code = 0;

    bool is_ip() const { return type == ether_type::ipv4 || type == ether_type::ipv6; }
    bool carries(std::uint8_t wanted) const { return is_ip() && protocol == wanted; }
};

struct Frame {
    Headers outer;
    /// Behind VXLAN or GRE, as the outer headers say.
    std::optional<Headers> inner;
    std::uint32_t tunnel_id = 0;
    bool gre_has_key = false;

    bool is_gre() const { return inner && outer.protocol == ip_protocol::gre; }
    bool is_vxlan() const { return inner && !is_gre(); }

    Bytes bytes() const {
        Bytes payload(20);
        if (inner) {
            const Bytes carried = wrap(*inner, payload, is_vxlan());
            payload.clear();
            if (is_vxlan()) put(payload, VxlanHeader{VxlanHeader::has_vni, tunnel_id << 8});
            if (is_gre()) put(payload, GreHeader{gre_has_key ? GreHeader::has_key : std::uint16_t{0}, inner->type});
            if (is_gre() && gre_has_key) put(payload, wire32{tunnel_id});
            payload.insert(payload.end(), carried.begin(), carried.end());
        }
        Bytes frame = wrap(outer, payload, true);
        frame.resize(std::max<std::size_t>(frame.size(), 60));
        return frame;
    }

private:
    static void put(Bytes& bytes, const auto& header) {
        const auto* start = reinterpret_cast<const std::uint8_t*>(&header);
        bytes.insert(bytes.end(), start, start + sizeof header);
    }

    static Bytes transport(const Headers& h, const Bytes& payload) {
        Bytes bytes;
        if (h.protocol == ip_protocol::tcp)
            put(bytes, TcpHeader{h.source_port, h.destination_port, 0, 0, 0x50, h.tcp_flags});
        if (h.protocol == ip_protocol::udp)
            put(bytes, UdpHeader{h.source_port, h.destination_port, 8 + payload.size(), 0});
        if (h.protocol == ip_protocol::icmp || h.protocol == ip_protocol::icmpv6)
            put(bytes, IcmpHeader{h.icmp_type, h.icmp_code});
        bytes.insert(bytes.end(), payload.begin(), payload.end());
        return bytes;
    }

    static Bytes wrap(const Headers& h, const Bytes& payload, bool with_ethernet) {
        constexpr std::uint8_t fragment_header = 44;
        const Bytes body = transport(h, payload);
        Bytes bytes;
        if (with_ethernet) put(bytes, EthernetHeader{h.destination, h.source, h.tag ? ether_type::vlan : h.type});
        if (with_ethernet && h.tag) put(bytes, VlanHeader{*h.tag, h.type});
        if (h.type == ether_type::ipv4) {
            put(bytes, Ipv4Header{0x45, h.traffic_class, 20 + body.size(), 0,
                                  h.first_fragment ? Ipv4Header::more_fragments : 0, h.hops, h.protocol, 0, h.source4,
                                  h.destination4});
        } else if (h.type == ether_type::ipv6) {
            put(bytes,
                Ipv6Header{6U << 28 | h.traffic_class << 20 | h.flow_label, body.size() + (h.first_fragment ? 8 : 0),
                           h.first_fragment ? fragment_header : h.protocol, h.hops, h.source6, h.destination6});
            if (h.first_fragment) put(bytes, std::array<std::uint8_t, 8>{h.protocol, 0, 0, 1});
        }
        bytes.insert(bytes.end(), body.begin(), body.end());
        return bytes;
    }
};

struct Arrival {
    static constexpr unsigned nowhere = ~0U;

    unsigned queue = nowhere;
    bool flagged = false;
    std::optional<std::uint32_t> mark;

    bool operator==(const Arrival&) const = default;
};

inline flow::RuleError refusal_by(const std::function<void()>& action) {
    try {
        action();
    } catch (const flow::RuleError& error) {
        return error;
    }
    return {flow::RuleError::Part::rule, 0, 0, "accepted"};
}

inline void check_refused(Port& port, const flow::Rule& rule, flow::RuleError::Part part, std::size_t index,
                          std::string_view words) {
    const std::size_t before = port.flows().size();
    CHECK_ERROR(port.validate_flow(rule), words);
    const flow::RuleError error = refusal_by([&] { port.create_flow(rule); });
    CHECK_EQ(std::string{error.what()}, refusal_by([&] { port.validate_flow(rule); }).what());
    CHECK(error.part == part && error.index == index && !error.remedy().empty());
    CHECK_EQ(port.flows().size(), before);
}

inline unsigned seeds() {
    const char* const given = std::getenv("FLOW_TEST_SEEDS");
    return given != nullptr ? std::stoul(given) : 4;
}

inline std::uint64_t counter(const Port& port, std::string_view name) {
    const std::vector<NamedCounter> all = port.xstats();
    const auto found = std::ranges::find(all, name, &NamedCounter::name);
    CHECK(found != all.end());
    return found->value;
}

/// Those on the wire since the last call.
inline std::vector<Bytes> sent_frames() {
    std::vector<Bytes> frames;
    std::array<std::uint8_t, 2048> buffer{};
    for (int length = 0; (length = millrace_sim_collect(0, buffer.data(), buffer.size())) > 0;)
        frames.emplace_back(buffer.begin(), buffer.begin() + length);
    return frames;
}

struct Rig {
    PortConfig config(unsigned count = queues) {
        return {.pool = pool, .queues = count, .rx_descriptors = 64, .tx_descriptors = 64};
    }

    /// While a port has no rule at all, the card may hold frames back for later.
    void keep_one_rule() { port.create_flow({{flow::Eth{.type = ether_type::lldp}}, {flow::Drop{}}}); }

    /// Fails if the frame arrives twice.
    Arrival send(const Frame& frame) const {
        const Bytes bytes = frame.bytes();
        CHECK_EQ(millrace_sim_inject(0, bytes.data(), bytes.size(), 1), 1);
        millrace_sim_step();
        Arrival arrival;
        for (unsigned queue = 0, count = *port.config().rx_queues; queue < count; ++queue) {
            std::array<Mbuf*, 8> packets;
            for (Mbuf* packet : std::span{packets}.first(port.rx(queue).receive(packets))) {
                CHECK(arrival.queue == Arrival::nowhere);
                arrival = {queue, (packet->ol_flags & rx_flag::flagged) != 0};
                if ((packet->ol_flags & rx_flag::mark) != 0) arrival.mark = packet->hash.fdir.hi;
                free_packets({&packet, 1});
            }
        }
        return arrival;
    }

    bool accepts(const flow::Rule& rule) const {
        try {
            port.validate_flow(rule);
            return true;
        } catch (const flow::RuleError&) {
            return false;
        }
    }

    bool processes_packets() const { return port.info().max_hairpins != 0; }

    PacketPool pool{eal(), {.packets = 2047}};
    Port port = Devices{eal(), builtin_drivers()}.start(0, config());
    const bool on_verbs = port.info().arguments.find("dv_flow_en=0") != std::string::npos;
};

}  // namespace rig
