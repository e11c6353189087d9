// Makes the streams of a layout, and runs them on lcores.
#pragma once

#include <deque>
#include <random>

#include "layout.hpp"
#include "runner.hpp"

namespace millrace::testpmd {

class Forwarding {
public:
    struct alignas(128) Core {
        unsigned lcore = 0;
        std::vector<Stream*> streams;
        /// Ticks in turns that moved a packet, while timed.
        detail::Counter busy;
    };

    Forwarding(const Options& options, Ports& ports, Runner& runner)
        : options_{options}, ports_{ports}, runner_{runner} {}

    /// Each stream first sends that many generated bursts.
    void start(const Layout& layout, unsigned first_bursts);
    /// Waits for what has been sent to leave, so that the ports' counters have it as sent or dropped.
    void stop();
    /// Frames of tx_first that come back would go round for ever, and be lost with the ports. This lets each of them
    /// arrive once more, and frees it. All else is forwarded meanwhile.
    void take_back_first_bursts();
    /// Gives frames that are on their way between two ports a moment to arrive.
    void wait_for_quiet() const;
    /// Holds the lcores during `change`, which may reconfigure ports, and has the streams take up what it changed.
    void while_held(const std::function<void()>& change);
    void clear_statistics();
    /// Times the turns even without --record-core-cycles.
    void measure_load(bool on) noexcept { timed_ = on || options_.forward.record_cycles; }

    bool running() const noexcept { return running_; }
    bool uses(unsigned port) const { return running_ && std::ranges::count(port_ids_, port) != 0; }

    // Of the present run, or else the last.
    const Mode& mode() const noexcept { return *mode_; }
    const std::deque<Stream>& streams() const noexcept { return streams_; }
    const std::deque<Core>& cores() const noexcept { return cores_; }
    std::span<const unsigned> port_ids() const noexcept { return port_ids_; }

private:
    void check(const Layout& layout, bool tx_first);
    void connect(Stream& stream, unsigned lcore);
    void launch(unsigned first_bursts);
    void halt();
    void poll(Core& core, unsigned first_bursts) noexcept;
    void timed_round(Core& core) noexcept;

    const Options& options_;
    Ports& ports_;
    Runner& runner_;
    const Mode* mode_ = &io_mode;
    std::vector<unsigned> port_ids_;
    std::deque<Stream> streams_;
    std::deque<Core> cores_;
    bool running_ = false;
    /// Tells the frames of tx_first from those of any other sender, which may be another testpmd.
    std::uint64_t mark_ = std::uint64_t{std::random_device{}()} << 32 | std::random_device{}();
    alignas(128) std::atomic<bool> stopping_{false};
    std::atomic<bool> timed_{false};
    /// Of tx_first's frames, as many as may be going round.
    std::atomic<std::int64_t> circulating_{0};
};

}  // namespace millrace::testpmd
