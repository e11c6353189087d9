#include "lanes.hpp"

#include <condition_variable>

namespace millrace::app {

void run_lanes(Eal& eal, unsigned count, const std::function<void(unsigned, const std::stop_token&)>& job,
               const std::function<void()>& tick) {
    const std::jthread ticker = eal.start_control_thread("progress", [&](const std::stop_token& end) {
        std::mutex mutex;
        std::unique_lock lock{mutex};
        std::condition_variable_any never;
        while (!never.wait_for(lock, end, std::chrono::milliseconds{100}, [&] { return end.stop_requested(); })) tick();
    });
    std::stop_source stop;
    const auto run = [&](unsigned lane) {
        try {
            job(lane, stop.get_token());
        } catch (...) {
            stop.request_stop();
            throw;
        }
    };
    if (eal.workers().empty()) return eal.run_on_main([&] { run(0); });
    for (unsigned lane = 0; lane < count; ++lane) eal.launch(eal.workers()[lane], [&run, lane] { run(lane); });
    eal.wait_all();
}

}  // namespace millrace::app
