// millrace-gen's side of the race: its own sender, flat out.
#include <millrace/millrace.hpp>

#include "gen/sender.hpp"
#include "gen/wire.hpp"
#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

[[gnu::noinline]] unsigned measured_turn(gen::Sender& sender) { return sender.turn(); }

void race_gen(Eal& eal, const Scenario& scenario) {
    PacketPool pool{
        eal,
        {.packets = scenario.buffers, .buffer_bytes = Mbuf::default_headroom + scenario.frame_bytes + gen::fcs_bytes}};
    const Port port =
        Devices{eal, builtin_drivers()}.start(0, {.tx_queues = 1U, .tx_descriptors = scenario.descriptors});
    const gen::Frames frames{{.source = app::AddressRange::parse("", "198.18.0.0/16"),
                              .destination = app::AddressRange::parse("", "198.19.0.1"),
                              .destination_mac = MacAddress{{2}},
                              .flows = scenario.flows},
                             {scenario.frame_bytes + gen::fcs_bytes}};
    frames.prepare(pool);
    const Card card;
    gen::Outlet outlet{port.tx(0), std::nullopt};
    gen::Sender sender{outlet, pool, frames, {}};
    const double ticks = best_ticks(scenario, [&] {
        std::uint64_t spent = 0;
        timed(spent, [&] { return measured_turn(sender); });
        card.step();
        return spent;
    });
    const std::uint64_t due = std::uint64_t{scenario.samples} * rounds_per_sample * scenario.burst;
    if (card.sent() != due) throw Error{EIO, format("{} of {} frames left the card", card.sent(), due)};
    print_result(due, 0, ticks / scenario.burst, holds_huge_pages(1), port.burst_mode(Direction::tx, 0));
}

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) {
    using namespace millrace;
    return bench::run_race(argc, argv, [&](const bench::Scenario& scenario) {
        Eal eal{argc, argv};
        eal.run_on_main([&] { bench::race_gen(eal, scenario); });
    });
}
