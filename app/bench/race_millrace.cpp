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
          port_{Devices{eal, builtin_drivers()}.open(0)} {
        if (scenario.has_second_pool()) second_pool_.emplace(eal, PacketPoolConfig{.packets = 2047});
        port_.configure(config_for(scenario));
        port_.start();
        if (scenario.marked != 0)
            port_.create_flow({{flow::Ipv4{}, flow::Udp{.source_port = marked_flow}}, {flow::Mark{1}, flow::Queue{0}}});
    }

    unsigned receive(unsigned queue, Mbuf** packets, unsigned count) const {
        return port_.rx(queue).receive({packets, count});
    }
    unsigned send(unsigned queue, Mbuf** packets, unsigned count) const {
        return port_.tx(queue).send({packets, count});
    }
    static void free(Mbuf** packets, unsigned count) { free_packets({packets, count}); }

    void allocate(Mbuf** packets, unsigned count) {
        if (!pool_.allocate({packets, count})) throw Error{ENOBUFS, "the pool is empty"};
    }
    void set_times_to_now(std::span<Mbuf*> packets) const {
        for (const std::uint64_t now = port_.clock().now; Mbuf * packet : packets) {
            packet->ol_flags |= tx_flag::at_time;
            packet->timestamp = now;
        }
    }

    Mbuf* move_to_second_pool(Mbuf* packet) {
        return second_pool_->copy(millrace::Packet { packet } -> bytes()).release();
    }
    Mbuf* replace_by_clone(Mbuf* packet) { return second_pool_->clone(*millrace::Packet{packet}).release(); }
    void add_segment(Mbuf& packet) {
        constexpr unsigned moved = 8;
        std::ignore = chain(packet, pool_.copy(packet.bytes().last(moved)));
        packet.data_len -= moved;
        packet.pkt_len -= moved;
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
        offload(scenario.chained != 0, RxOffload::none, TxOffload::multi_segment);
        offload(scenario.tagged != 0, RxOffload::vlan_strip, TxOffload::vlan_insert);
        offload(scenario.timestamps != 0, RxOffload::timestamp, TxOffload::none);
        offload(scenario.merged != 0, RxOffload::tcp_lro, TxOffload::none);
        offload(scenario.on_time != 0, RxOffload::none, TxOffload::send_on_timestamp);
        if (scenario.merged != 0) config.max_lro_bytes = scenario.longest_merged();
        if (scenario.split_at != 0) config.split = {{pool_, scenario.split_at}, {*second_pool_}};
        return config;
    }

    PacketPool pool_;
    std::optional<PacketPool> second_pool_;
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
