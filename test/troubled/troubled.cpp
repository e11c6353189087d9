// An application with the fault that its first argument names, for millrace-top to find. The second is its queues.
#include <chrono>

#include <millrace/millrace.hpp>
#include <millrace/telemetry.hpp>

using namespace millrace;
using namespace std::chrono_literals;

namespace {

void work_for(std::chrono::microseconds time) {
    for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end;) continue;
}

}  // namespace

int main(int argc, char** argv) {
    Eal eal{argc, argv};
    const std::string trouble = eal.config().app_arguments.at(0);
    const unsigned queues = std::stoi(eal.config().app_arguments.at(1));
    PacketPool pool{eal, {.packets = 2047, .name = "only pool"}};
    Devices devices{eal, builtin_drivers()};
    Port port = devices.start(0, {.pool = pool, .queues = queues, .promiscuous = true, .rx_descriptors = 64});
    const telemetry::Endpoint endpoint{"/app/trouble", "What is wrong.", [&](std::string_view) { return trouble; }};
    log::user.notice("ready");
    std::vector<Packet> kept;
    eal.run_workers([&](unsigned /*worker*/, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            for (unsigned queue = 0; queue < (trouble == "forgets" ? 1 : queues); ++queue) {
                Mbuf* packets[32];
                for (Mbuf* packet : std::span{packets, port.rx(queue).receive(packets)}) {
                    kept.emplace_back(packet);
                    if (trouble == "slow") work_for(1ms);
                }
            }
            if (trouble != "keeps") kept.clear();
        }
    });
}
