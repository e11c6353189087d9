// A NAT for TCP and UDP over IPv4, as a bump in the wire between port 0 (inside) and port 1 (outside). A core sees a
// flow's first packets. The card then translates and forwards the rest by itself, until the flow has been idle for a
// while. Takes EAL options, and then the idle time in milliseconds; ends on Ctrl-C.
#include <deque>
#include <numeric>

#include <millrace/millrace.hpp>

using namespace millrace;
using namespace millrace::flow;

static const Ipv4Address public_address{{203, 0, 113, 1}};
static constexpr Table flows{Direction::rx, 1};

static Pattern pattern_for(std::uint8_t protocol, Ipv4Address from, std::uint16_t from_port, Ipv4Address to,
                           std::uint16_t to_port) {
    const Ipv4 ip{.source = from, .destination = to, .is_fragment = false};
    return {ip, protocol == ip_protocol::tcp ? Item{Tcp{from_port, to_port}} : Udp{from_port, to_port}};
}

struct Nat {
    struct Mapping {
        FiveTuple flow;
        std::uint16_t public_port;
        Id inbound;
    };

    // False if no port is free.
    bool translate(Mbuf& packet, const ParsedFrame& parsed) {
        auto& ip = *packet.data<Ipv4Header>(parsed.outer.l3_offset());
        auto& ports = *packet.data<UdpHeader>(parsed.outer.l4_offset());  // TCP's lie in the same place
        const FiveTuple flow = parsed.five_tuple().value_or(FiveTuple{});
        if (!public_ports.contains(flow)) {
            if (free_ports.empty()) return false;
            const std::uint16_t port = public_ports[flow] = free_ports.front();
            free_ports.pop_front();
            const Id inbound = outside.create_flow(
                {pattern_for(ip.protocol, ip.destination, ports.destination_port, public_address, port),
                 {Set{Field::ipv4_destination, ip.source}, Set{Field::destination_port, flow.source_port},
                  inwards.queue()},
                 0,
                 flows});
            const Id outbound = inside.create_flow(
                {pattern_for(ip.protocol, ip.source, ports.source_port, ip.destination, ports.destination_port),
                 {Set{Field::ipv4_source, public_address}, Set{Field::source_port, port}, Count{}, Age{idle},
                  outwards.queue()},
                 0,
                 flows});
            mappings.emplace(outbound, Mapping{flow, port, inbound});
            log::user.notice("{} has port {}", flow.to_string(), port);
        }
        ip.source = public_address;
        ports.source_port = public_ports.at(flow);
        fill_checksums(packet.bytes(), parsed);
        return true;
    }

    void forget_idle_flows() {
        for (const auto& [outbound, age] : inside.aged_flows()) {
            const Mapping mapping = mappings.extract(outbound).mapped();
            const Hits hits = inside.query_flow(outbound);
            inside.destroy_flow(outbound);
            outside.destroy_flow(mapping.inbound);
            public_ports.erase(mapping.flow);
            free_ports.push_back(mapping.public_port);
            log::user.notice("{} has aged, after {} packets by hairpin", mapping.flow.to_string(), hits.packets);
        }
    }

    Port &inside, &outside;
    std::chrono::milliseconds idle;
    Hairpin outwards{inside, outside}, inwards{outside, inside};
    std::deque<std::uint16_t> free_ports = std::deque<std::uint16_t>(65536 - 1024);
    std::map<FiveTuple, std::uint16_t> public_ports{};
    std::map<Id, Mapping> mappings{};  // by the outbound rule
};

int main(int argc, char** argv) try {
    Eal eal{argc, argv};
    std::atomic<bool> some_have_aged{false};
    PacketPool pool{eal, {.packets = 4096}};
    Devices devices{eal, builtin_drivers()};
    const PortConfig config{.pool = pool, .isolated = true};
    Port inside = devices.start(0, config), outside = devices.start(1, config);
    Nat nat{inside, outside,
            std::chrono::milliseconds{eal.app_arguments().empty() ? 120'000 : std::stoi(eal.app_arguments()[0])}};
    std::iota(nat.free_ports.begin(), nat.free_ports.end(), 1024);
    inside.on_event([&](const PortEvent& event) {
        if (event.kind == PortEvent::Kind::flows_aged) some_have_aged = true;
    });

    // Outside, the frames of unknown flows miss in the group, and are dropped and counted.
    for (const Item& transport : {Item{Tcp{}}, Item{Udp{}}})
        inside.create_flow({{Ipv4{.is_fragment = false}, transport}, {flow::Queue{0}}, 1, flows});
    inside.create_flow({{Ipv4{}}, {Jump{flows.group}}});
    outside.create_flow({{Ipv4{.destination = public_address}}, {Jump{flows.group}}});
    log::user.notice("translating to {}", public_address.to_string());

    std::uint64_t refused = 0;
    eal.run_workers([&](unsigned worker, const std::stop_token& stop) {
        while (worker == 0 && !stop.stop_requested()) {
            Burst<32> burst;
            inside.rx(0).receive(burst);
            refused += burst.erase_if([&](Mbuf& packet) {
                const ParsedFrame parsed = parse_frame(packet.bytes());
                return parsed.outer.l4_length == 0 || !nat.translate(packet, parsed);
            });
            outside.tx(0).send(burst);
            if (some_have_aged.exchange(false)) nat.forget_idle_flows();
        }
    });
    log::user.notice("{} malformed or without a free port", refused);
    for (Port* port : {&inside, &outside}) {
        port->stop();
        log::user.notice("{}", port->summary());
        port->check();
    }
} catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
}
