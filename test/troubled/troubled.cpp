// An application with the fault that its first argument names, for millrace-top to find. The second is its queues.
#include <chrono>

#include <millrace/millrace.hpp>

using namespace millrace;
using namespace std::chrono_literals;

namespace {

void work_for(std::chrono::microseconds time) {
    for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end;) continue;
}

}  // namespace

int main(int argc, char** argv) {
    Eal eal{argc, argv};
    const std::string_view trouble = eal.config().app_arguments.at(0);
    const unsigned queues = std::stoi(eal.config().app_arguments.at(1));
    PacketPool pool{eal, {.packets = 2047, .name = "only pool"}};
    Devices devices{eal, builtin_drivers()};
    Port port = devices.start(0, {.pool = pool, .queues = queues, .promiscuous = true, .rx_descriptors = 64});
    if (trouble == "floods") port.set_send_rate(0, 1'000'000);
    log::user.notice("ready");
    eal.run_workers([&](unsigned /*worker*/, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            for (unsigned queue = 0; queue < (trouble == "forgets" ? 1 : queues); ++queue) {
                Burst<32> burst;
                port.rx(queue).receive(burst);
                if (trouble == "slow") work_for(burst.size() * 1ms);
                for (Mbuf& packet : burst) std::ignore = packet.append(trouble == "pads" ? 1000 : 0);
                if (trouble == "floods" || trouble == "pads") port.tx(queue).send(burst);
                if (trouble == "keeps") burst.release(burst.size());
            }
        }
    });
}
