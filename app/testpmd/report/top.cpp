#include "report/top.hpp"

#include "common/top_frame.hpp"
#include "output.hpp"
#include "report/losses.hpp"
#include "report/statistics.hpp"

namespace millrace::testpmd {

namespace {

using app::Lines;
using app::Screen;
using app::TopFrame;

constexpr std::chrono::milliseconds first_period{100};

struct Snapshot {
    explicit Snapshot(Testpmd& testpmd) {
        for (const TestPort* port : testpmd.ports.all()) {
            ports[port->id()] = port->stats();
            for (const auto& list : {losses_of(*port), losses_of(testpmd.forwarding, port->id())}) {
                for (const auto& [name, value] : list) losses[format("port {:<2} {}", port->id(), name)] = value;
            }
        }
        if (!testpmd.forwarding.running()) return;
        for (const Forwarding::Core& core : testpmd.forwarding.cores()) busy[core.lcore] = core.busy.get();
    }

    std::uint64_t tick = ticks();
    std::map<unsigned, PortStats> ports;
    std::map<unsigned, std::uint64_t> busy;
    std::map<std::string, std::uint64_t> losses;
};

TopFrame frame_between(const Snapshot& before, const Snapshot& now) {
    const auto per_second = [&](std::uint64_t later, std::uint64_t earlier) {
        return static_cast<double>(rise(later, earlier)) * ticks_per_second() /
               static_cast<double>(now.tick - before.tick);
    };
    TopFrame frame;
    for (const auto& [lcore, busy] : now.busy)
        frame.cores[lcore] = per_second(busy, before.busy.at(lcore)) / ticks_per_second();
    for (const auto& [name, count] : now.losses)
        frame.drops.push_back(
            {name, per_second(count, before.losses.contains(name) ? before.losses.at(name) : 0), count});
    for (const auto& [id, stats] : now.ports) {
        for (const auto& [way, member] : {std::pair{"rx", &PortStats::rx_queues}, {"tx", &PortStats::tx_queues}}) {
            for (std::size_t i = 0; i < (stats.*member).size(); ++i) {
                const QueueStats &later = (stats.*member)[i], &earlier = (before.ports.at(id).*member)[i];
                frame.queues.push_back({format("port {} {} {}", id, way, i), per_second(later.packets, earlier.packets),
                                        per_second(later.bytes, earlier.bytes)});
            }
        }
    }
    return frame;
}

/// The queues come last, as they are what a small screen cuts off.
Lines lines_of(const Forwarding& forwarding, const TopFrame& frame, unsigned columns) {
    Lines lines{forwarding.running() ? format("{} packet forwarding", forwarding.mode().name)
                                     : "Forwarding is stopped"};
    for (const Lines& part :
         {frame.core_lines(columns), frame.drop_lines(), TopFrame::traffic_lines("Queues", frame.queues, columns)}) {
        lines.emplace_back();
        lines.insert(lines.end(), part.begin(), part.end());
    }
    return lines;
}

/// False if a key or a signal ends the display first.
bool keep_watching(Input& input, Clock::time_point until) {
    while (const auto key = input.read(until)) {
        if (Screen::keys_that_leave.find(*key) != std::string_view::npos) return false;
    }
    return !input.ended() && !input.signalled();
}

void watch(Testpmd& testpmd, Clock::duration period) {
    Snapshot before{testpmd};
    if (!on_terminal()) {
        testpmd.input.sleep_until(Clock::now() + period);
        const Snapshot now{testpmd};
        for (const std::string& line : lines_of(testpmd.forwarding, frame_between(before, now), 80)) print("{}", line);
        return;
    }
    const Screen screen;
    for (Clock::duration pause = first_period; keep_watching(testpmd.input, Clock::now() + pause); pause = period) {
        Snapshot now{testpmd};
        Screen::draw(lines_of(testpmd.forwarding, frame_between(before, now), Screen::size().ws_col),
                     "q: back to the prompt");
        before = std::move(now);
    }
}

}  // namespace

void run_top(Testpmd& testpmd, Clock::duration period) {
    if (!testpmd.options.report.json) testpmd.input.around_report = [](const auto& /*skipped*/) {};
    testpmd.forwarding.measure_load(true);
    watch(testpmd, period);
    testpmd.forwarding.measure_load(false);
    testpmd.input.around_report = nullptr;
}

}  // namespace millrace::testpmd
