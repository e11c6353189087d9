// UDP frames at a rate, from every worker.
#include <cmath>

#include "commands.hpp"
#include "common/interrupt.hpp"
#include "common/lanes.hpp"
#include "neighbour.hpp"
#include "sender.hpp"
#include "sending_port.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double marks_per_second = 1000;
// A sender that is behind goes on for this long after its time, so that a short delay at the end costs no frames.
constexpr double grace_seconds = 0.05;
constexpr unsigned turns_between_looks = 16;

struct SendPlan {
    std::uint64_t count;
    double frames_per_second;
    unsigned lanes;
    bool card_paces = false;

    Sender::Plan of_lane(unsigned lane, std::uint64_t flows) const {
        const bool endless = count == UINT64_MAX;
        const std::uint64_t each = (endless ? flows : count) / lanes, spare = endless ? 0 : count % lanes;
        return {.first = lane * each + std::min<std::uint64_t>(lane, spare),
                .count = endless ? count : each + (lane < spare ? 1 : 0),
                .frames_per_second = frames_per_second / lanes,
                .card_paces = card_paces,
                .marks_apart = static_cast<std::uint64_t>(frames_per_second / lanes / marks_per_second) + 1};
    }
};

}  // namespace

void send(Eal& eal, Devices& devices, const Options& options, Report& report) {
    const Rate& rate = *options.rate;
    const unsigned largest = std::ranges::max(options.sizes);
    SendingPort out{eal, devices, options.port, {eal.worker_count(), largest, !rate.is_max()}};
    Port& port = out.port;
    out.config.mtu = mtu_for(port, largest - (options.addresses.vlan ? sizeof(VlanHeader) : 0));
    port.configure(out.config);
    port.start();
    const Link link = wait_for_link(port);
    const Addresses addresses = complete_addresses(options, port, nobody);
    const Frames frames{addresses, options.sizes};
    frames.prepare(out.pool);

    SendPlan plan{options.count, rate.frames_per_second(frames.mean_size(), link)};
    if (options.seconds && !rate.is_max())
        plan.count = std::min<std::uint64_t>(
            plan.count, std::clamp(std::round(*options.seconds * plan.frames_per_second), 1.0, 1e18));
    plan.lanes = std::min<std::uint64_t>(out.lanes, plan.count);
    plan.card_paces = out.pace(plan.lanes, plan.frames_per_second / plan.lanes, frames.mean_size());
    Outcome outcome{.pacing = rate.is_max() ? "none" : plan.card_paces ? "card" : "CPU"};
    report.say(format("Sending on {} from {} lcore{}: {}", port.info().name, plan.lanes, plan.lanes == 1 ? "" : "s",
                      describe(addresses)));
    report.say(format("Frames of {:.0f} bytes{}, {}", frames.mean_size(), options.sizes.size() > 1 ? " on average" : "",
                      rate.is_max() ? "as fast as possible"
                                    : format("at {}, paced by the {}",
                                             both_rates(plan.frames_per_second, frames.mean_size()), outcome.pacing)));
    report.say(sizes_and_rates);
    report.add_port("sender", port, link);
    report.add("addresses", to_json(addresses));
    report.add("sizes", Json::list({options.sizes.begin(), options.sizes.end()}));
    report.add("lcores", plan.lanes);

    const auto clock = out.send_clock();
    const double start = now(), length = options.seconds.value_or(INFINITY);
    const double deadline = start + (rate.is_max() ? length : length * 1.01 + grace_seconds);
    std::mutex outcome_mutex;
    const auto run = [&](unsigned lane, const std::stop_token& stop) {
        Outlet outlet{port.tx(lane), clock};
        Sender sender{outlet, out.pool, frames, plan.of_lane(lane, frames.flows())};
        while (!sender.done() && now() < deadline && !app::interrupted() && !stop.stop_requested() && !port.removed()) {
            unsigned turns = 0;
            while (turns < turns_between_looks && sender.turn() != 0) ++turns;
            if (turns == 0) rest_for(sender.rest());
        }
        while (!outlet.drain()) rest_for(sender.rest());
        const std::lock_guard lock{outcome_mutex};
        outcome.seconds = std::max(outcome.seconds, now() - start);
        if (rate.is_max()) return;
        outcome.add(outlet.timeline, plan.card_paces ? card_clock_error : cpu_clock_error);
        outcome.on_time &= sender.done() || now() < deadline || app::interrupted();
    };
    app::run_lanes(eal, plan.lanes, run, [&] {
        const double by_count =
            plan.count == UINT64_MAX ? -1 : static_cast<double>(port.stats().tx.packets) / plan.count;
        report.show_progress("sending", port,
                             options.seconds ? std::max(by_count, (now() - start) / length) : by_count);
    });
    port.stop();
    outcome.cut_short = app::interrupted() && options.count != UINT64_MAX && port.stats().tx.packets < plan.count;
    report.conclude(port, outcome);
}

}  // namespace millrace::gen
