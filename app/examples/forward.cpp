// Forwards between ports 0 and 1, both ways, with a queue for each worker. Takes EAL options; ends on Ctrl-C.
#include <millrace/millrace.hpp>

static void forward(millrace::RxQueue from, millrace::TxQueue to) noexcept {
    millrace::Burst<32> burst;
    from.receive(burst);
    to.send(burst);  // Whatever did not fit is freed with the burst, and counted.
}

int main(int argc, char** argv) try {
    millrace::Eal eal{argc, argv};
    millrace::PacketPool pool{eal, {.packets = 8192 * eal.worker_count()}};
    millrace::Devices devices{eal, millrace::builtin_drivers()};
    const millrace::PortConfig config{
        .pool = pool, .queues = eal.worker_count(), .promiscuous = true, .tx_descriptors = 2048};
    millrace::Port left = devices.start(0, config), right = devices.start(1, config);
    eal.run_workers([&](unsigned queue, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            forward(left.rx(queue), right.tx(queue));
            forward(right.rx(queue), left.tx(queue));
        }
    });
    for (millrace::Port* port : {&left, &right}) {
        port->stop();
        millrace::log::user.notice("{}", port->summary());
    }
    left.check();
    right.check();
} catch (const millrace::Error& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
