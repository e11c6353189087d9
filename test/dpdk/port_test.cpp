// The C interface to ports and flow rules, on two ports of the simulated card that are cabled together.
// It is built against millrace-dpdk, and against DPDK to run on the plug-in.
#include "ports.hpp"

namespace {

// Starts the far port anew, and returns its reta_size.
unsigned restart_with(std::uint16_t queues) {
    CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_configure(far, queues, 1, &spread_udp) == 0);
    for (unsigned queue = 0; queue < queues; ++queue)
        CHECK_EQ(rte_eth_rx_queue_setup(far, queue, 64, 0, nullptr, pool()), 0);
    rte_eth_dev_info info{};
    CHECK(rte_eth_dev_start(far) == 0 && rte_eth_dev_info_get(far, &info) == 0);
    return info.reta_size;
}

// One bit for each queue that gets any of many flows.
unsigned busy_queues() {
    unsigned queues = 0;
    for (std::uint16_t flow = 0; flow < 40; ++flow) queues |= 1U << bounce(flow * 997);
    return queues;
}

// Sends what matches to a queue of the far port, until the end of the test. Returns the refusal, or "".
struct Rules {
    ~Rules() { rte_flow_flush(far, nullptr); }

    static std::string add(const rte_flow_item& item, std::uint16_t index) {
        const rte_flow_attr attr{.ingress = 1};
        const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH}, item, {}};
        const rte_flow_action_queue queue{index};
        const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &queue}, {}};
        rte_flow_error error{};
        const bool made = rte_flow_validate(far, &attr, pattern, actions, &error) == 0 &&
                          rte_flow_create(far, &attr, pattern, actions, &error) != nullptr;
        return made ? "" : error.message;
    }
};

rte_flow_item_ipv4 with_fragment_offset(std::uint16_t bits) {
    rte_flow_item_ipv4 ip{};
    ip.hdr.fragment_offset = rte_cpu_to_be_16(bits);
    return ip;
}

}  // namespace

TEST(each_queue_has_its_own_ring_and_pool_and_the_table_picks_one) {
    {
        const Ports ports{{.rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS}, .rx_adv_conf = {{.rss_hf = RTE_ETH_RSS_UDP}}}};
        CHECK(rte_mempool_in_use_count(pool()) == 2 * 128 && rte_mempool_in_use_count(pool("second")) == 2 * 64);
        rte_eth_dev_info info{};
        CHECK(rte_eth_dev_info_get(far, &info) == 0 && info.reta_size <= 512 && info.nb_rx_queues == 2);
        rte_eth_rss_reta_entry64 groups[8];
        for (const std::uint16_t queue : {1, 0, 1}) {
            for (auto& group : groups) group.mask = UINT64_MAX, std::ranges::fill(group.reta, queue);
            CHECK_EQ(rte_eth_dev_rss_reta_update(far, groups, info.reta_size), 0);
            rte_mbuf header{};
            CHECK_EQ(bounce(7, &header), queue);
            CHECK(header.pool == pool(queue == 0 ? "first" : "second") &&
                  (header.ol_flags & RTE_MBUF_F_RX_RSS_HASH) != 0);
        }
        rte_eth_stats stats{};
        CHECK(rte_eth_stats_get(far, &stats) == 0 && stats.ipackets == 3);
        const auto queue_bytes = [&](const auto& all) {  // DPDK 25.11 left them to xstats
            if constexpr (requires { all.q_ibytes; }) CHECK(all.q_ibytes[1] == 120);
        };
        queue_bytes(stats);
        std::uint64_t id = 0;
        std::uint64_t value = 0;
        CHECK_EQ(rte_eth_xstats_get_id_by_name(near, "tx_good_bytes", &id), 0);
        CHECK(rte_eth_xstats_get_by_id(near, &id, &value, 1) == 1 && value == 180 &&
              rte_eth_xstats_get(near, nullptr, 0) > 8);
    }
    CHECK(rte_mempool_full(pool()) && rte_mempool_full(pool("second")));
}

TEST(callbacks_run_in_order_and_outlast_a_restart) {
    const Ports ports{{.rxmode = {.offloads = RTE_ETH_RX_OFFLOAD_TIMESTAMP}}};
    static std::string calls;
    const rte_rx_callback_fn note = [](auto, auto, rte_mbuf**, std::uint16_t count, auto, void* letter) {
        if (count != 0) calls += static_cast<const char*>(letter);
        return count;
    };
    char letters[][2] = {"a", "b"};
    const auto* const last = rte_eth_add_rx_callback(far, 0, note, letters[1]);
    const auto* const first = rte_eth_add_first_rx_callback(far, 0, note, letters[0]);
    CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_start(far) == 0);
    std::uint64_t before = 0;
    CHECK_EQ(rte_eth_read_clock(far, &before), 0);
    rte_mbuf header{};
    CHECK_EQ(bounce(1, &header), 0);
    for (const int result : {0, -EINVAL}) CHECK_EQ(rte_eth_remove_rx_callback(far, 0, first), result);
    bounce(2);
    CHECK_EQ(rte_eth_remove_rx_callback(far, 0, last), 0);
    bounce(3);
    CHECK_EQ(calls, "abb");

    int offset = 0;
    std::uint64_t flag = 0;
    CHECK(rte_mbuf_dyn_rx_timestamp_register(&offset, &flag) == 0 && (header.ol_flags & flag) != 0);
    std::uint64_t stamp = 0;
    std::memcpy(&stamp, RTE_MBUF_DYNFIELD(&header, offset, void*), sizeof stamp);
    CHECK(stamp >= before);
}

TEST(a_rule_steers_marks_and_counts_and_a_bad_one_is_traced) {
    const Ports ports;
    rte_flow_attr attr{.ingress = 1};
    rte_flow_item_ipv4 ip{};
    rte_flow_item_ipv4 ip_mask{};
    ip.hdr.dst_addr = RTE_BE32(RTE_IPV4(10, 1, 9, 9));
    ip_mask.hdr.dst_addr = RTE_BE32(0xffff0000);
    const rte_flow_item_udp udp{{.src_port = 1, .dst_port = RTE_BE16(9000)}};
    const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH},
                                     {RTE_FLOW_ITEM_TYPE_VOID},
                                     {RTE_FLOW_ITEM_TYPE_IPV4, &ip, nullptr, &ip_mask},
                                     {RTE_FLOW_ITEM_TYPE_UDP, &udp},
                                     {}};
    const rte_flow_action_mark mark{42};
    rte_flow_action_queue queue{1};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_COUNT},
                                       {RTE_FLOW_ACTION_TYPE_VOID},
                                       {RTE_FLOW_ACTION_TYPE_MARK, &mark},
                                       {RTE_FLOW_ACTION_TYPE_QUEUE, &queue},
                                       {}};
    rte_flow_error error{};
    rte_flow* const rule = rte_flow_create(far, &attr, pattern, actions, &error);
    CHECK_EQ(rule != nullptr ? std::string{} : error.message, "");
    rte_mbuf header{};
    CHECK(bounce(9001) == 0 && bounce(9000, &header) == 1);
    CHECK((header.ol_flags & RTE_MBUF_F_RX_FDIR_ID) != 0 && header.hash.fdir.hi == 42);
    rte_flow_query_count count{};
    CHECK(rte_flow_query(far, rule, actions, &count, &error) == 0 && count.hits_set && count.hits == 1);
    CHECK(rte_flow_destroy(far, rule, &error) == 0 && bounce(9000) == 0);
    CHECK(rte_flow_destroy(far, rule, &error) == -EINVAL && error.type == RTE_FLOW_ERROR_TYPE_HANDLE);

    queue.index = 7;
    CHECK(rte_flow_validate(far, &attr, pattern, actions, &error) == -EINVAL && error.cause == &actions[3]);
    ip_mask.hdr.packet_id = 1;
    CHECK_FAILS(rte_flow_create(far, &attr, pattern, actions, &error), ENOTSUP);
    CHECK(error.type == RTE_FLOW_ERROR_TYPE_ITEM_MASK && error.cause == &pattern[2]);
    attr.egress = 1;
    CHECK(rte_flow_validate(far, &attr, pattern, actions, &error) < 0 && error.type == RTE_FLOW_ERROR_TYPE_ATTR_EGRESS);
}

TEST(a_port_describes_itself) {
    const Ports ports;
    char text[RTE_ETH_NAME_MAX_LEN] = "";
    rte_eth_dev_info info{};
    CHECK(rte_eth_dev_get_name_by_port(far, text) == 0 && rte_eth_dev_info_get(far, &info) == 0);
    CHECK(text == std::string{"c0de:00:00.1"} && text == std::string{rte_dev_name(info.device)});
    const int needed = rte_eth_dev_fw_version_get(far, nullptr, 0);
    CHECK(rte_eth_dev_fw_version_get(far, text, needed - 1) == needed);
    CHECK(rte_eth_dev_fw_version_get(far, text, needed) == 0 && std::strlen(text) + 1 == unsigned(needed));
    CHECK(rte_eth_find_next(far) == far && rte_eth_find_next(3) == RTE_MAX_ETHPORTS && !rte_eth_dev_is_removed(far));
    std::uint16_t rx = 1;
    std::uint16_t tx = 1000;
    CHECK(rte_eth_dev_adjust_nb_rx_tx_desc(far, &rx, &tx) == 0 && rx == info.rx_desc_lim.nb_min);
#ifdef MILLRACE_DPDK
    CHECK_EQ(tx, 1024);
#endif
    rte_eth_burst_mode mode{};
    CHECK(rte_eth_tx_burst_mode_get(far, 0, &mode) == 0 && std::strstr(mode.info, "MPW") != nullptr);
    CHECK(rte_eth_rx_burst_mode_get(far, 0, &mode) == 0 && std::strstr(mode.info, "MPW") == nullptr);
    rte_eth_link link{};
    CHECK(rte_eth_link_get(far, &link) == 0 && rte_eth_link_to_str(text, sizeof text, &link) > 0);
    CHECK(std::string{text}.starts_with("Link up at 100 Gbps FDX"));

    bounce(1);
    std::vector<rte_eth_xstat_name> names(rte_eth_xstats_get_names(far, nullptr, 0));
    std::vector<rte_eth_xstat> values(names.size());
    std::uint64_t id = 0;
    CHECK(rte_eth_xstats_get_id_by_name(far, "rx_good_bytes", &id) == 0);
    CHECK_EQ(rte_eth_xstats_get_names(far, names.data(), names.size()), names.size());
    CHECK_EQ(std::string{names[id].name}, "rx_good_bytes");
    for (const unsigned bytes : {60, 0}) {
        CHECK(rte_eth_xstats_get(far, values.data(), values.size()) > 0 && rte_eth_xstats_reset(far) == 0);
        CHECK_EQ(values[id].value, bytes);
    }
}

TEST(what_is_set_can_be_read_back) {
    const Ports ports{{.rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS}, .rx_adv_conf = {{.rss_hf = RTE_ETH_RSS_UDP}}}};
    CHECK(rte_eth_promiscuous_get(far) == 1 && rte_eth_promiscuous_disable(far) == 0 && !rte_eth_promiscuous_get(far));
    CHECK(rte_eth_allmulticast_enable(far) == 0 && rte_eth_allmulticast_get(far) == 1);
    CHECK(rte_eth_allmulticast_disable(far) == 0 && rte_eth_allmulticast_get(far) == 0);

    rte_ether_addr bounced{{2}};
    rte_ether_addr own{};
    rte_ether_addr group{{1, 0, 0x5e, 0, 0, 1}};
    CHECK(rte_eth_dev_mac_addr_add(far, &bounced, 0) == 0 && rte_eth_dev_set_mc_addr_list(far, &group, 1) == 0);
    bounce(1);
    CHECK(rte_eth_dev_mac_addr_remove(far, &bounced) == 0 && rte_eth_dev_default_mac_addr_set(far, &bounced) == 0);
    bounce(1);
    CHECK(rte_eth_macaddr_get(far, &own) == 0 && rte_is_same_ether_addr(&own, &bounced));
    CHECK(rte_eth_dev_mac_addr_remove(far, &own) == -EADDRINUSE && rte_eth_dev_vlan_filter(far, 7, 1) == -ENOSYS);

    std::uint16_t mtu = 0;
    rte_eth_conf conf{};
    CHECK(rte_eth_dev_set_mtu(far, 1400) == 0 && rte_eth_dev_set_mtu(far, 9000) == -EINVAL);
    CHECK(rte_eth_dev_get_mtu(far, &mtu) == 0 && mtu == 1400);
    CHECK(rte_eth_dev_conf_get(far, &conf) == 0 && conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS);
    for (const rte_eth_fc_mode wanted : {RTE_ETH_FC_RX_PAUSE, RTE_ETH_FC_TX_PAUSE}) {
        rte_eth_fc_conf set{.mode = wanted};
        rte_eth_fc_conf got{};
        CHECK(rte_eth_dev_flow_ctrl_set(far, &set) == 0 && rte_eth_dev_flow_ctrl_get(far, &got) == 0);
        CHECK_EQ(got.mode, wanted);
    }

    std::uint8_t key[40] = {7};
    rte_eth_rss_conf rss{key, sizeof key, RTE_ETH_RSS_NONFRAG_IPV4_TCP};
    CHECK_EQ(rte_eth_dev_rss_hash_update(far, &rss), 0);
    key[0] = rss.rss_hf = 0;
    CHECK(rte_eth_dev_rss_hash_conf_get(far, &rss) == 0 && key[0] == 7 && rss.rss_hf == RTE_ETH_RSS_NONFRAG_IPV4_TCP);
    rte_eth_rss_reta_entry64 groups[8] = {{.mask = 1U << 1, .reta = {9, 9}}};
    CHECK_EQ(rte_eth_dev_rss_reta_query(far, groups, 2), 0);
    CHECK(groups[0].reta[0] == 9 && groups[0].reta[1] == 1);
}

TEST(a_send_buffer_flushes_when_full_and_counts_what_a_stopped_queue_leaves) {
    const Ports ports;
    std::vector<std::uint64_t> storage(RTE_ETH_TX_BUFFER_SIZE(2) / sizeof(std::uint64_t));
    auto* const buffer = reinterpret_cast<rte_eth_dev_tx_buffer*>(storage.data());
    std::uint64_t unsent = 0;
    CHECK_EQ(rte_eth_tx_buffer_init(buffer, 2), 0);
    CHECK_EQ(rte_eth_tx_buffer_set_err_callback(buffer, rte_eth_tx_buffer_count_callback, &unsent), 0);
    const auto add = [&] {
        rte_mbuf* const packet = rte_pktmbuf_alloc(pool());
        std::memset(rte_pktmbuf_append(packet, 60), 2, 60);
        return rte_eth_tx_buffer(near, 0, buffer, packet);
    };
    const rte_tx_callback_fn tally = [](auto, auto, rte_mbuf**, std::uint16_t count, void* total) {
        *static_cast<unsigned*>(total) += count;
        return count;
    };
    unsigned offered = 0;
    const auto* const callback = rte_eth_add_tx_callback(near, 0, tally, &offered);
    CHECK_EQ(add(), 0);
    CHECK(add() == 2 && offered == 2 && rte_eth_remove_tx_callback(near, 0, callback) == 0);
    int freed = 0;
    await([&] { return (freed += rte_eth_tx_done_cleanup(near, 0, 0)) >= 2 && rte_eth_rx_queue_count(far, 0) >= 2; });
    CHECK(rte_eth_dev_rx_queue_stop(far, 0) == 0 && rte_eth_rx_queue_count(far, 0) == 0);
    CHECK(rte_eth_dev_tx_queue_stop(near, 0) == 0 && add() == 0 && rte_eth_tx_buffer_flush(near, 0, buffer) == 0);
    CHECK(rte_eth_dev_tx_queue_start(near, 0) == 0 && add() == 0 && rte_eth_tx_buffer_flush(near, 0, buffer) == 1);
    CHECK(unsent == 1 && offered == 2);
}

TEST(an_isolated_port_takes_frames_by_its_rules_until_they_are_flushed) {
    const Ports ports;
    const rte_flow_attr attr{.ingress = 1};
    const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH}, {}};
    const rte_flow_action_queue queue{1};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &queue}, {}};
    rte_flow_error error{};
    CHECK(rte_flow_isolate(far, 1, &error) == 0 && rte_flow_create(far, &attr, pattern, actions, &error) != nullptr);
    CHECK_EQ(bounce(1), 1);
    CHECK(rte_flow_flush(far, &error) == 0 && rte_flow_isolate(far, 0, &error) == 0 && bounce(1) == 0);
}

TEST(a_port_restarts_with_fewer_or_more_queues_and_a_table_to_fit) {
    const Ports ports;
    for (const unsigned queues : {4, 2, 3, 1}) {
        CHECK_EQ(restart_with(queues), queues == 3 ? 512 : queues);
        CHECK_EQ(busy_queues(), (1U << queues) - 1);
    }
}

TEST(the_rss_table_takes_the_size_that_it_is_given) {
    const Ports ports;
    rte_eth_rss_reta_entry64 groups[9] = {{.mask = 0xf}};
    CHECK_EQ(rte_eth_dev_rss_reta_update(far, groups, 512), -ENOTSUP);
    restart_with(4);
    std::ranges::fill(groups[0].reta, 3);
    CHECK_EQ(rte_eth_dev_rss_reta_update(far, groups, 4), 0);
    CHECK_EQ(busy_queues(), 0b1000);
    CHECK_EQ(rte_eth_dev_rss_reta_query(far, groups, 8), -EINVAL);

    groups[0] = {.mask = 0b111, .reta = {0, 2, 2}};
    rte_eth_dev_info info{};
    CHECK(rte_eth_dev_rss_reta_update(far, groups, 3) == 0 && rte_eth_dev_stop(far) == 0 &&
          rte_eth_dev_start(far) == 0);
    CHECK(rte_eth_dev_info_get(far, &info) == 0 && info.reta_size == 3);
    CHECK_EQ(busy_queues(), 0b101);
    for (const std::uint16_t size : {0, 513}) CHECK_EQ(rte_eth_dev_rss_reta_update(far, groups, size), -EINVAL);
    groups[0].reta[0] = 4;
    CHECK_EQ(rte_eth_dev_rss_reta_update(far, groups, 3), -EINVAL);
    groups[0].mask = 0;
    CHECK(rte_eth_dev_rss_reta_update(far, groups, 3) == -EINVAL &&
          rte_eth_dev_rss_reta_query(far, groups, 3) == -EINVAL);
    CHECK_EQ(restart_with(2), 2);
}

TEST(an_address_is_on_one_list_only) {
    const Ports ports{{.rxmode = {.offloads = RTE_ETH_RX_OFFLOAD_VLAN_FILTER}}};
    rte_ether_addr zero{};
    rte_ether_addr added{{2, 0, 0, 0, 0, 9}};
    rte_ether_addr twice[] = {{{1, 0, 0x5e, 0, 0, 7}}, {{1, 0, 0x5e, 0, 0, 7}}};
    CHECK(rte_eth_dev_mac_addr_add(far, &zero, 0) == -EINVAL && rte_eth_dev_mac_addr_add(far, &added, 64) == -EINVAL);
    CHECK_EQ(rte_eth_dev_set_mc_addr_list(far, &zero, 1), -EINVAL);
    CHECK_EQ(rte_eth_dev_set_mc_addr_list(far, twice, 2), -EADDRINUSE);
    CHECK(rte_eth_dev_mac_addr_add(far, &added, 63) == 0 && rte_eth_dev_default_mac_addr_set(far, &added) == -EEXIST);
    CHECK(rte_eth_dev_mac_addr_remove(far, &added) == 0 && rte_eth_dev_mac_addr_remove(far, &added) == 0);

    CHECK(rte_eth_dev_set_mc_addr_list(far, twice, 1) == 0 && rte_eth_dev_mac_addr_remove(far, twice) == 0);
    CHECK_EQ(rte_eth_dev_mac_addr_add(far, twice, 0), -EADDRINUSE);
    CHECK(rte_eth_dev_set_mc_addr_list(far, nullptr, 0) == 0 && rte_eth_dev_mac_addr_add(far, twice, 0) == 0);
    // A new list leaves alone a group that was added by itself.
    CHECK(rte_eth_dev_set_mc_addr_list(far, nullptr, 0) == 0 && rte_eth_promiscuous_disable(far) == 0);
    rte_mbuf* const packet = udp_packet(1);
    rte_pktmbuf_mtod(packet, rte_ether_hdr*)->dst_addr = twice[0];
    CHECK(bounce(packet) == 0 && rte_eth_dev_mac_addr_remove(far, twice) == 0);
    CHECK_EQ(rte_eth_dev_vlan_filter(far, 4096, 0), -EINVAL);
}

TEST(a_start_with_a_drained_pool_lacks_memory) {
    const Ports ports;
    CHECK_EQ(rte_eth_dev_rx_queue_stop(far, 1), 0);
    std::vector<rte_mbuf*> taken;
    const auto drain = [&] {
        while (rte_mbuf* const packet = rte_pktmbuf_alloc(pool("second"))) taken.push_back(packet);
    };
    drain();
    const int queue_result = rte_eth_dev_rx_queue_start(far, 1);
    rte_eth_dev_stop(far);
    drain();
    const int port_result = rte_eth_dev_start(far);
    rte_pktmbuf_free_bulk(taken.data(), taken.size());
    CHECK_EQ(port_result, -ENOMEM);
    CHECK_EQ(queue_result, -ENOMEM);
    CHECK_EQ(rte_eth_dev_start(far), 0);
}

TEST(the_first_cleanup_after_an_idle_spell_frees_what_has_left) {
    const Ports ports;
    int freed = 0;
    // A busy host can keep the simulated card from answering within the call's patience.
    for (unsigned tries = 0; tries < 20 && freed != 3; ++tries) {
        while (rte_mempool_in_use_count(pool()) > 2 * 128) rte_eth_tx_done_cleanup(near, 0, 0);
        for (std::uint16_t flow = 0; flow < 3; ++flow) bounce(flow);
        freed = rte_eth_tx_done_cleanup(near, 0, 0);
        CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_start(far) == 0);
    }
    CHECK_EQ(freed, 3);
}

TEST(a_rule_takes_all_fragments_or_all_whole_packets) {
    const Ports ports;
    const auto none = with_fragment_offset(0), first = with_fragment_offset(1), all = with_fragment_offset(0x3fff);
    const auto with_flags = with_fragment_offset(0xffff);
    const auto queues = [] {
        std::string each;
        for (const std::uint16_t bits : {0, RTE_IPV4_HDR_DF_FLAG, RTE_IPV4_HDR_MF_FLAG, 185})
            each += std::to_string(bounce(udp_packet(1, bits)));
        return each;
    };
    {
        const Rules rules;
        CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_IPV4, &first, &all, &all}, 1), "");
        CHECK_EQ(queues(), "0011");
    }
    const Rules rules;
    CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_IPV4, &none, nullptr, &with_flags}, 1), "");
    CHECK_EQ(queues(), "1100");
    CHECK(Rules::add({RTE_FLOW_ITEM_TYPE_IPV4, &none, &first, &all}, 1).find("0x3fff") != std::string::npos);
}

TEST(a_rule_takes_ipv6_fragments) {
    const Ports ports;
    const Rules rules;
    rte_flow_item_ipv6 fragment{.has_frag_ext = 1};
    CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_IPV6, &fragment, nullptr, &fragment}, 1), "");
    for (const std::uint8_t next : {IPPROTO_FRAGMENT, IPPROTO_NONE}) {
        rte_mbuf* const packet = udp_packet(1);
        std::memcpy(rte_pktmbuf_append(packet, 2), "\0", 2);
        rte_pktmbuf_mtod(packet, rte_ether_hdr*)->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV6);
        auto* const ip = rte_pktmbuf_mtod_offset(packet, rte_ipv6_hdr*, RTE_ETHER_HDR_LEN);
        *ip = {RTE_BE32(6U << 28), RTE_BE16(8), next};
        std::memcpy(ip + 1, "\x3b\0\0\x09", 4);  // a later fragment of nothing, with more to come
        CHECK_EQ(bounce(packet), next == IPPROTO_FRAGMENT ? 1 : 0);
    }
    fragment.has_hop_ext = 1;
    CHECK(Rules::add({RTE_FLOW_ITEM_TYPE_IPV6, &fragment, nullptr, &fragment}, 0).find("cannot") != std::string::npos);
}

TEST(a_zero_in_last_is_no_range) {
    const Ports ports;
    const Rules rules;
    const rte_flow_item_udp spec{{.src_port = 1, .dst_port = RTE_BE16(9000)}};
    rte_flow_item_udp last{{.src_port = 1, .dst_port = RTE_BE16(9001)}};
    CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_UDP, &spec, &last}, 1), "");
    CHECK(bounce(9000) == 1 && bounce(9001) == 1 && bounce(9002) == 0);
    rte_flow_flush(far, nullptr);
    last.hdr.dst_port = 0;
    CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_UDP, &spec, &last}, 1), "");
    CHECK(bounce(9000) == 1 && bounce(9001) == 0);
}

TEST(a_rule_can_be_made_again_after_a_restart_and_goes_with_its_queue) {
    const Ports ports;
    const Rules rules;
    const rte_flow_item udp{RTE_FLOW_ITEM_TYPE_UDP};
    restart_with(4);
    CHECK_EQ(Rules::add(udp, 2), "");
    restart_with(4);
    CHECK_EQ(busy_queues(), 0b100);
    CHECK_EQ(Rules::add(udp, 3), "");
    CHECK(!Rules::add(udp, 1).empty() && busy_queues() == 0b1000);
    restart_with(2);
    CHECK_EQ(busy_queues(), 0b11);
}

TEST(an_rss_action_without_queues_spreads_over_all) {
    const Ports ports;
    const Rules rules;
    const rte_flow_attr attr{.ingress = 1};
    const rte_flow_item pattern[] = {{}};
    const rte_flow_action_rss rss{.types = RTE_ETH_RSS_UDP};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_RSS, &rss}, {}};
    CHECK(rte_flow_create(far, &attr, pattern, actions, nullptr) != nullptr && busy_queues() == 0b11);
}

TEST(descriptors_show_what_waits) {
    const Ports ports;
    rte_mbuf* packet = udp_packet(1);
    CHECK_EQ(rte_eth_rx_descriptor_status(far, 0, 0), RTE_ETH_RX_DESC_AVAIL);
    CHECK_EQ(rte_eth_tx_burst(near, 0, &packet, 1), 1);
    await([] { return rte_eth_rx_queue_count(far, 0) != 0; });
    CHECK_EQ(rte_eth_rx_descriptor_status(far, 0, 0), RTE_ETH_RX_DESC_DONE);
    CHECK_EQ(rte_eth_rx_descriptor_status(far, 0, 127), RTE_ETH_RX_DESC_AVAIL);
    CHECK_EQ(rte_eth_rx_descriptor_status(far, 1, 64), -EINVAL);
    CHECK(rte_eth_tx_done_cleanup(near, 0, 0) >= 0);
#ifdef MILLRACE_DPDK
    CHECK_EQ(rte_eth_tx_queue_count(near, 0), 0);
#endif
    CHECK_EQ(rte_eth_tx_descriptor_status(near, 0, 0), RTE_ETH_TX_DESC_DONE);
}

TEST(a_pool_may_be_freed_before_its_port) {
    {
        const Ports ports;
        rte_mempool_free(pool("second"));
        rte_mbuf* packet = nullptr;
        CHECK_EQ(rte_eth_rx_burst(far, 1, &packet, 1), 0);
        CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_start(far) == -EINVAL);
    }
    const Ports again;
    CHECK_EQ(bounce(1), 0);
}

TEST(a_stale_rule_handle_names_no_other_rule) {
    const Ports ports;
    const Rules rules;
    const rte_flow_attr attr{.ingress = 1};
    const rte_flow_item pattern[] = {{}};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_DROP}, {}};
    rte_flow* const stale = rte_flow_create(far, &attr, pattern, actions, nullptr);
    CHECK(stale != nullptr && rte_flow_destroy(far, stale, nullptr) == 0);
    CHECK_EQ(Rules::add({RTE_FLOW_ITEM_TYPE_IPV4}, 1), "");
    CHECK(rte_flow_destroy(far, stale, nullptr) < 0 && bounce(1) == 1);
}

TEST(the_link_is_taken_down_and_up_with_an_event_each_time) {
    static std::atomic<unsigned> events;
    const rte_eth_dev_cb_fn count = [](auto, auto, void*, void*) { return ++events, 0; };
    const Ports ports{{.intr_conf = {.lsc = 1}}};
    rte_eth_dev_info info{};
    CHECK(rte_eth_dev_info_get(near, &info) == 0 && (*info.dev_flags & RTE_ETH_DEV_INTR_LSC) != 0);
    CHECK_EQ(rte_eth_dev_callback_register(near, RTE_ETH_EVENT_INTR_LSC, count, nullptr), 0);
    for (const bool up : {false, true}) {
        const unsigned before = events;
        CHECK_EQ(up ? rte_eth_dev_set_link_up(near) : rte_eth_dev_set_link_down(near), 0);
        rte_eth_link link{};
        await([&] { return events > before && rte_eth_link_get(near, &link) == 0 && link.link_status == up; });
    }
    bounce(1);
}

TEST(what_a_rule_cannot_heed_is_refused) {
    const Ports ports;
    const Rules rules;
    const rte_flow_item_udp checksum{{.dgram_cksum = 1}};
    CHECK(Rules::add({RTE_FLOW_ITEM_TYPE_UDP, &checksum, nullptr, &checksum}, 1).find("cannot match") !=
          std::string::npos);
    const rte_flow_attr attr{.ingress = 1};
    const rte_flow_item pattern[] = {{}};
    const rte_flow_action_rss rss{.func = RTE_ETH_HASH_FUNCTION_SIMPLE_XOR};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_RSS, &rss}, {}};
    CHECK_EQ(rte_flow_validate(far, &attr, pattern, actions, nullptr), -ENOTSUP);
}

TEST(a_single_queue_with_rss_gives_the_hash) {
    const Ports ports;
    restart_with(1);
    rte_mbuf header{};
    bounce(7, &header);
    CHECK((header.ol_flags & RTE_MBUF_F_RX_RSS_HASH) != 0 && header.hash.rss != 0);
}

#ifdef MILLRACE_DPDK
TEST(mistakes_get_the_documented_numbers) {
    pool();
    rte_eth_conf conf{};
    std::uint16_t port = 0;
    CHECK(rte_eth_dev_get_port_by_name("net_null0", &port) == 0 && port == 2 && rte_eth_dev_count_avail() == 3);
    CHECK_EQ(rte_eth_dev_configure(9, 1, 1, &conf), -ENODEV);
    CHECK(rte_eth_dev_socket_id(9) == -1 && rte_errno == EINVAL);
    CHECK_EQ(rte_eth_dev_configure(port, 1, 1, nullptr), -EINVAL);
    CHECK_EQ(rte_eth_dev_start(port), -EINVAL);
    conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_TCP_LRO;
    CHECK_EQ(rte_eth_dev_configure(port, 1, 1, &conf), -EINVAL);
    conf = {};
    CHECK(rte_eth_dev_configure(port, 1, 1, &conf) == 0 && rte_eth_dev_start(port) == -EINVAL);
    CHECK_EQ(rte_eth_rx_queue_setup(port, 1, 0, 0, nullptr, pool()), -EINVAL);
    CHECK_EQ(rte_eth_rx_queue_setup(port, 0, 0, 0, nullptr, nullptr), -EINVAL);
    const rte_eth_rxconf deferred{.rx_deferred_start = 1};
    CHECK(rte_eth_rx_queue_setup(port, 0, 0, 0, &deferred, pool()) == 0 && rte_eth_dev_start(port) == 0);
    rte_mbuf* packet = nullptr;
    CHECK(rte_eth_rx_burst(port, 0, &packet, 1) == 0 && rte_eth_dev_rx_queue_start(port, 0) == 0);
    CHECK_EQ(rte_eth_rx_burst(port, 0, &packet, 1), 1);
    rte_pktmbuf_free(packet);
    CHECK_EQ(rte_eth_dev_configure(port, 1, 1, &conf), -EBUSY);
    CHECK_EQ(rte_eth_dev_rss_hash_update(port, &conf.rx_adv_conf.rss_conf), -ENOTSUP);
    CHECK(rte_eth_dev_close(port) == -EINVAL && rte_eth_dev_stop(port) == 0 && rte_eth_dev_close(port) == 0);
    CHECK(!rte_eth_dev_is_valid_port(port) && rte_eth_rx_burst(port, 0, &packet, 1) == 0);
}

TEST(what_a_send_buffer_frees_unseen_is_counted_by_the_port) {
    const Ports ports;
    std::vector<std::uint64_t> storage(RTE_ETH_TX_BUFFER_SIZE(4) / sizeof(std::uint64_t));
    auto* const buffer = reinterpret_cast<rte_eth_dev_tx_buffer*>(storage.data());
    CHECK(rte_eth_tx_buffer_init(buffer, 4) == 0 && rte_eth_dev_tx_queue_stop(near, 0) == 0);
    const unsigned in_use = rte_mempool_in_use_count(pool());
    for (std::uint16_t flow = 0; flow < 4; ++flow) CHECK_EQ(rte_eth_tx_buffer(near, 0, buffer, udp_packet(flow)), 0);
    rte_eth_stats stats{};
    CHECK(rte_eth_stats_get(near, &stats) == 0 && rte_mempool_in_use_count(pool()) == in_use);
    CHECK_EQ(stats.oerrors, 4);
}

TEST(a_device_is_removed_and_probed_while_others_forward) {
    const Ports ports;
    std::uint16_t port = 0;
    rte_eth_dev_info info{};
    for (unsigned round = 0; round < 3; ++round) {
        CHECK_EQ(rte_dev_probe("net_null7,size=99"), 0);
        CHECK_EQ(rte_dev_probe("net_null7"), -EEXIST);
        CHECK(rte_eth_dev_get_port_by_name("net_null7", &port) == 0 && port == 3);
        CHECK(rte_eth_dev_info_get(port, &info) == 0 && rte_dev_is_probed(info.device) != 0);
        CHECK(rte_dev_remove(info.device) == 0 && rte_eth_dev_is_valid_port(port) == 0);
        CHECK_EQ(bounce(1), 0);
    }
    CHECK_EQ(rte_dev_probe("net_nothing0"), -ENODEV);
}
#endif
