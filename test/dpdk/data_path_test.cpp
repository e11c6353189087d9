// Interrupts, external buffers, split, rates and times through the C interface, on the ports of ports.hpp.
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ports.hpp"

namespace {

void send_near(rte_mbuf* packet) { CHECK_EQ(rte_eth_tx_burst(near, 0, &packet, 1), 1); }

rte_mbuf* receive_far() {
    rte_mbuf* packet = nullptr;
    await([&] { return rte_eth_rx_burst(far, 0, &packet, 1) != 0; });
    return packet;
}

// Too long to be copied into a descriptor.
void check_sent_from(std::uint8_t* buffer) {
    unsigned frees = 0;
    std::uint16_t room = 2000;
    rte_mbuf_ext_shared_info* const shared = rte_pktmbuf_ext_shinfo_init_helper(
        buffer, &room, [](void*, void* count) { ++*static_cast<unsigned*>(count); }, &frees);
    CHECK(room == 1976 && rte_mbuf_ext_refcnt_update(shared, 1) == 2);
    for (unsigned i = 0; i < 1400; ++i) buffer[i] = i * 2;
    rte_mbuf* packets[2];
    CHECK_EQ(rte_pktmbuf_alloc_bulk(pool(), packets, 2), 0);
    for (rte_mbuf* packet : packets) {
        rte_pktmbuf_attach_extbuf(packet, buffer, rte_mem_virt2iova(buffer), room, shared);
        CHECK(RTE_MBUF_HAS_EXTBUF(packet) && rte_pktmbuf_append(packet, 1400) != nullptr);
    }
    rte_pktmbuf_detach_extbuf(packets[1]);
    CHECK(frees == 0 && RTE_MBUF_DIRECT(packets[1]) && rte_pktmbuf_tailroom(packets[1]) == 2048);
    rte_pktmbuf_free(packets[1]);
    send_near(packets[0]);
    rte_mbuf* const arrived = receive_far();
    CHECK(arrived->pkt_len == 1400 && std::memcmp(rte_pktmbuf_mtod(arrived, void*), buffer, 1400) == 0);
    rte_pktmbuf_free(arrived);
    await([&] { return rte_eth_tx_done_cleanup(near, 0, 0), frees == 1; });
}

}  // namespace

TEST(a_frame_wakes_a_thread_that_sleeps_on_its_queue) {
    rte_eth_conf conf{};
    conf.intr_conf.rxq = 1;
    const Ports ports{conf};
    int cookie = 0;
    CHECK_EQ(rte_eth_dev_rx_intr_ctl_q(far, 0, RTE_EPOLL_PER_THREAD, RTE_INTR_EVENT_ADD, &cookie), 0);
    CHECK(rte_eth_dev_rx_intr_ctl_q_get_fd(far, 0) >= 0);
    for (int round = 0; round < 5; ++round) {
        rte_epoll_event event{};
        CHECK_EQ(rte_eth_dev_rx_intr_enable(far, 0), 0);
        CHECK_EQ(rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, 5), 0);
        send_near(udp_packet(9));
        CHECK(rte_epoll_wait(RTE_EPOLL_PER_THREAD, &event, 1, 60'000) == 1 && event.epdata.data == &cookie);
        CHECK_EQ(rte_eth_dev_rx_intr_disable(far, 0), 0);
        rte_pktmbuf_free(receive_far());
    }
    CHECK_EQ(rte_eth_dev_rx_intr_ctl_q(far, 0, RTE_EPOLL_PER_THREAD, RTE_INTR_EVENT_DEL, nullptr), 0);
}

TEST(interrupts_must_be_configured) {
    const Ports ports;
    CHECK_EQ(rte_eth_dev_rx_intr_enable(far, 0), -EINVAL);
}

TEST(external_buffers_are_sent_from_the_heap_and_from_registered_memory) {
    const Ports ports;
    for (int round = 0; round < 3; ++round) {
        void* const block = rte_malloc(nullptr, 2000, 0);
        check_sent_from(static_cast<std::uint8_t*>(block));
        rte_free(block);
    }
    constexpr std::size_t size = 1 << 16;
    void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    rte_eth_dev_info info{};
    CHECK_EQ(rte_eth_dev_info_get(near, &info), 0);
    CHECK_EQ(rte_extmem_register(pages, size, nullptr, 0, getpagesize()), 0);
    CHECK(rte_extmem_register(pages, size, nullptr, 0, getpagesize()) == -1 && rte_errno == EEXIST);
    CHECK_EQ(rte_dev_dma_map(info.device, pages, 0, size), 0);
    check_sent_from(static_cast<std::uint8_t*>(pages) + 4096);
    CHECK(rte_dev_dma_unmap(info.device, pages, 0, size) == 0 && rte_extmem_unregister(pages, size) == 0);
    CHECK(rte_extmem_unregister(pages, size) == -1 && rte_errno == ENOENT);
    munmap(pages, size);
}

TEST(a_queue_splits_frames_into_a_pool_of_the_programs_own_memory) {
    rte_eth_conf conf{};
    conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT | RTE_ETH_RX_OFFLOAD_SCATTER;
    const Ports ports{conf};
    void* const memory = rte_malloc(nullptr, 256 * 2048, 4096);
    const rte_pktmbuf_extmem piece{memory, rte_malloc_virt2iova(memory), 256 * 2048, 2048};
    rte_mempool* const payloads = rte_pktmbuf_pool_create_extbuf("payloads", 256, 0, 0, 2048, SOCKET_ID_ANY, &piece, 1);
    CHECK(payloads != nullptr && rte_pktmbuf_priv_size(payloads) == 0);
    rte_eth_rxseg parts[] = {{{.mp = pool(), .length = 42}}, {{.mp = payloads}}};
    rte_eth_rxconf split{};
    split.rx_nseg = 2;
    split.rx_seg = parts;
    CHECK(rte_eth_dev_stop(far) == 0 && rte_eth_rx_queue_setup(far, 0, 64, 0, &split, nullptr) == 0);
    CHECK_EQ(rte_eth_dev_start(far), 0);
    rte_mbuf* const sent = udp_packet(9);
    *rte_pktmbuf_mtod_offset(sent, char*, 42) = 'x';
    send_near(sent);
    rte_mbuf* const packet = receive_far();
    CHECK(packet->nb_segs == 2 && packet->data_len == 42 && packet->next->pool == payloads);
    const char* const payload = rte_pktmbuf_mtod(packet->next, char*);
    CHECK(*payload == 'x' && payload >= memory && payload < RTE_PTR_ADD(memory, piece.buf_len));
    rte_pktmbuf_free(packet);
}

TEST(a_packet_waits_for_its_time_and_tells_when_it_left) {
    rte_eth_conf conf{};
    conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP;
    const Ports ports{conf};
    CHECK_EQ(rte_eth_timesync_enable(near), -EBUSY);
    CHECK(rte_eth_dev_stop(near) == 0 && rte_eth_timesync_enable(near) == 0 && rte_eth_dev_start(near) == 0);
    CHECK(rte_eth_set_queue_rate_limit(near, 0, 100) == 0 &&
          rte_eth_set_queue_rate_limit(near, 0, UINT16_MAX * 99) < 0);
    int offset = 0;
    std::uint64_t flag = 0, now = 0;
    timespec before{}, left{};
    CHECK(rte_eth_timesync_read_time(near, &before) == 0 && rte_eth_read_clock(near, &now) == 0);
    CHECK_EQ(rte_mbuf_dyn_tx_timestamp_register(&offset, &flag), 0);
    rte_mbuf* const packet = udp_packet(9);
    packet->ol_flags |= flag | RTE_MBUF_F_TX_IEEE1588_TMST;
    *RTE_MBUF_DYNFIELD(packet, offset, std::uint64_t*) = now + 100'000'000;  // no tick is less than a nanosecond
    send_near(packet);
    await([&] { return rte_eth_timesync_read_tx_timestamp(near, &left) == 0; });
    CHECK((left.tv_sec - before.tv_sec) * 1'000'000'000 + left.tv_nsec - before.tv_nsec >= 100'000'000);
    rte_pktmbuf_free(receive_far());
    CHECK(rte_eth_dev_stop(near) == 0 && rte_eth_timesync_disable(near) == 0);
}
