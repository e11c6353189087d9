// DPDK's side of the race.
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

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
    if (scenario.offloads != 0 || scenario.queues > 1) {
        config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        config.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP;
    }
    return config;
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
        for (unsigned queue = 0; queue < scenario.queues; ++queue) {
            check(rte_eth_rx_queue_setup(0, queue, scenario.descriptors, SOCKET_ID_ANY, nullptr, pool_),
                  "rte_eth_rx_queue_setup");
            check(rte_eth_tx_queue_setup(0, queue, scenario.descriptors, SOCKET_ID_ANY, nullptr),
                  "rte_eth_tx_queue_setup");
        }
        check(rte_eth_dev_start(0), "rte_eth_dev_start");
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

    static void ask_for_tso(rte_mbuf& packet, unsigned segment_bytes) {
        packet.ol_flags |= RTE_MBUF_F_TX_TCP_SEG | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_IPV4;
        packet.l2_len = 14;
        packet.l3_len = packet.l4_len = 20;
        packet.tso_segsz = segment_bytes;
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
    rte_mempool* pool_;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) {
    using namespace millrace;
    return bench::run_race(argc, argv, [&](const bench::Scenario& scenario) {
        bench::check(rte_eal_init(argc, argv), "rte_eal_init");
        bench::DpdkSide side{scenario};
        bench::Race{side, scenario}.run();
    });
}
