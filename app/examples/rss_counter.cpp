// Spreads port 0 over the workers by RSS, and each second prints what each has counted. Takes EAL options.
#include <cstdio>

#include <millrace/millrace.hpp>

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    millrace::PacketPool pool{eal, {.packets = 4096 * eal.worker_count()}};
    millrace::Devices devices{eal, millrace::builtin_drivers()};
    // With a symmetric hash, both directions of a connection go to one worker.
    millrace::Port port =
        devices.start(0, {.pool = pool, .queues = eal.worker_count(), .promiscuous = true, .rss = {.symmetric = true}});
    eal.run_workers([&](unsigned queue, const std::stop_token& stop) {
        unsigned long packets = 0, bytes = 0;  // the worker's own, so no cache line is shared
        for (std::uint64_t due = millrace::ticks(); !stop.stop_requested();) {
            millrace::Burst<32> burst;  // frees its packets at the end of each turn
            packets += port.rx(queue).receive(burst);
            for (const millrace::Mbuf& packet : burst) bytes += packet.pkt_len;
            if (millrace::ticks() < due) continue;
            due += millrace::ticks_per_second();
            std::printf("queue %u: %lu packets, %lu bytes\n", queue, packets, bytes);
            std::fflush(stdout);
        }
    });
    port.stop();
    millrace::log::user.notice("{}", port.summary());
    port.check();
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
