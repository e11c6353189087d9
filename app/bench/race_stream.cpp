// The stream rings' side of the race. It only receives, or only sends.
#include <millrace/millrace.hpp>

#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

[[gnu::noinline]] StreamBatch measured_read(StreamRing& ring, unsigned count) { return ring.read(count, count); }

[[gnu::noinline]] int measured_release(StreamRing& ring, const StreamBatch& batch) {
    ring.release(batch);
    return 0;
}

class StreamRace {
public:
    StreamRace(const Port& port, const Scenario& scenario)
        : frame_{make_frame({scenario.frame_bytes})},
          burst_{std::min(scenario.burst, largest_burst)},
          payload_{std::span{frame_}.subspan(network_bytes)},
          ring_{port, {.payload_bytes = static_cast<unsigned>(payload_.size()), .packets = scenario.descriptors}} {
        ring_.take({flow::Udp{.destination_port = discard_port}});
    }

    /// Returns its ticks. Each batch is released just before the next is read, so that one timed region holds both.
    std::uint64_t round() {
        std::ranges::fill(payload_, ++rounds_);
        frame_[network_bytes - 2] = frame_[network_bytes - 1] = 0;  // no UDP checksum
        card_.deliver(frame_, burst_);
        std::uint64_t ticks = 0;
        for (unsigned left = burst_; left != 0; left -= held_.count) {  // twice, where the ring wraps
            const StreamBatch batch = timed(ticks, [&] {
                measured_release(ring_, held_);
                return measured_read(ring_, left);
            });
            check(held_ = batch);
        }
        return ticks;
    }

    unsigned burst() const { return burst_; }
    const StreamRing& ring() const { return ring_; }

private:
    static constexpr unsigned network_bytes = 42, discard_port = 9;

    void check(const StreamBatch& batch) const {
        bool whole = batch.count != 0 && batch.payloads.size() == batch.count * payload_.size();
        for (std::size_t i = 0; whole && i < batch.count; ++i) {
            whole = std::memcmp(&batch.payloads[i * payload_.size()], payload_.data(), payload_.size()) == 0;
        }
        if (!whole) throw Error{EIO, format("payloads of round {} are missing or wrong", rounds_)};
    }

    const Card card_;
    std::vector<std::uint8_t> frame_;
    const unsigned burst_;
    const std::span<std::uint8_t> payload_;
    StreamRing ring_;
    StreamBatch held_;
    std::uint64_t rounds_ = 0;
};

// As in txonly, nothing writes the payloads.
[[gnu::noinline]] bool measured_commit(SendStream& stream, unsigned count) {
    return stream.commit(stream.reserve(count));
}

void race_send_stream(const Port& port, const Scenario& scenario) {
    const Card card;
    SendStream stream{port,
                      {.source = "198.18.0.1",
                       .destination = "198.18.0.2",
                       .port = 9,
                       .payload_bytes = scenario.frame_bytes - 42,
                       .packets = scenario.descriptors,
                       .destination_mac = port.mac_address()}};
    const double ticks = best_ticks(scenario, [&] {
        std::uint64_t spent = 0;
        timed(spent, [&] { return measured_commit(stream, scenario.burst); });
        card.step();
        return spent;
    });
    const std::uint64_t due = std::uint64_t{scenario.samples} * rounds_per_sample * scenario.burst;
    if (card.sent() != due) throw Error{EIO, format("{} of {} frames left the card", card.sent(), due)};
    print_result(due, 0, ticks / scenario.burst, holds_huge_pages(1), "Send stream");
}

void race_stream(const Port& port, const Scenario& scenario) {
    if (scenario.generate != 0) return race_send_stream(port, scenario);
    StreamRace race{port, scenario};
    const double ticks = best_ticks(scenario, [&] { return race.round(); });
    const StreamLayout& layout = race.ring().layout();
    print_result(race.ring().stats().packets, ticks / race.burst(), 0, holds_huge_pages(layout.memory_bytes / 2),
                 layout.method);
}

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) {
    using namespace millrace;
    return bench::run_race(argc, argv, [&](const bench::Scenario& scenario) {
        Eal eal{argc, argv};
        const Port port = Devices{eal, builtin_drivers()}.open(0);
        eal.run_on_main([&] { bench::race_stream(port, scenario); });
    });
}
