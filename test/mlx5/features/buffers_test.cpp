// Where received bytes land: split over pools, in a device's memory, or in a ring that queues share.
#include "device_pages.hpp"

using namespace manual;

namespace {

Packet receive_one(const Card& card, const Frame& frame) {
    deliver({frame});
    Burst<4> burst;
    CHECK_EQ(card.port.rx(0).receive(burst), 1);
    return burst.take();
}

void send_one(const Card& card, Packet packet) {
    Burst<1> burst;
    CHECK(burst.push(std::move(packet)) && card.port.tx(0).send(burst) == 1);
}

void settle(Card& card) {
    card.port.tx(0).cleanup({});
    collect();
    card.check_balance();
}

Frame udp_flow(unsigned number) {
    Frame frame = plain(100, number);
    const std::uint8_t ip[] = {8, 0, 0x45, 0, 0, 86, 0, 0, 0, 0, 64, 17};
    std::ranges::copy(ip, &frame[12]);
    return frame;
}

}  // namespace

TEST(split_puts_each_part_in_its_pool) {
    Card card;
    PacketPool small{card.eal(), {.packets = 512, .buffer_bytes = 256, .cache_size = 0}};
    card.start({.rx_descriptors = 256, .mtu = 5000, .split = {{small, 42, 6}, {small, 100}, {card.pool, 0, 64}}});
    for (unsigned round = 0; round < 1500; ++round) {
        const Frame frame = plain(round < 200 ? 60 + round : 60 + round * 131 % 4950, round);
        const Packet packet = receive_one(card, frame);
        CHECK(bytes_of(*packet) == frame);
        const Mbuf* const second = packet->next;
        CHECK(packet->pool == &small && packet->data_off == 134 && packet->data_len == 42);
        CHECK(second->pool == &small && second->data_off == 0);
        CHECK_EQ(packet->nb_segs, frame.size() <= 142 ? 2 : frame.size() <= 142 + 2112 ? 3 : 4 + (frame.size() > 4430));
        if (frame.size() > 142) CHECK(second->next->pool == &card.pool && second->next->data_off == 64);
    }
    card.check_balance();
    CHECK_EQ(small.available(), small.size());
}

TEST(split_loses_nothing_uncounted_when_one_pool_runs_dry) {
    Card card;
    PacketPool small{card.eal(), {.packets = 512, .buffer_bytes = 256, .cache_size = 0}};
    card.start({.rx_descriptors = 64, .split = {{small, 64}, {card.pool}}});
    std::vector<Packet> held = card.take_all_buffers();
    deliver(numbered(100, 500));
    std::size_t received = card.receive().size();
    held.clear();
    received += card.receive().size();
    CHECK(card.port.stats().rx.no_buffers > 0);
    CHECK(bytes_of(*receive_one(card, plain(700))) == plain(700));
    std::this_thread::sleep_for(std::chrono::milliseconds{20});  // for the kernel's count, which Verbs relies on
    card.check_balance();
    const PortStats stats = card.port.stats();
    CHECK_EQ(received + stats.rx_missed + stats.rx.errors(), 100);
    CHECK_EQ(small.available(), small.size());
}

TEST(split_that_cannot_be_is_refused) {
    Card card;
    CHECK_ERROR(card.start({.split = {{card.pool, 2100}, {card.pool}}}), "2100 bytes", "do not fit");
    CHECK_ERROR(card.start({.split = std::vector<SplitPart>(33, {card.pool, 64})}), "33 parts");
    CHECK_ERROR(card.start({.split = {{card.pool, 64}, {}}}), "no pool");
}

TEST(device_memory_takes_payloads_and_sends_them_untouched) {
    for (const bool as_dma_buf : {false, true}) {
        for (const char* inlining : {"0", "8"}) {
            const DevicePages pages{256 * 2048};
            Card card{{{"txqs_min_inline", inlining}}};
            PacketPool payloads{
                card.eal(),
                {.packets = 256, .buffer_bytes = 2048, .cache_size = 0, .buffers = pages.memory(as_dma_buf)}};
            card.start({.rx_descriptors = 64, .tx_descriptors = 64, .split = {{card.pool, 42}, {payloads}}});
            for (unsigned length = 60; length < 1500; length += length < 300 ? 1 : 37) {
                const Frame frame = plain(length, length);
                Packet packet = receive_one(card, frame);
                CHECK(std::equal(&frame[42], &frame[length], pages.inside(packet->next->data())));
                send_one(card, std::move(packet));
                CHECK(collect() == std::vector<Frame>{frame});
            }
            settle(card);
            CHECK_EQ(payloads.available(), payloads.size());
        }
    }
}

// A ConnectX-4 Lx must be shown each packet's Ethernet header.
TEST(device_memory_holds_whole_frames_or_says_why_not) {
    const DevicePages pages{256 * 2048};
    Card card{{{"txqs_min_inline", "0"}}};
    CHECK(!DeviceMemory::at(pages.memory(false).range).cpu_may_touch);
    PacketPool pool{card.eal(),
                    {.packets = 256, .buffer_bytes = 2048, .cache_size = 0, .buffers = pages.memory(false)}};
    card.start({.pool = pool, .rx_descriptors = 64, .tx_descriptors = 64});
    const bool needs_header = card.port.info().model.find("4 Lx") != std::string::npos;
    const std::vector<Frame> frames = numbered(24);
    for (unsigned round = 1; round <= 20; ++round) {
        deliver(frames);
        Burst<32> burst;
        CHECK(card.port.rx(0).receive(burst) == 24 && card.port.tx(0).send(burst) == 24);
        CHECK(collect() == (needs_header ? std::vector<Frame>{} : frames));
        CHECK_EQ(card.port.stats().tx.dropped(DropReason::device_memory), needs_header ? 24 * round : 0);
    }
    settle(card);
    CHECK_EQ(pool.available(), pool.size());
}

TEST(shared_queues_draw_on_one_ring) {
    Card card;
    PortConfig config{.pool = card.pool, .queues = 4, .rx_descriptors = 128};
    config.each_rx_queue.assign(4, {.shared = 7});
    if (!card.port.info().shares_queues) return CHECK_ERROR(card.start(config), "cannot share", "DevX");
    card.start(config);
    CHECK_EQ(card.pool.size() - card.pool.available(), 128);
    for (unsigned round = 0; round < 40; ++round) {
        std::vector<Frame> frames;
        while (frames.size() < 50) frames.push_back(udp_flow(round * 50 + frames.size()));
        deliver(frames);
        Burst<64> burst;
        CHECK_EQ(card.port.rx(round % 4).receive(burst), 50);
        for (unsigned i = 0; i < 50; ++i) CHECK(bytes_of(burst[i]) == frames[i] && burst[i].port == 0);
    }
    const PortStats stats = card.port.stats();
    CHECK_EQ(stats.rx.packets, 2000);
    for (const QueueStats& queue : stats.rx_queues) CHECK(queue.packets > 400);
    card.check_balance();

    config.each_rx_queue[2].descriptors = 64;
    CHECK_ERROR(card.start(config), "queue 2", "unlike");
}
