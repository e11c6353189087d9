// Two ports of the simulated card that are cabled together, through DPDK's calls.
#pragma once

#include <rte_ethdev.h>
#include <rte_flow.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "start.hpp"

inline constexpr std::uint16_t near = 0;
inline constexpr std::uint16_t far = 1;

inline rte_mempool* pool(const char* name = "first") {
#ifdef MILLRACE_DPDK
    start_eal({"--vdev=net_null0"});
#else
    start_eal({"-d", std::getenv("PLUGIN")});
#endif
    rte_mempool* const found = rte_mempool_lookup(name);
    return found != nullptr ? found
                            : rte_pktmbuf_pool_create(name, 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
}

void await(const auto& condition) {
    for (const time_t end = time(nullptr) + 60; !condition(); rte_delay_us_sleep(100)) {
        if (time(nullptr) > end) CHECK(!"it happens within a minute");
    }
}

struct Ports {
    explicit Ports(const rte_eth_conf& conf = {}) {
        pool();
        for (const std::uint16_t port : {near, far}) {
            CHECK_EQ(rte_eth_dev_configure(port, 2, 2, &conf), 0);
            CHECK_EQ(rte_eth_rx_queue_setup(port, 0, 128, 0, nullptr, pool()), 0);
            CHECK_EQ(rte_eth_rx_queue_setup(port, 1, 64, 0, nullptr, pool("second")), 0);
            CHECK_EQ(rte_eth_tx_queue_setup(port, 0, 0, 0, nullptr), 0);
            CHECK(rte_eth_promiscuous_enable(port) == 0 && rte_eth_dev_start(port) == 0 &&
                  rte_eth_stats_reset(port) == 0);
        }
    }
    ~Ports() {
        for (const std::uint16_t port : {near, far}) rte_eth_dev_stop(port);
    }
};

inline constexpr rte_eth_conf spread_udp{.rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS},
                                         .rx_adv_conf = {{.rss_hf = RTE_ETH_RSS_UDP}}};

inline rte_mbuf* udp_packet(std::uint16_t udp_port, std::uint16_t fragment_offset = 0) {
    rte_mbuf* packet = rte_pktmbuf_alloc(pool());
    auto* const ethernet = static_cast<rte_ether_hdr*>(std::memset(rte_pktmbuf_append(packet, 60), 0, 60));
    *ethernet = {{{2}}, {{2}}, RTE_BE16(RTE_ETHER_TYPE_IPV4)};
    auto* const ip = reinterpret_cast<rte_ipv4_hdr*>(ethernet + 1);
    ip->version_ihl = RTE_IPV4_VHL_DEF;
    ip->total_length = RTE_BE16(46);
    ip->next_proto_id = IPPROTO_UDP;
    ip->dst_addr = RTE_BE32(RTE_IPV4(10, 1, 2, 3));
    *reinterpret_cast<rte_udp_hdr*>(ip + 1) = {1, rte_cpu_to_be_16(udp_port), RTE_BE16(26)};
    ip->fragment_offset = rte_cpu_to_be_16(fragment_offset);
    return packet;
}

// Sends it, and returns the queue on which it arrives.
inline unsigned bounce(rte_mbuf* packet, rte_mbuf* header = nullptr) {
    rte_eth_dev_info info{};
    CHECK_EQ(rte_eth_dev_info_get(far, &info), 0);
    CHECK(rte_eth_tx_prepare(near, 0, &packet, 1) == 1 && rte_eth_tx_burst(near, 0, &packet, 1) == 1);
    unsigned queue = 0;
    await([&] { return rte_eth_rx_burst(far, queue = (queue + 1) % info.nb_rx_queues, &packet, 1) != 0; });
    if (header != nullptr) *header = *packet;
    rte_pktmbuf_free(packet);
    return queue;
}

inline unsigned bounce(std::uint16_t udp_port, rte_mbuf* header = nullptr) {
    return bounce(udp_packet(udp_port), header);
}
