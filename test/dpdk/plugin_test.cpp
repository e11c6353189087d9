// What only the plug-in has to do: DPDK's kinds of memory, and receive interrupts.
#include <rte_malloc.h>

#include "pools.hpp"
#include "ports.hpp"

namespace {

using Frame = std::vector<std::uint8_t>;

Frame numbered(unsigned number, unsigned length = 1000) {
    Frame frame(length);
    for (unsigned i = 0; i < length; ++i) frame[i] = i < 14 ? 2 : (i + 1) * (number + 1) % 251;
    return frame;
}

// Sends them in one burst. They must arrive as frames 0, 1, 2...
void expect_numbered(std::vector<rte_mbuf*> packets, unsigned length = 1000) {
    CHECK_EQ(rte_eth_tx_burst(near, 0, packets.data(), packets.size()), packets.size());
    for (unsigned number = 0; number < packets.size(); ++number) {
        rte_mbuf* packet = nullptr;
        await([&] { return rte_eth_rx_burst(far, 0, &packet, 1) == 1; });
        Frame joined(packet->pkt_len);
        const auto* const bytes =
            static_cast<const std::uint8_t*>(rte_pktmbuf_read(packet, 0, joined.size(), joined.data()));
        CHECK(std::ranges::equal(std::span{bytes, joined.size()}, numbered(number, length)));
        rte_pktmbuf_free(packet);
    }
    await([] { return rte_eth_tx_descriptor_status(near, 0, 0) == RTE_ETH_TX_DESC_DONE; });
}

std::uint64_t unreachable() {
    std::uint64_t id = 0, count = 0;
    CHECK_EQ(rte_eth_xstats_get_id_by_name(near, "tx_dropped_unregistered_memory", &id), 0);
    CHECK_EQ(rte_eth_xstats_get_by_id(near, &id, &count, 1), 1);
    return count;
}

void leave(void* /*buffer*/, void* /*opaque*/) {}

}  // namespace

TEST(the_driver_is_ours) {
    pool();
    rte_eth_dev_info info{};
    CHECK(rte_eth_dev_info_get(far, &info) == 0 && info.driver_name == std::string{"net_millrace"});
}

TEST(pools_that_are_made_later_are_sent_from_and_get_their_own_packets_back) {
    const Ports ports;
    for (const PoolKind kind : {PoolKind::plain, PoolKind::with_private_area, PoolKind::with_holes}) {
        const TestPool first{"later", kind, 1500}, second{"still later", kind, 100};
        for (unsigned round = 0; round < 50; ++round) {
            std::vector<rte_mbuf*> packets(32);
            for (unsigned i = 0; i < 32; ++i) packets[i] = (i == round ? second : first).copy(numbered(i));
            expect_numbered(packets);
        }
        CHECK(rte_mempool_full(first) && rte_mempool_full(second));
    }
}

// As VPP does, to take packets past a pool's cache.
TEST(a_packet_goes_back_to_the_pool_that_it_names_wherever_it_lies) {
    const Ports ports;
    const TestPool home{"home", PoolKind::plain, 8}, named{"named", PoolKind::plain, 8};
    rte_mbuf* const room = rte_pktmbuf_alloc(named);
    const std::vector packets{home.copy(numbered(0)), home.copy(numbered(1))};
    std::swap(packets[1]->pool, room->pool);
    expect_numbered(packets);
    CHECK(rte_mempool_avail_count(home) == 7 && rte_mempool_avail_count(named) == 8);
}

TEST(clones_and_external_buffers_on_the_heap_are_sent) {
    const Ports ports;
    const TestPool headers{"headers", PoolKind::plain, 8, 0}, own{"own", PoolKind::plain, 8};
    rte_mbuf* const original = own.copy(numbered(0));
    auto* const heap = static_cast<std::uint8_t*>(rte_malloc(nullptr, 1200, 0));
    static bool freed;
    expect_numbered(
        {rte_pktmbuf_clone(original, headers),
         attach(headers, {heap, 1200}, numbered(1), [](void* buffer, void*) { freed = true, rte_free(buffer); })});
    CHECK(freed && rte_mbuf_refcnt_read(original) == 1 && rte_mempool_full(headers));
    rte_pktmbuf_free(original);
}

TEST(the_programs_own_memory_is_sent_from_while_it_is_mapped_for_any_device) {
    const Ports ports;
    alignas(4096) static std::uint8_t memory[4096];
    const auto refused = [] {
        rte_mbuf* packet = attach(pool(), memory, numbered(0), leave);
        const std::uint64_t before = unreachable();
        return rte_eth_tx_burst(near, 0, &packet, 1) == 1 && unreachable() == before + 1;
    };
    rte_eth_dev_info infos[2]{};
    CHECK(refused() && rte_extmem_register(memory, sizeof memory, nullptr, 0, 4096) == 0);
    for (const std::uint16_t port : {near, far})
        CHECK(rte_eth_dev_info_get(port, &infos[port]) == 0 &&
              rte_dev_dma_map(infos[port].device, memory, 0, sizeof memory) == 0);
    for (const rte_eth_dev_info& info : infos) {
        expect_numbered({attach(pool(), memory, numbered(0), leave)});
        CHECK_EQ(rte_dev_dma_unmap(info.device, memory, 0, sizeof memory), 0);
    }
    CHECK(rte_extmem_unregister(memory, sizeof memory) == 0 && refused());
}

TEST(every_kind_of_pool_receives_short_and_chained_frames) {
    const Ports ports;
    for (const PoolKind kind : {PoolKind::with_private_area, PoolKind::with_holes, PoolKind::pinned}) {
        for (const std::uint16_t room : {640, 2176}) {
            const TestPool receiving{"receiving", kind, 2000, room}, sending{"sending", PoolKind::plain, 64};
            const rte_eth_conf conf{.rxmode = {.offloads = RTE_ETH_RX_OFFLOAD_SCATTER}};
            CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_configure(far, 1, 1, &conf) == 0);
            CHECK(rte_eth_rx_queue_setup(far, 0, 256, 0, nullptr, receiving) == 0 && rte_eth_dev_start(far) == 0);
            for (unsigned round = 0; round < 70; ++round) {
                std::vector<rte_mbuf*> packets(32);
                for (unsigned i = 0; i < 32; ++i) packets[i] = sending.copy(numbered(i, 60 + 20 * round));
                expect_numbered(packets, 60 + 20 * round);
            }
            CHECK(rte_eth_dev_stop(far) == 0 && rte_mempool_full(receiving));
            const auto check_flag = [](rte_mempool*, void* pinned, void* packet, unsigned) {
                CHECK_EQ(RTE_MBUF_HAS_EXTBUF(static_cast<rte_mbuf*>(packet)) != 0, pinned != nullptr);
            };
            rte_mempool_obj_iter(receiving, check_flag, kind == PoolKind::pinned ? pool() : nullptr);
            CHECK_EQ(rte_eth_dev_configure(far, 0, 1, &conf), 0);
        }
    }
}

TEST(a_frame_wakes_a_thread_that_sleeps_on_its_queue) {
    const Ports ports{{.intr_conf = {.rxq = 1}}};
    for (unsigned restarts = 0; restarts < 2; ++restarts) {
        int label = 0;
        CHECK_EQ(rte_eth_dev_rx_intr_ctl_q(far, 0, RTE_EPOLL_PER_THREAD, RTE_INTR_EVENT_ADD, &label), 0);
        for (unsigned round = 0; round < 3; ++round) {
            rte_epoll_event event{};
            rte_mbuf* packet = udp_packet(1);
            CHECK(rte_eth_dev_rx_intr_enable(far, 0) == 0 && rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, 0) == 0);
            CHECK_EQ(rte_eth_tx_burst(near, 0, &packet, 1), 1);
            CHECK(rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, 60'000) == 1 && event.epdata.data == &label);
            CHECK(rte_eth_dev_rx_intr_disable(far, 0) == 0 && rte_eth_rx_burst(far, 0, &packet, 1) == 1);
            rte_pktmbuf_free(packet);
        }
        CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_dev_start(far) == 0);
    }
}

TEST(a_closed_port_is_probed_again) {
    pool();
    CHECK(rte_dev_probe("c0de:00:00.1") == 0 && rte_eth_dev_count_avail() == 2);
    CHECK(rte_eth_dev_close(far) == 0 && rte_dev_probe("c0de:00:00.1") == 0);
    const Ports ports;
    CHECK_EQ(bounce(1), 0);
}
