#include <millrace/error.hpp>
#include <millrace/queue.hpp>

#include "sleep.hpp"

namespace millrace {

struct Idler::State {
    Config config;
    std::vector<RxQueue> queues;
    std::vector<pollfd> sources;
    std::chrono::steady_clock::time_point quiet_since;
};

Idler::Idler(std::span<const RxQueue> queues, const Config& config)
    : state_{new State{config, {queues.begin(), queues.end()}, std::vector<pollfd>(queues.size())}} {
    for (const RxQueue& queue : queues) {
        if (queue.fd() >= 0) continue;
        throw Error{EINVAL, "a queue has no descriptor to sleep on", "set PortConfig::waitable and start the port"};
    }
}

Idler::~Idler() = default;

void Idler::idle() noexcept {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(busy_, false)) state_->quiet_since = now;
    if (now - state_->quiet_since < state_->config.spin) return;

    // A queue that cannot be armed yet has nothing to read is short of buffers, or being repaired: look again soon.
    int timeout_ms = static_cast<int>(state_->config.longest_sleep.count());
    for (std::size_t i = 0; i < state_->queues.size(); ++i) {
        const RxQueue queue = state_->queues[i];
        const bool armed = queue.arm();
        if (!armed && queue.waiting() != 0) return;
        if (!armed) timeout_ms = std::min(timeout_ms, 1);
        state_->sources[i] = {queue.fd(), queue_poll_events, 0};
    }
    poll(state_->sources.data(), state_->sources.size(), timeout_ms);
    bool cut_short = false;
    for (pollfd& source : state_->sources) {
        if (!has_hung_up(source)) continue;
        source.fd = -1;
        cut_short = true;
    }
    if (cut_short) poll(state_->sources.data(), state_->sources.size(), timeout_ms);
}

}  // namespace millrace
