// Forwards a generator's frames through one pair of queues, until every 32-bit count in them has wrapped.
//
//     millrace-sim --manual --port gen:count=N -- long-haul N
#include <millrace/sim.h>

#include <millrace/detail/text.hpp>
#include <millrace/millrace.hpp>

#include "soak/require.hpp"

namespace soak {
namespace {

constexpr unsigned frame_bytes = 64;

// The generator puts it at the start of the UDP payload.
std::uint64_t number_of(const Mbuf& packet) {
    std::uint64_t number = 0;
    std::memcpy(&number, packet.data(42), sizeof number);
    return be64toh(number);
}

void forward(Port& port, std::uint64_t total) {
    Burst<61> burst;  // of no round size, so that bursts straddle every wrap
    for (std::uint64_t next = 0; next < total;) {
        millrace_sim_step();
        const std::uint64_t before = next;
        while (port.rx(0).receive(burst) != 0) {
            for (const Mbuf& packet : burst) {
                require(number_of(packet) == next && packet.pkt_len == frame_bytes, "frame {} came in place of {}",
                        number_of(packet), next);
                ++next;
            }
            for (unsigned tries = 0; port.tx(0).send(burst), !burst.empty(); millrace_sim_step()) {
                require(++tries < 100, "sending has stalled at frame {}", next);
            }
        }
        require(next != before, "receiving has stalled at frame {}", next);
    }
    while (port.tx(0).cleanup({}), port.tx(0).in_flight() != 0) millrace_sim_step();
}

void run(std::uint64_t total) {
    Eal eal{EalConfig{.no_huge = true, .no_telemetry = true}};
    PacketPool pool{eal, {.packets = 2048}};
    Port port = Devices{eal, builtin_drivers()}.start(0, {.pool = pool, .rx_descriptors = 256, .tx_descriptors = 512});
    forward(port, total);
    port.stop();

    const PortStats stats = port.stats();
    for (const QueueStats& counted : {stats.rx, stats.tx}) {
        require(counted.packets == total && counted.bytes == total * frame_bytes && counted.errors() == 0,
                "a queue counted {} packets, {} bytes and {} errors", counted.packets, counted.bytes, counted.errors());
    }
    require(stats.rx_missed == 0, "{} frames were missed", stats.rx_missed);
    require(millrace_sim_sent(0) == total, "{} frames left", millrace_sim_sent(0));
    require(pool.available() == pool.size(), "{} of {} buffers came back", pool.available(), pool.size());
    std::puts(format("{} frames arrived in order and left", total).c_str());
}

}  // namespace
}  // namespace soak

int main(int argc, char** argv) try {
    soak::run(millrace::detail::parse_number("the number of frames", argc == 2 ? argv[1] : "", 1, UINT64_MAX));
} catch (const std::exception& error) {
    soak::fail(error.what());
}
