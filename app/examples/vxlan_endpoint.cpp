// The end of a VXLAN tunnel on port 0. The card takes the tunnel off and spreads the inner flows over the workers. Each
// sends its frames back, and the card puts the tunnel on again. Takes EAL options; ends on Ctrl-C.
#include <millrace/millrace.hpp>

using namespace millrace;
using namespace millrace::flow;

int main(int argc, char** argv) try {
    constexpr std::uint32_t vni = 42;
    const MacAddress next_hop = MacAddress::parse("02:00:00:00:01:00"),
                     in_overlay = MacAddress::parse("02:42:00:00:00:01");
    const char *const local = "192.0.2.2", *const remote = "192.0.2.1";

    Eal eal{argc, argv};
    const unsigned queues = eal.worker_count();
    PacketPool pool{eal, {.packets = std::size_t{4096} * queues}};
    Devices devices{eal, builtin_drivers()};
    Port port = devices.start(0, {.pool = pool, .queues = queues, .isolated = true});  // the kernel answers ARP
    // Egress rules see the kernel's frames too, so this one names the overlay's address.
    const Encap tunnel{headers({Eth{next_hop, port.mac_address()}, Ipv4{local, remote}, Udp{}, Vxlan{vni}})};
    port.create_flow({{Eth{.source = in_overlay}}, {tunnel}, 0, {Direction::tx}});
    port.create_flow(
        {{Ipv4{.destination = local}, Udp{}, Vxlan{vni}, Eth{.destination = in_overlay}}, {Decap{}, Rss{}}});
    log::user.notice("serving VNI {} at {} on {} queues", vni, local, queues);

    eal.run_workers([&](unsigned queue, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            Burst<32> burst;
            port.rx(queue).receive(burst);
            for (Mbuf& packet : burst) packet.ethernet().swap_addresses();
            port.tx(queue).send(burst);
        }
    });
    log::user.notice("{}", port.dump_flows());
    port.stop();
    for (unsigned queue = 0; queue < queues; ++queue)
        log::user.notice("queue {}: {} packets", queue, port.stats().rx_queues[queue].packets);
    log::user.notice("{}", port.summary());
    port.check();
} catch (const Error& error) {
    log::error("{}", error.what());
    return 1;
}
