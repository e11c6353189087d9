// Forwards IP from port 0 to port 1, but only the first 1000 packets of each flow. Takes EAL options; ends on Ctrl-C.
#include <unordered_map>

#include <millrace/millrace.hpp>

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    millrace::PacketPool pool{eal, {.packets = 4096}};
    millrace::Devices devices{eal, millrace::builtin_drivers()};
    millrace::Port in = devices.start(0, {.pool = pool, .promiscuous = true}), out = devices.start(1, {.tx_queues = 1});
    std::unordered_map<millrace::FiveTuple, unsigned long> seen;
    unsigned long filtered = 0;
    eal.run_workers([&](unsigned worker, const std::stop_token& stop) {
        while (worker == 0 && !stop.stop_requested()) {
            millrace::Burst<32> burst;
            in.rx(0).receive(burst);
            filtered += burst.erase_if([&](const millrace::Mbuf& packet) {
                const auto flow = millrace::parse_frame(packet.bytes()).five_tuple();
                return !flow || ++seen[*flow] > 1000;
            });
            out.tx(0).send(burst);
        }
    });
    for (const auto& [flow, packets] : seen) millrace::log::user.notice("{}: {} packets", flow.to_string(), packets);
    millrace::log::user.notice("{} filtered out", filtered);
    for (millrace::Port* port : {&in, &out}) {
        port->stop();
        millrace::log::user.notice("{}", port->summary());
    }
    in.check();
    out.check();
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
