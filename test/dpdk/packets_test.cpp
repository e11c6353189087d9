// Packets and their headers in the C interface. This file is also built against DPDK.
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_ether.h>
#include <rte_hexdump.h>
#include <rte_ip.h>
#include <rte_lcore.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_memzone.h>
#include <rte_net.h>
#include <rte_string_fns.h>
#include <rte_udp.h>

#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "start.hpp"

namespace {

rte_mempool* small_packets() {
    start_eal();
    static rte_mempool* const pool =
        rte_pktmbuf_pool_create("small", 63, 0, 64, RTE_PKTMBUF_HEADROOM + 100, SOCKET_ID_ANY);
    return pool;
}

// Bytes count up from 0.
rte_mbuf* counting_chain(std::initializer_list<std::uint16_t> lengths) {
    rte_mbuf* head = nullptr;
    for (const std::uint16_t length : lengths) {
        rte_mbuf* const segment = rte_pktmbuf_alloc(small_packets());
        auto* const bytes = reinterpret_cast<std::uint8_t*>(rte_pktmbuf_append(segment, length));
        std::iota(bytes, bytes + length, head != nullptr ? head->pkt_len : 0);
        if (head != nullptr) CHECK_EQ(rte_pktmbuf_chain(head, segment), 0);
        if (head == nullptr) head = segment;
    }
    return head;
}

}  // namespace

TEST(packets_grow_and_shrink) {
    rte_mbuf* const packet = counting_chain({30, 20});
    CHECK(packet->pool == small_packets() && packet->port == RTE_MBUF_PORT_INVALID && packet->tx_offload == 0);
    CHECK(rte_pktmbuf_data_room_size(packet->pool) == 228 && rte_pktmbuf_priv_size(packet->pool) == 64);
    CHECK(!rte_pktmbuf_append(packet, 81) && !rte_pktmbuf_prepend(packet, 129) && !rte_pktmbuf_adj(packet, 31));
    CHECK(rte_pktmbuf_trim(packet, 21) == -1 && rte_pktmbuf_trim(packet, 5) == 0 && *rte_pktmbuf_adj(packet, 10) == 10);
    CHECK(packet->pkt_len == 35 && packet->data_len == 20 && *rte_pktmbuf_prepend(packet, 10) == 0);
    char buffer[8];
    CHECK(rte_pktmbuf_read(packet, 26, 8, buffer) == buffer && buffer[7] == 33 &&
          !rte_pktmbuf_read(packet, 40, 8, buffer));
    CHECK(rte_pktmbuf_read(packet, 30, 8, buffer) == rte_pktmbuf_mtod(packet->next, void*));
    CHECK(rte_pktmbuf_linearize(packet) == 0 && packet->data_len == 45 && rte_pktmbuf_mtod(packet, char*)[44] == 44);
    packet->l2_len = 14;
    rte_pktmbuf_free(packet);

    rte_mbuf* all[63];
    CHECK_EQ(rte_pktmbuf_alloc_bulk(small_packets(), all, 63), 0);
    for (const rte_mbuf* each : all) CHECK(each->tx_offload == 0 && each->pkt_len == 0 && each->next == nullptr);
    CHECK(rte_pktmbuf_alloc(small_packets()) == nullptr);
    rte_pktmbuf_free_bulk(all, 63);
}

TEST(packets_are_cloned_copied_and_shared) {
    rte_mbuf* const packet = counting_chain({90, 90, 50});
    packet->ol_flags = RTE_MBUF_F_RX_RSS_HASH;
    packet->hash.rss = 77;
    rte_mbuf* const clone = rte_pktmbuf_clone(packet, small_packets());
    CHECK(RTE_MBUF_CLONED(clone) && clone->pkt_len == 230 && rte_mbuf_refcnt_read(packet) == 2);
    rte_pktmbuf_free(packet);
    rte_mbuf* const copy = rte_pktmbuf_copy(clone, small_packets(), 10, UINT32_MAX);
    CHECK(copy->pkt_len == 220 && copy->nb_segs == 3 && copy->ol_flags == RTE_MBUF_F_RX_RSS_HASH &&
          copy->hash.rss == 77);
    CHECK_EQ(*rte_pktmbuf_mtod(copy->next, char*), 110);
    rte_pktmbuf_free(clone);
    rte_pktmbuf_refcnt_update(copy, 1);
    rte_pktmbuf_free_seg(copy);
    rte_pktmbuf_free(copy->next);
    CHECK_EQ(rte_mempool_in_use_count(small_packets()), 3);
    rte_pktmbuf_free(copy);
    CHECK(rte_mempool_full(small_packets()));
}

TEST(dynamic_fields_do_not_overlap) {
    start_eal();
    rte_mbuf_dynfield field{"mine", 8, 8};
    const int mine = rte_mbuf_dynfield_register(&field);
    CHECK(mine > 0 && mine % 8 == 0 && rte_mbuf_dynfield_register(&field) == mine &&
          rte_mbuf_dynfield_lookup("mine", nullptr) == mine);
    field.size = 4;
    CHECK(rte_mbuf_dynfield_register(&field) == -1 && rte_errno == EEXIST);
    field = {"large", 48, 4};
    CHECK(rte_mbuf_dynfield_register(&field) == -1 && rte_errno == ENOENT);
    int offset = 0;
    std::uint64_t flag = 0;
    CHECK(rte_mbuf_dyn_rx_timestamp_register(&offset, &flag) == 0 && std::abs(offset - mine) >= 8);
    const rte_mbuf_dynflag other{"other"};
    const int bit = rte_mbuf_dynflag_register(&other);
    CHECK(bit >= 23 && bit <= 40 && RTE_BIT64(bit) != flag);
}

TEST(addresses_tags_and_checksums) {
    rte_ether_addr address{};
    char text[RTE_ETHER_ADDR_FMT_SIZE];
    CHECK(rte_ether_unformat_addr("02:0a:00:00:00", &address) == -1 &&
          rte_ether_unformat_addr("020a:0000:00ff", &address) == 0);
    rte_ether_format_addr(text, sizeof text, &address);
    CHECK_EQ(std::string{text}, "02:0A:00:00:00:FF");

    rte_mbuf* packet = counting_chain({60, 33});
    rte_pktmbuf_mtod(packet, rte_ether_hdr*)->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
    auto* const ip = rte_pktmbuf_mtod_offset(packet, rte_ipv4_hdr*, 14);
    ip->version_ihl = RTE_IPV4_VHL_DEF;
    ip->total_length = RTE_BE16(79);
    ip->fragment_offset = ip->hdr_checksum = 0;
    ip->next_proto_id = IPPROTO_UDP;
    auto* const udp = reinterpret_cast<rte_udp_hdr*>(ip + 1);
    udp->dgram_cksum = 0;
    const std::uint16_t chained = rte_ipv4_udptcp_cksum_mbuf(packet, ip, 34);
    rte_pktmbuf_linearize(packet);
    CHECK_EQ(rte_ipv4_udptcp_cksum(ip, udp), chained);
    CHECK_EQ(millrace::format("{:x} {:x} {:x} {:x} {:x}", rte_ipv4_cksum(ip), chained, rte_ipv4_phdr_cksum(ip, 0),
                              rte_ipv4_phdr_cksum(ip, RTE_MBUF_F_TX_TCP_SEG), rte_raw_cksum(udp, 3)),
             "51e 3a4a c474 8974 2346");
    CHECK_EQ(rte_ipv4_udptcp_cksum_verify(ip, udp), -1);
    udp->dgram_cksum = chained;
    CHECK_EQ(rte_ipv4_udptcp_cksum_verify(ip, udp), 0);
    auto* const ip6 = reinterpret_cast<rte_ipv6_hdr*>(ip);
    const rte_ipv6_hdr kept = *ip6;
    ip6->payload_len = RTE_BE16(39);
    CHECK_EQ(millrace::format("{:x} {:x}", rte_ipv6_udptcp_cksum(ip6, ip6 + 1), rte_ipv6_phdr_cksum(ip6, 0)),
             "13ea 7b5c");
    *ip6 = kept;

    packet->vlan_tci = 5;
    CHECK(rte_vlan_strip(packet) == -1 && rte_vlan_insert(&packet) == 0 && packet->pkt_len == 97);
    rte_net_hdr_lens lengths{};
    CHECK_EQ(rte_net_get_ptype(packet, &lengths, RTE_PTYPE_ALL_MASK),
             RTE_PTYPE_L2_ETHER_VLAN | RTE_PTYPE_L3_IPV4 | RTE_PTYPE_L4_UDP);
    CHECK(lengths.l2_len == 18 && lengths.l3_len == 20 && lengths.l4_len == 8);
    packet->vlan_tci = 0;
    CHECK(rte_vlan_strip(packet) == 0 && packet->vlan_tci == 5 && rte_pktmbuf_mtod(packet, char*)[11] == 11);
    rte_pktmbuf_free(packet);
}

TEST(blocks_are_zeroed_aligned_and_measured) {
    start_eal();
    auto* const block = static_cast<char*>(rte_calloc(nullptr, 10, 100, 512));
    std::size_t size = 0;
    CHECK(rte_is_aligned(block, 512) && block[999] == 0 && rte_malloc_validate(block, &size) == 0 && size >= 1000);
    rte_free(block);
    const rte_memzone* const zone = rte_memzone_reserve_aligned("aligned", 100, SOCKET_ID_ANY, 0, 8192);
    CHECK(rte_is_aligned(zone->addr, 8192) && rte_memzone_free(zone) == 0);

    rte_mempool* const pool = small_packets();
    void* object = nullptr;
    const unsigned free = rte_mempool_avail_count(pool);
    CHECK(rte_mempool_get(pool, &object) == 0 && rte_mempool_avail_count(pool) == free - 1);
    rte_mempool_put(pool, object);
    CHECK_EQ(rte_mempool_avail_count(pool), free);
}

TEST(a_chain_is_measured_summed_dumped_and_reset) {
    rte_mbuf* const packet = counting_chain({4, 40});
    rte_mbuf* const last = rte_pktmbuf_lastseg(packet);
    CHECK(last == packet->next && !rte_pktmbuf_is_contiguous(packet) && rte_pktmbuf_pkt_len(packet) == 44);
    CHECK(rte_pktmbuf_headroom(last) == RTE_PKTMBUF_HEADROOM && rte_pktmbuf_tailroom(last) == 60);
    CHECK(rte_mbuf_to_priv(packet) == packet + 1 && rte_mbuf_refcnt_update(last, 2) == 3);
    rte_mbuf_refcnt_set(last, 1);

    std::uint8_t bytes[44];
    std::iota(std::begin(bytes), std::end(bytes), 0);
    std::uint16_t sum = 0;
    CHECK(rte_raw_cksum_mbuf(packet, 2, 42, &sum) == 0 && sum == rte_raw_cksum(bytes + 2, 42));
    CHECK_EQ(rte_raw_cksum_mbuf(packet, 3, 42, &sum), -1);
    const rte_ipv6_hdr ip{.payload_len = RTE_BE16(42), .proto = IPPROTO_UDP, .src_addr = {1}};
    bytes[8] = bytes[9] = 0;
    std::memset(rte_pktmbuf_mtod_offset(last, void*, 4), 0, 2);
    sum = rte_ipv6_udptcp_cksum_mbuf(packet, &ip, 2);
    std::uint8_t udp[42];
    std::memcpy(udp, bytes + 2, sizeof udp);
    CHECK(rte_ipv6_udptcp_cksum_verify(&ip, udp) == -1);
    std::memcpy(udp + 6, &sum, sizeof sum);
    CHECK(rte_ipv6_udptcp_cksum_verify(&ip, udp) == 0);

    const std::string text = unit::captured_stderr([&] {
        rte_hexdump(stderr, "title", "AB\n", 3);
        rte_pktmbuf_dump(stderr, packet, 6);
    });
    for (const char* part :
         {"title at [", "00000000: 41 42 0A  ", " | AB.\n", "pkt_len=44", " 00 01 02 03  ", " 04 05  "})
        CHECK_EQ(text.find(part) != std::string::npos ? part : text, part);

    rte_pktmbuf_adj(packet, 2);
    rte_pktmbuf_reset(packet);
    CHECK(packet->next == nullptr && packet->pkt_len == 0 && rte_pktmbuf_headroom(packet) == RTE_PKTMBUF_HEADROOM);
    rte_pktmbuf_free(packet);
    rte_pktmbuf_free(last);
}

TEST(addresses_are_told_apart) {
    rte_ether_addr random{};
    rte_ether_addr copy{};
    CHECK(rte_is_zero_ether_addr(&copy) && !rte_is_valid_assigned_ether_addr(&copy));
    CHECK(rte_is_universal_ether_addr(&copy));
    rte_eth_random_addr(random.addr_bytes);
    CHECK(rte_is_valid_assigned_ether_addr(&random) && rte_is_local_admin_ether_addr(&random));
    rte_ether_addr_copy(&random, &copy);
    CHECK(rte_is_same_ether_addr(&copy, &random));
    rte_ether_addr group{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
    CHECK(rte_is_broadcast_ether_addr(&group) && !rte_is_same_ether_addr(&group, &random));
    group.addr_bytes[5] = 0;
    CHECK(!rte_is_broadcast_ether_addr(&group) && rte_is_multicast_ether_addr(&group));
}

// DPDK 22.11 fails some of these. They hold its later fixes.
#ifdef MILLRACE_DPDK

namespace {

// Tags of these types, then IPv4 and UDP.
rte_mbuf* tagged_udp(const std::vector<std::uint16_t>& types) {
    rte_mbuf* const packet = rte_pktmbuf_alloc(small_packets());
    auto* type = static_cast<rte_be16_t*>(std::memset(rte_pktmbuf_append(packet, 100), 0, 100)) + 6;
    for (const std::uint16_t each : types) *std::exchange(type, type + 2) = rte_cpu_to_be_16(each);
    *type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
    auto* const ip = reinterpret_cast<rte_ipv4_hdr*>(type + 1);
    ip->version_ihl = RTE_IPV4_VHL_DEF;
    ip->total_length = RTE_BE16(28);
    ip->next_proto_id = IPPROTO_UDP;
    return packet;
}

std::string type_and_lengths(rte_mbuf* packet, std::uint32_t layers = RTE_PTYPE_ALL_MASK) {
    rte_net_hdr_lens lengths{};
    const std::uint32_t type = rte_net_get_ptype(packet, &lengths, layers);
    rte_pktmbuf_free(packet);
    return millrace::format("{:#x} {} {}", type, unsigned{lengths.l2_len}, lengths.l3_len);
}

}  // namespace

TEST(a_stack_of_tags_is_followed_eight_deep) {
    CHECK_EQ(type_and_lengths(tagged_udp({0x88a8, 0x88a8, 0x8100})), "0x217 26 20");
    CHECK_EQ(type_and_lengths(tagged_udp({0x8100})), "0x216 18 20");
    CHECK_EQ(type_and_lengths(tagged_udp({0x88a8})), "0x217 18 20");
    CHECK_EQ(type_and_lengths(tagged_udp(std::vector<std::uint16_t>(8, 0x8100))), "0x217 46 20");
    CHECK_EQ(type_and_lengths(tagged_udp(std::vector<std::uint16_t>(9, 0x8100))), "0x7 46 0");
}

TEST(a_packet_type_ends_at_the_first_layer_not_asked_for) {
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L2_MASK | RTE_PTYPE_L4_MASK).starts_with("0x1 "));
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L3_MASK).starts_with("0x0 "));
    CHECK(type_and_lengths(tagged_udp({}), RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV6).starts_with("0x11 "));
}

TEST(a_copy_from_the_very_end_is_empty) {
    rte_mbuf* const packet = counting_chain({30, 20});
    rte_mbuf* const copy = rte_pktmbuf_copy(packet, small_packets(), 50, UINT32_MAX);
    const bool past_the_end = rte_pktmbuf_copy(packet, small_packets(), 51, 1) != nullptr;
    rte_pktmbuf_free(packet);
    CHECK(copy != nullptr && copy->pkt_len == 0 && copy->nb_segs == 1 && !past_the_end);
    rte_pktmbuf_free(copy);
}

TEST(an_address_has_one_kind_of_separator_and_whole_words) {
    const rte_ether_addr expected{{1, 2, 3, 4, 5, 0xab}};
    for (const char* text : {"1:2:3:4:5:ab", "01-02-03-04-05-AB", "1.2.3.4.5.ab", "0102.0304.05ab", "0102-0304-05ab"}) {
        rte_ether_addr read{};
        CHECK_EQ(rte_ether_unformat_addr(text, &read) == 0 && rte_is_same_ether_addr(&read, &expected) ? "" : text,
                 std::string{});
    }
    for (const char* text : {"", "1:2:3-4:5:6", "0102.0304:05ab", "1:2:3", "10.0.1", "1:2:3:4:5:6:", "1:2:3:4:5:600"}) {
        rte_ether_addr read{};
        CHECK_EQ(rte_ether_unformat_addr(text, &read) == -1 ? "" : text, std::string{});
    }
}

TEST(a_small_dynamic_field_fills_the_gap_before_an_aligned_one) {
    start_eal();
    const auto place = [](const rte_mbuf_dynfield& field) { return rte_mbuf_dynfield_register(&field); };
    const int first = place({"byte", 1, 1});
    const int word = place({"word", 8, 8});
    CHECK(first > 0 && word > first && place({"another byte", 1, 1}) == first + 1);
}

#endif

TEST(a_pool_of_packets_says_how_they_are_laid_out) {
    const auto& layout = *static_cast<rte_pktmbuf_pool_private*>(rte_mempool_get_priv(small_packets()));
    CHECK(layout.mbuf_data_room_size == 228 && layout.mbuf_priv_size == 64 && layout.flags == 0);
}

static_assert(RTE_ETH_RSS_PROTO_MASK == 0x2003ffffc && RTE_ETH_RSS_VLAN == 0x6000000 &&
              RTE_ETH_RSS_L4_DST_ONLY == 1ULL << 60 && RTE_ETH_RSS_LEVEL(RTE_ETH_RSS_LEVEL_INNERMOST) == 2 &&
              RTE_ETH_DEV_INTR_RMV == 8);

TEST(a_thread_of_the_programs_own_gets_a_free_lcore_id) {
    rte_mempool* const pool = small_packets();
    for (unsigned round = 0; round < 2; ++round) {
        std::array<unsigned, 4> seen{};
        std::thread{[&] {
            if (rte_thread_register() != 0) return;
            rte_pktmbuf_free(rte_pktmbuf_alloc(pool));
            seen = {rte_lcore_id(), rte_lcore_count(), unsigned(rte_lcore_is_enabled(rte_lcore_id()))};
            rte_thread_unregister();
            seen[3] = rte_lcore_id();
        }}.join();
        CHECK((seen == std::array<unsigned, 4>{1, 4, 0, LCORE_ID_ANY}) && rte_lcore_count() == 3);
    }
}
