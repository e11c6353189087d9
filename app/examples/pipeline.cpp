// One worker receives on port 0; another swaps the addresses and sends on port 1. Takes EAL options, such as -l 0-2.
#include <millrace/millrace.hpp>

using Ring = millrace::Ring<millrace::Mbuf*, millrace::Producers::single, millrace::Consumers::single>;

// What the next stage has no room for stays in the burst, so the only place that drops is the port, which counts.
static void receive(millrace::RxQueue from, millrace::Burst<32>& burst, Ring& ring, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
        from.receive(burst);
        burst.release(ring.enqueue_burst(burst.packets()));
    }
}

static void send(Ring& ring, millrace::TxQueue to, const std::stop_token& stop) {
    millrace::Burst<32> burst;
    while (!stop.stop_requested()) {
        if (burst.empty()) {
            burst.adopt(ring.dequeue_burst(burst.space()));
            for (millrace::Mbuf& packet : burst) packet.ethernet().swap_addresses();
        }
        to.send(burst);
    }
}

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    if (eal.worker_count() != 2) throw millrace::Error{EINVAL, "the pipeline needs two workers", "give three lcores"};
    millrace::PacketPool pool{eal, {.packets = 8192}};
    millrace::Devices devices{eal, millrace::builtin_drivers()};
    const millrace::PortConfig config{.pool = pool, .promiscuous = true};
    millrace::Port in = devices.start(0, config), out = devices.start(1, config);
    Ring ring{1024};
    millrace::Burst<32> waiting;
    eal.run_workers([&](unsigned stage, const std::stop_token& stop) {
        stage == 0 ? receive(in.rx(0), waiting, ring, stop) : send(ring, out.tx(0), stop);
    });
    in.stop();
    out.stop();
    do {  // The stopped queue refuses what was still on its way, and so the burst counts it.
        out.tx(0).send(waiting);
        waiting.clear();
        waiting.adopt(ring.dequeue_burst(waiting.space()));
    } while (!waiting.empty());
    millrace::log::user.notice("{}", in.summary());
    millrace::log::user.notice("{}", out.summary());
    in.check();
    out.check();
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
