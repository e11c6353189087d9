// Millrace's side of the race, through the C++ interface.
#include <sys/prctl.h>

#include <millrace/millrace.hpp>

#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

class MillraceSide {
public:
    using Packet = Mbuf;

    MillraceSide(Eal& eal, const Scenario& scenario)
        : pool_{eal, {.packets = scenario.buffers, .cache_size = scenario.cache}},
          port_{Devices{eal, builtin_drivers()}.start(
              0, {.pool = pool_,
                  .rx_descriptors = scenario.descriptors,
                  .tx_descriptors = scenario.descriptors,
                  .tx_offloads = scenario.fast_free != 0 ? TxOffload::fast_free : TxOffload::none})} {}

    unsigned receive(Mbuf** packets, unsigned count) const { return port_.rx(0).receive({packets, count}); }
    unsigned send(Mbuf** packets, unsigned count) const { return port_.tx(0).send({packets, count}); }

    std::uint64_t bytes_received() const { return port_.stats().rx.bytes; }
    bool on_huge_pages() const { return holds_huge_pages(pool_.arena().size() / 2); }
    std::string paths() const {
        return format("{}; {}", port_.burst_mode(Direction::rx, 0), port_.burst_mode(Direction::tx, 0));
    }

private:
    PacketPool pool_;
    Port port_;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) try {
    const millrace::bench::Scenario scenario{argc, argv};
    if (scenario.small_pages != 0) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    millrace::Eal eal{argc, argv};
    millrace::bench::MillraceSide side{eal, scenario};
    eal.run_on_main([&] { race(side, scenario); });
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
