// Representors and transfer rules through DPDK's calls. The kernel of virtual function 0 pings that of function 1.
#include "ports.hpp"

namespace {

constexpr std::uint16_t uplink = 0, left = 1, right = 2;

rte_eth_dev_info info_of(std::uint16_t port) {
    rte_eth_dev_info info{};
    CHECK_EQ(rte_eth_dev_info_get(port, &info), 0);
    return info;
}

rte_flow* join(std::uint16_t from, std::uint16_t to) {
    std::uint16_t proxy = UINT16_MAX;
    CHECK(rte_flow_pick_transfer_proxy(from, &proxy, nullptr) == 0 && proxy == uplink);
    const rte_flow_attr attr{.transfer = 1};
    const rte_flow_item_ethdev source{from};
    const rte_flow_action_ethdev destination{to};
    const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_REPRESENTED_PORT, &source}, {}};
    const rte_flow_action actions[] = {
        {RTE_FLOW_ACTION_TYPE_COUNT}, {RTE_FLOW_ACTION_TYPE_REPRESENTED_PORT, &destination}, {}};
    rte_flow* const rule = rte_flow_create(proxy, &attr, pattern, actions, nullptr);
    CHECK(rule != nullptr);
    return rule;
}

}  // namespace

TEST(frames_pass_through_representors_and_then_by_transfer_rules) {
    std::vector<std::string> words{"-a", "10000:00:00.0,representor=vf[0-1]"};
    if (const char* const plugin = std::getenv("PLUGIN")) words.insert(words.end(), {"-d", plugin});
    start_eal(words);
    rte_mempool* const packets = rte_pktmbuf_pool_create("packets", 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    CHECK_EQ(rte_eth_dev_count_avail(), 3);
    for (const std::uint16_t port : {uplink, left, right}) {
        const rte_eth_dev_info info = info_of(port);
        CHECK_EQ((*info.dev_flags & RTE_ETH_DEV_REPRESENTOR) != 0, port != uplink);
        CHECK_EQ(info.switch_info.domain_id, info_of(uplink).switch_info.domain_id);
        CHECK_EQ(info.switch_info.port_id, port == uplink ? UINT16_MAX : port - left);
        const rte_eth_conf conf{};
        CHECK(rte_eth_dev_configure(port, 1, 1, &conf) == 0 && rte_eth_tx_queue_setup(port, 0, 64, 0, nullptr) == 0);
        CHECK_EQ(rte_eth_rx_queue_setup(port, 0, 128, 0, nullptr, packets), 0);
        CHECK(rte_eth_promiscuous_enable(port) == 0 && rte_eth_dev_start(port) == 0);
    }
    const auto forward = [](std::uint16_t from, std::uint16_t to) {
        rte_mbuf* packet = nullptr;
        if (rte_eth_rx_burst(from, 0, &packet, 1) == 0) return false;
        const bool is_ip = rte_pktmbuf_mtod(packet, rte_ether_hdr*)->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4);
        CHECK_EQ(rte_eth_tx_burst(to, 0, &packet, 1), 1);
        return is_ip;
    };
    await([&] { return forward(left, right), forward(right, left); });

    join(left, right);
    rte_flow* const answers = join(right, left);
    const rte_flow_action count{RTE_FLOW_ACTION_TYPE_COUNT};
    rte_flow_query_count counted{};
    await([&] { return rte_flow_query(uplink, answers, &count, &counted, nullptr) == 0 && counted.hits >= 10; });
    for (const std::uint16_t port : {right, left, uplink})
        CHECK(rte_eth_dev_stop(port) == 0 && rte_eth_dev_close(port) == 0);
}
