// A learning switch between the wire and virtual functions, on a card in switchdev mode. A core sees the first frame
// from one address to another. The card then switches the rest by itself, until the pair has been idle for a while.
// Takes EAL options such as -a 05:00.0,representor=vf[0-3], and then the idle time in milliseconds; ends on Ctrl-C.
#include <millrace/millrace.hpp>

using namespace millrace;
using namespace millrace::flow;

struct Switch {
    using Address = decltype(MacAddress::bytes);
    using Path = std::tuple<unsigned, Address, Address>;  // from a port and an address, to an address

    void forward(unsigned in, Mbuf& packet) {
        const EthernetHeader header = *packet.data<EthernetHeader>();
        if (!header.source.is_multicast()) learn(header.source.bytes, in);
        const auto known = places.find(header.destination.bytes);
        for (unsigned out = 0; out < ports.size(); ++out) {
            if (out == in || (known != places.end() && known->second != out)) continue;
            if (known != places.end()) leave_to_card({in, header.source.bytes, header.destination.bytes}, out);
            Burst<1> burst;
            if (Packet copy = pool.copy(packet.bytes()); !copy || !burst.push(std::move(copy))) ++without_buffer;
            ports[out].tx(0).send(burst);
        }
    }

    // An address that has moved loses the rules that lead to it.
    void learn(const Address& address, unsigned port) {
        if (std::exchange(places.try_emplace(address, port).first->second, port) == port) return;
        forget([&](const Path& path, Id /*rule*/) { return std::get<2>(path) == address; });
    }

    void leave_to_card(const Path& path, unsigned out) {
        if (rules.contains(path)) return;
        const auto& [in, source, destination] = path;
        rules[path] = ports[0].create_flow(
            {.pattern = {SourceVport{vport_of(in)}, Eth{MacAddress{destination}, MacAddress{source}}},
             .actions = {Count{}, Age{idle}, ToVport{vport_of(out)}},
             .table = {.transfer = true}});
    }

    void forget(const auto& is_stale) {
        std::erase_if(rules, [&](const auto& entry) {
            const auto& [path, rule] = entry;
            if (!is_stale(path, rule)) return false;
            log::user.notice("{} to {} is forgotten, after {} packets in the card",
                             MacAddress{std::get<1>(path)}.to_string(), MacAddress{std::get<2>(path)}.to_string(),
                             ports[0].query_flow(rule).packets);
            ports[0].destroy_flow(rule);
            return true;
        });
    }

    std::uint16_t vport_of(unsigned port) const { return ports[port].info().switch_port.value_or(SwitchPort{}).vport; }

    PacketPool& pool;
    std::chrono::milliseconds idle;
    std::vector<Port> ports{};
    std::map<Address, unsigned> places{};
    std::map<Path, Id> rules{};
    std::uint64_t without_buffer = 0;
};

int main(int argc, char** argv) try {
    Eal eal{argc, argv};
    std::atomic<bool> some_have_aged{false};
    Devices devices{eal, builtin_drivers()};
    PacketPool pool{eal, {.packets = 1024 * (devices.count() + 1)}};
    Switch bridge{pool,
                  std::chrono::milliseconds{eal.app_arguments().empty() ? 30'000 : std::stoi(eal.app_arguments()[0])}};
    for (unsigned id = 0; id == 0 || id < devices.count(); ++id) {
        bridge.ports.push_back(devices.start(id, {.pool = pool, .rx_descriptors = 256, .tx_descriptors = 256}));
        bridge.ports[id].set_promiscuous(true);
    }
    bridge.ports[0].validate_flow({.actions = {flow::Drop{}}, .table = {.transfer = true}});
    bridge.ports[0].on_event([&](const PortEvent& event) {
        if (event.kind == PortEvent::Kind::flows_aged) some_have_aged = true;
    });
    log::user.notice("switching between {} ports", bridge.ports.size());

    eal.run_workers([&](unsigned worker, const std::stop_token& stop) {
        while (worker == 0 && !stop.stop_requested()) {
            for (unsigned in = 0; in < bridge.ports.size(); ++in) {
                Burst<32> burst;
                bridge.ports[in].rx(0).receive(burst);
                for (Mbuf& packet : burst) bridge.forward(in, packet);
            }
            if (!some_have_aged.exchange(false)) continue;
            bridge.forget(
                [aged = bridge.ports[0].aged_flows()](const auto& /*path*/, Id rule) { return aged.contains(rule); });
        }
    });
    log::user.notice("{} without a buffer", bridge.without_buffer);
    for (Port& port : bridge.ports) {
        port.stop();
        log::user.notice("{}", port.summary());
        port.check();
    }
} catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
}
