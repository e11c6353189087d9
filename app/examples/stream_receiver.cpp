// Adds up the 16-bit samples of a stream to UDP port 9999, whose datagrams are an 8-byte header and 1024 bytes of them.
// The kernel keeps all other traffic. Takes EAL options; ends on Ctrl-C.
#include <millrace/millrace.hpp>

int main(int argc, char** argv) try {
    using namespace millrace;
    using namespace std::chrono_literals;
    Eal eal{argc, argv};
    const Port port = Devices{eal, builtin_drivers()}.open(0);
    StreamRing ring{port, {.payload_bytes = 1024, .header_bytes = 8}};
    ring.take({flow::Udp{.destination_port = 9999}});

    eal.run_workers([&](unsigned worker, const std::stop_token& stop) {
        if (worker != 0) return;
        log::user.notice("Listening");
        std::uint64_t sum = 0;
        auto next_report = std::chrono::steady_clock::now() + 1s;
        while (!stop.stop_requested()) {
            const StreamBatch batch = ring.wait(64, 1024, 10ms);
            const auto* const samples = reinterpret_cast<const std::uint16_t*>(batch.payloads.data());
            sum = std::accumulate(samples, samples + batch.payloads.size() / sizeof *samples, sum);
            ring.release(batch);
            if (std::chrono::steady_clock::now() < next_report) continue;
            next_report += 1s;
            const StreamStats stats = ring.stats();
            log::user.notice("{} packets, {} dropped, sum {}", stats.packets, stats.missed + stats.errors(), sum);
        }
    });
    log::user.notice("{}", port.summary());
    port.check();
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
