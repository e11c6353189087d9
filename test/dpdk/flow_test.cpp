// Groups, rewriting, shared counters, ageing, hairpins and metadata through DPDK's calls, on two ports that are cabled.
#include "ports.hpp"

namespace {

using Items = std::vector<rte_flow_item>;
using Actions = std::vector<rte_flow_action>;

const rte_flow_item ipv4{RTE_FLOW_ITEM_TYPE_IPV4}, udp{RTE_FLOW_ITEM_TYPE_UDP};
const rte_flow_action_queue second_queue{1};
const rte_flow_action to_second_queue{RTE_FLOW_ACTION_TYPE_QUEUE, &second_queue};

struct FlowPorts : Ports {
    ~FlowPorts() {
        for (const std::uint16_t port : {near, far}) rte_flow_flush(port, nullptr);
    }
};

rte_flow* add(std::uint16_t port, const rte_flow_attr& attr, Items items, Actions actions) {
    items.emplace_back();
    actions.emplace_back();
    rte_flow_error error{};
    rte_flow* const rule = rte_flow_create(port, &attr, items.data(), actions.data(), &error);
    CHECK_EQ(std::string{rule != nullptr ? "" : error.message}, "");
    return rule;
}

/// Sends from the near port, and waits for it on one queue.
rte_mbuf* carry(rte_mbuf* packet, std::uint16_t port, std::uint16_t queue) {
    CHECK_EQ(rte_eth_tx_burst(near, 0, &packet, 1), 1);
    await([&] { return rte_eth_rx_burst(port, queue, &packet, 1) == 1; });
    return packet;
}

unsigned udp_port_of(rte_mbuf* packet) {
    const unsigned port = rte_be_to_cpu_16(rte_pktmbuf_mtod_offset(packet, rte_udp_hdr*, 34)->dst_port);
    rte_pktmbuf_free(packet);
    return port;
}

}  // namespace

TEST(a_tag_and_a_range_pick_a_rule_in_another_group_which_rewrites) {
    const FlowPorts ports;
    const rte_flow_action_set_tag tag{0x11223344, 0xffffffff, 2};
    const rte_flow_action_jump jump{7};
    add(far, {.ingress = 1}, {ipv4}, {{RTE_FLOW_ACTION_TYPE_SET_TAG, &tag}, {RTE_FLOW_ACTION_TYPE_JUMP, &jump}});
    const rte_flow_item_tag wanted{0x11223344, 2};
    const rte_flow_item_udp first{{0, RTE_BE16(100)}}, last{{0, RTE_BE16(199)}}, mask{{0, 0xffff}};
    rte_flow_action_modify_field copy{.operation = RTE_FLOW_MODIFY_SET, .width = 16};
    copy.dst.field = RTE_FLOW_FIELD_UDP_PORT_DST;
    copy.src.field = RTE_FLOW_FIELD_TAG;
    copy.src.level = 2;
    copy.src.offset = 8;
    add(far, {.group = 7, .priority = 500, .ingress = 1},
        {{RTE_FLOW_ITEM_TYPE_TAG, &wanted}, ipv4, {RTE_FLOW_ITEM_TYPE_UDP, &first, &last, &mask}},
        {{RTE_FLOW_ACTION_TYPE_MODIFY_FIELD, &copy}, to_second_queue});
    const rte_flow_action_set_tp port{RTE_BE16(53)};
    add(far, {.group = 7, .priority = 501, .ingress = 1}, {ipv4, udp},
        {{RTE_FLOW_ACTION_TYPE_SET_TP_DST, &port}, to_second_queue});
    CHECK_EQ(udp_port_of(carry(udp_packet(199), far, 1)), 0x2233);
    CHECK_EQ(udp_port_of(carry(udp_packet(200), far, 1)), 53);
}

TEST(a_tunnel_goes_on_at_one_port_and_comes_off_at_the_other) {
    const FlowPorts ports;
    rte_flow_item_vxlan vxlan{};
    vxlan.vni[2] = 9;
    rte_flow_item definition[] = {{RTE_FLOW_ITEM_TYPE_ETH}, ipv4, udp, {RTE_FLOW_ITEM_TYPE_VXLAN, &vxlan}, {}};
    const rte_flow_action_vxlan_encap encap{definition};
    add(near, {.egress = 1}, {ipv4}, {{RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP, &encap}});
    rte_mbuf* const wrapped = carry(udp_packet(5), far, 0);
    CHECK(wrapped->pkt_len == 110 && udp_port_of(wrapped) == 4789);
    add(far, {.ingress = 1}, {ipv4, udp, definition[3]}, {{RTE_FLOW_ACTION_TYPE_VXLAN_DECAP}, to_second_queue});
    CHECK_EQ(udp_port_of(carry(udp_packet(5), far, 1)), 5);

    rte_eth_udp_tunnel other{8472, RTE_ETH_TUNNEL_TYPE_VXLAN};
    CHECK(rte_eth_dev_udp_tunnel_port_add(far, &other) == 0 && rte_eth_dev_udp_tunnel_port_delete(far, &other) == 0);
    other.prot_type = RTE_ETH_TUNNEL_TYPE_GENEVE;
    CHECK_EQ(rte_eth_dev_udp_tunnel_port_add(far, &other), -ENOTSUP);
}

TEST(rules_share_a_count_and_age_with_an_event) {
    const FlowPorts ports;
    const rte_flow_indir_action_conf conf{.ingress = 1};
    const rte_flow_action count{RTE_FLOW_ACTION_TYPE_COUNT};
    rte_flow_action_handle* const shared = rte_flow_action_handle_create(far, &conf, &count, nullptr);
    for (const std::uint16_t port : {1, 2}) {
        const rte_flow_item_udp spec{{1, rte_cpu_to_be_16(port)}};
        add(far, {.ingress = 1}, {ipv4, {RTE_FLOW_ITEM_TYPE_UDP, &spec}},
            {{RTE_FLOW_ACTION_TYPE_INDIRECT, shared}, to_second_queue});
        CHECK_EQ(bounce(port), 1);
    }
    rte_flow_query_count hits{};
    CHECK(rte_flow_action_handle_query(far, shared, &hits, nullptr) == 0 && hits.hits == 2);
    CHECK_EQ(rte_flow_action_handle_destroy(far, shared, nullptr), -EBUSY);
    CHECK(rte_flow_flush(far, nullptr) == 0 && rte_flow_action_handle_destroy(far, shared, nullptr) == 0);

    static std::atomic<int> events;
    const auto note = [](std::uint16_t, rte_eth_event_type, void*, void*) { return ++events, 0; };
    CHECK_EQ(rte_eth_dev_callback_register(far, RTE_ETH_EVENT_FLOW_AGED, note, nullptr), 0);
    const rte_flow_action_age with_context{.timeout = 1, .context = &events}, without{.timeout = 1};
    const rte_flow_action age{RTE_FLOW_ACTION_TYPE_AGE, &without};
    add(far, {.ingress = 1}, {ipv4}, {{RTE_FLOW_ACTION_TYPE_AGE, &with_context}, to_second_queue});
    rte_flow* const rule = add(far, {.ingress = 1}, {ipv4, udp}, {age, to_second_queue});
    await([] { return events != 0 && rte_flow_get_aged_flows(far, nullptr, 0, nullptr) == 2; });
    void* contexts[3]{};
    CHECK(rte_flow_get_aged_flows(far, contexts, 3, nullptr) == 2 && contexts[0] == &events && contexts[1] == rule);
    rte_flow_query_age idleness{};
    CHECK(rte_flow_query(far, rule, &age, &idleness, nullptr) == 0 && idleness.aged);

    char text[512]{};
    FILE* const file = fmemopen(text, sizeof text, "w");
    CHECK(rte_flow_dev_dump(far, rule, file, nullptr) == 0 && fclose(file) == 0);
    CHECK(std::strstr(text, "ipv4 / udp => age timeout 1 / queue index 1\n      0 packets, 0 bytes, aged") != nullptr);
}

TEST(a_hairpin_that_is_bound_by_hand_carries_frames_only_meanwhile) {
    const FlowPorts ports;
    const rte_eth_conf plain{};
    rte_eth_hairpin_conf conf{.peer_count = 1, .tx_explicit = 1, .manual_bind = 1, .peers = {{far, 2}}};
    CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_configure(far, 3, 3, &plain) == 0);
    CHECK(rte_eth_rx_hairpin_queue_setup(far, 2, 0, &conf) == 0 &&
          rte_eth_tx_hairpin_queue_setup(far, 2, 0, &conf) == 0);
    CHECK_EQ(rte_eth_dev_start(far), 0);
    std::uint16_t peers[2]{};
    CHECK(rte_eth_hairpin_get_peer_ports(far, peers, 2, 1) == 1 && peers[0] == far);
    const rte_flow_action_queue hairpin{2};
    const rte_flow_action_set_tp port{RTE_BE16(77)};
    add(far, {.ingress = 1}, {ipv4, udp},
        {{RTE_FLOW_ACTION_TYPE_SET_TP_DST, &port}, {RTE_FLOW_ACTION_TYPE_QUEUE, &hairpin}});
    CHECK_EQ(udp_port_of(carry(udp_packet(5), far, 0)), 5);
    CHECK_EQ(rte_eth_hairpin_bind(far, RTE_MAX_ETHPORTS), 0);
    CHECK_EQ(udp_port_of(carry(udp_packet(5), near, 0)), 77);
    CHECK_EQ(rte_eth_hairpin_unbind(far, far), 0);
    CHECK_EQ(udp_port_of(carry(udp_packet(5), far, 0)), 5);
    CHECK_EQ(rte_eth_dev_stop(far), 0);
    CHECK_EQ(rte_eth_rx_hairpin_queue_setup(far, 0, 0, &conf), -EINVAL);  // before an ordinary queue
}

// Last, since the field stays.
TEST(metadata_goes_from_a_packet_to_a_rule_and_from_a_rule_to_a_packet) {
    pool();
    CHECK_EQ(rte_flow_dynf_metadata_register(), 0);
    const FlowPorts ports;
    const rte_flow_item_meta sent{0x01020304};
    const rte_flow_action_set_tp port{RTE_BE16(77)};
    const rte_flow_action_set_meta received{0x0a0b0c0d, 0xffffffff};
    add(near, {.egress = 1}, {{RTE_FLOW_ITEM_TYPE_META, &sent}, ipv4, udp}, {{RTE_FLOW_ACTION_TYPE_SET_TP_DST, &port}});
    add(far, {.ingress = 1}, {ipv4}, {{RTE_FLOW_ACTION_TYPE_SET_META, &received}, to_second_queue});
    rte_mbuf* packet = udp_packet(5);
    rte_flow_dynf_metadata_set(packet, sent.data);
    packet->ol_flags |= RTE_MBUF_DYNFLAG_TX_METADATA;
    packet = carry(packet, far, 1);
    CHECK((packet->ol_flags & RTE_MBUF_DYNFLAG_RX_METADATA) != 0 &&
          rte_flow_dynf_metadata_get(packet) == received.data);
    CHECK_EQ(udp_port_of(packet), 77);
}
