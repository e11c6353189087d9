// DPDK's side of the race.
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#ifndef RACE_COMPAT
#include <rte_version.h>
#endif

#include "dpdk_pool.hpp"
#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

void check(int result, const char* call) {
    if (result < 0) throw Error::from_errno(result == -1 ? rte_errno : -result, call);
}

rte_eth_conf config_for(const Scenario& scenario) {
    constexpr std::uint64_t tx_checksums =
        RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM;
    rte_eth_conf config{};
    config.rxmode.mtu = scenario.mtu();
    const auto offload = [&](bool wanted, std::uint64_t rx, std::uint64_t tx) {
        config.rxmode.offloads |= wanted ? rx : 0;
        config.txmode.offloads |= wanted ? tx : 0;
    };
    offload(scenario.fast_free != 0, 0, RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE);
    offload(scenario.offloads != 0, RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_RSS_HASH, tx_checksums);
    offload(scenario.jumbo(), RTE_ETH_RX_OFFLOAD_SCATTER, RTE_ETH_TX_OFFLOAD_MULTI_SEGS);
    offload(scenario.segment_bytes != 0, 0, RTE_ETH_TX_OFFLOAD_TCP_TSO | tx_checksums);
    offload(scenario.chained != 0, 0, RTE_ETH_TX_OFFLOAD_MULTI_SEGS);
    offload(scenario.tagged != 0, RTE_ETH_RX_OFFLOAD_VLAN_STRIP, RTE_ETH_TX_OFFLOAD_VLAN_INSERT);
    offload(scenario.timestamps != 0, RTE_ETH_RX_OFFLOAD_TIMESTAMP, 0);
    offload(scenario.merged != 0, RTE_ETH_RX_OFFLOAD_TCP_LRO | RTE_ETH_RX_OFFLOAD_SCATTER, 0);
    offload(scenario.split_at != 0, RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT | RTE_ETH_RX_OFFLOAD_SCATTER,
            RTE_ETH_TX_OFFLOAD_MULTI_SEGS);
    offload(scenario.on_time != 0, 0, RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP);
    if (scenario.merged != 0) config.rxmode.max_lro_pkt_size = scenario.longest_merged();
    if (scenario.offloads != 0 || scenario.queues > 1) {
        config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        config.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP;
    }
    return config;
}

void mark_one_flow() {
    rte_flow_attr ingress{};
    ingress.ingress = 1;
    rte_flow_item_udp port{}, mask{};
    port.hdr.src_port = rte_cpu_to_be_16(marked_flow);
    mask.hdr.src_port = UINT16_MAX;
    const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH, nullptr, nullptr, nullptr},
                                     {RTE_FLOW_ITEM_TYPE_IPV4, nullptr, nullptr, nullptr},
                                     {RTE_FLOW_ITEM_TYPE_UDP, &port, nullptr, &mask},
                                     {}};
    const rte_flow_action_mark mark{1};
    const rte_flow_action_queue queue{0};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_MARK, &mark}, {RTE_FLOW_ACTION_TYPE_QUEUE, &queue}, {}};
    rte_flow_error error{};
    if (rte_flow_create(0, &ingress, pattern, actions, &error) == nullptr) check(-1, "rte_flow_create");
}

const char* driver_name() {
    rte_eth_dev_info info{};
    check(rte_eth_dev_info_get(0, &info), "rte_eth_dev_info_get");
    return info.driver_name;
}

class DpdkSide {
public:
    using Packet = rte_mbuf;

    explicit DpdkSide(const Scenario& scenario) : pool_{make_pool(scenario.buffers, scenario.cache)} {
        const rte_eth_conf config = config_for(scenario);
        check(rte_eth_dev_configure(0, scenario.queues, scenario.queues, &config), "rte_eth_dev_configure");
        check(rte_eth_dev_set_mtu(0, scenario.mtu()), "rte_eth_dev_set_mtu");
        if (scenario.has_second_pool()) second_pool_ = make_pool(2047, 256, "second");
        if (scenario.on_time != 0)
            check(rte_mbuf_dyn_tx_timestamp_register(&time_offset_, &time_flag_), "a time field");
        rte_eth_rxseg parts[2]{};
        parts[0].split.mp = pool_;
        parts[0].split.length = scenario.split_at;
        parts[1].split.mp = second_pool_;
        rte_eth_rxconf split{};
        split.rx_nseg = std::size(parts);
        split.rx_seg = parts;
        const bool splits = scenario.split_at != 0;
        for (unsigned queue = 0; queue < scenario.queues; ++queue) {
            check(rte_eth_rx_queue_setup(0, queue, scenario.descriptors, SOCKET_ID_ANY, splits ? &split : nullptr,
                                         splits ? nullptr : pool_),
                  "rte_eth_rx_queue_setup");
            check(rte_eth_tx_queue_setup(0, queue, scenario.descriptors, SOCKET_ID_ANY, nullptr),
                  "rte_eth_tx_queue_setup");
        }
        check(rte_eth_dev_start(0), "rte_eth_dev_start");
        if (scenario.marked != 0) mark_one_flow();
    }
    DpdkSide(const DpdkSide&) = delete;
    DpdkSide& operator=(const DpdkSide&) = delete;
    ~DpdkSide() {
        rte_eth_dev_stop(0);
        rte_eth_dev_close(0);
    }

    static unsigned receive(unsigned queue, rte_mbuf** packets, unsigned count) {
        return rte_eth_rx_burst(0, queue, packets, count);
    }
    static unsigned send(unsigned queue, rte_mbuf** packets, unsigned count) {
        return rte_eth_tx_burst(0, queue, packets, count);
    }
    static void free(rte_mbuf** packets, unsigned count) { rte_pktmbuf_free_bulk(packets, count); }

    void allocate(rte_mbuf** packets, unsigned count) const {
        check(rte_pktmbuf_alloc_bulk(pool_, packets, count), "allocating");
    }
    void set_times_to_now(std::span<rte_mbuf*> packets) const {
        std::uint64_t now = 0;
        check(rte_eth_read_clock(0, &now), "rte_eth_read_clock");
        for (rte_mbuf* packet : packets) {
            packet->ol_flags |= time_flag_;
            std::memcpy(reinterpret_cast<char*>(packet) + time_offset_, &now, sizeof now);
        }
    }

    rte_mbuf* move_to_second_pool(rte_mbuf* packet) const {
        return replace(packet, rte_pktmbuf_copy(packet, second_pool_, 0, UINT32_MAX));
    }
    rte_mbuf* replace_by_clone(rte_mbuf* packet) const {
        return replace(packet, rte_pktmbuf_clone(packet, second_pool_));
    }
    void add_segment(rte_mbuf& packet) const {
        constexpr unsigned moved = 8;
        check(rte_pktmbuf_chain(&packet, rte_pktmbuf_copy(&packet, pool_, packet.pkt_len - moved, moved)), "chaining");
        packet.data_len -= moved;
        packet.pkt_len -= moved;
    }

    static std::uint64_t bytes_received() {
        rte_eth_stats stats{};
        check(rte_eth_stats_get(0, &stats), "rte_eth_stats_get");
        return stats.ibytes;
    }
    bool on_huge_pages() const { return holds_huge_pages(std::size_t{pool_->size} * pool_->elt_size / 2); }
    static std::string paths() {
        rte_eth_burst_mode rx{};
        rte_eth_burst_mode tx{};
        rte_eth_rx_burst_mode_get(0, 0, &rx);
        rte_eth_tx_burst_mode_get(0, 0, &tx);
        return format("{}: {}; {}", driver_name(), rx.info, tx.info);
    }

private:
    static rte_mbuf* replace(rte_mbuf* packet, rte_mbuf* other) {
        rte_pktmbuf_free(packet);
        return other;
    }

    rte_mempool* pool_;
    rte_mempool* second_pool_ = nullptr;
    int time_offset_ = 0;
    std::uint64_t time_flag_ = 0;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) {
    using namespace millrace;
    if (argc == 2 && std::string_view{argv[1]} == "--version") return std::puts(rte_version()) < 0 ? 1 : 0;
    return bench::run_race(argc, argv, [&](const bench::Scenario& scenario) {
        bench::check(rte_eal_init(argc, argv), "rte_eal_init");
        bench::DpdkSide side{scenario};
        bench::Race{side, scenario}.run();
    });
}
