// Millrace's side of the race, through the C++ interface.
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
          port_{Devices{eal, builtin_drivers()}.start(0, config_for(scenario))} {}

    unsigned receive(unsigned queue, Mbuf** packets, unsigned count) const {
        return port_.rx(queue).receive({packets, count});
    }
    unsigned send(unsigned queue, Mbuf** packets, unsigned count) const {
        return port_.tx(queue).send({packets, count});
    }
    static void free(Mbuf** packets, unsigned count) { free_packets({packets, count}); }

    static void ask_for_tso(Mbuf& packet, unsigned segment_bytes) {
        packet.ol_flags |= tx_flag::tcp_segmentation | tx_flag::ip_checksum | tx_flag::ipv4;
        packet.l2_len = 14;
        packet.l3_len = packet.l4_len = 20;
        packet.tso_segsz = segment_bytes;
    }

    std::uint64_t bytes_received() const { return port_.stats().rx.bytes; }
    bool on_huge_pages() const { return holds_huge_pages(pool_.arena().size() / 2); }
    std::string paths() const {
        return format("{}; {}", port_.burst_mode(Direction::rx, 0), port_.burst_mode(Direction::tx, 0));
    }

private:
    PortConfig config_for(const Scenario& scenario) {
        PortConfig config{.pool = pool_,
                          .queues = scenario.queues,
                          .rx_descriptors = scenario.descriptors,
                          .tx_descriptors = scenario.descriptors,
                          .mtu = scenario.mtu()};
        const auto offload = [&](bool wanted, RxOffload rx, TxOffload tx) {
            if (!wanted) return;
            config.rx_offloads = config.rx_offloads | rx;
            config.tx_offloads = config.tx_offloads | tx;
        };
        offload(scenario.fast_free != 0, RxOffload::none, TxOffload::fast_free);
        offload(scenario.offloads != 0, RxOffload::checksums | RxOffload::rss_hash, TxOffload::checksums);
        offload(scenario.jumbo(), RxOffload::scatter, TxOffload::multi_segment);
        offload(scenario.segment_bytes != 0, RxOffload::none, TxOffload::tcp_segmentation | TxOffload::checksums);
        return config;
    }

    PacketPool pool_;
    Port port_;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) {
    using namespace millrace;
    return bench::run_race(argc, argv, [&](const bench::Scenario& scenario) {
        Eal eal{argc, argv};
        bench::MillraceSide side{eal, scenario};
        eal.run_on_main([&] { bench::Race{side, scenario}.run(); });
    });
}
