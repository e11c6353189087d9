// Every packet that is lost shows in the port's statistics, with its reason.
#include "manual_card.hpp"

using namespace manual;

namespace {

constexpr unsigned ring = 32;

void fill(Burst<64>& burst, Card& card, unsigned count) {
    for (const Frame& frame : numbered(count)) CHECK(burst.push(card.pool.copy(frame)));
}

std::uint64_t dropped(const Card& card, DropReason reason) { return card.port.stats().tx.dropped(reason); }

void finish(Card& card) {
    card.port.tx(0).cleanup({});
    collect();
    card.check_balance();
}

Packet tso_packet(Card& card, unsigned payload, unsigned mss, bool tagged) {
    Frame frame = plain(54 + payload);
    const std::uint8_t ip[] = {8, 0, 0x45, 0, 0, 0, 0, 0, 0, 0, 64, 6};
    std::copy(std::begin(ip), std::end(ip), &frame[12]);
    frame[46] = 0x50;
    Packet packet = card.pool.copy(frame);
    packet->ol_flags |= tx_flag::tcp_segmentation | tx_flag::ipv4 | (tagged ? tx_flag::vlan : 0);
    packet->l2_len = 14, packet->l3_len = 20, packet->l4_len = 20, packet->tso_segsz = mss;
    return packet;
}

}  // namespace

TEST(a_burst_counts_what_it_frees_after_a_refusal_and_nothing_else) {
    Card card;
    card.start_with_small_rings();
    std::minstd_rand random{5};
    std::uint64_t expected = 0;
    for (int round = 0; round < 300; ++round) {
        Burst<64> burst;
        std::vector<bool> refused;
        for (int step = 0; step < 8; ++step) {
            const unsigned some = random() % (refused.size() + 1);
            const unsigned choice = random() % 5;
            if (choice == 0) {
                fill(burst, card, random() % (65 - refused.size()));
                refused.resize(burst.size(), false);
            } else if (choice == 1) {
                card.port.tx(0).send(burst);
                refused.assign(burst.size(), true);
            } else if (choice == 2 && some < refused.size()) {
                burst.take(some);
                refused.erase(refused.begin() + some);
            } else if (choice == 3) {
                free_packets(burst.packets().first(some));
                burst.release(some);
                refused.erase(refused.begin(), refused.begin() + some);
            } else if (random() % 4 == 0) {
                collect();
            }
        }
        expected += std::ranges::count(refused, true);
        burst.clear();
        CHECK_EQ(dropped(card, DropReason::queue_full), expected);
    }
    CHECK(expected > 100);
    CHECK_EQ(card.port.stats().tx_queues[0].errors(), expected);
    collect();
    finish(card);
}

TEST(a_refusal_is_counted_under_its_reason_and_summed_up) {
    Card card;
    card.start_with_small_rings();
    const auto offer = [&](unsigned count) {
        Burst<64> burst;
        fill(burst, card, count);
        return card.port.tx(0).send(burst);
    };
    CHECK_EQ(offer(ring + 3), ring);
    Mbuf* const raw = card.pool.allocate().release();
    card.port.tx(0).drop({&raw, 1});
    collect();
    card.port.stop_queue(Direction::tx, 0);
    CHECK_EQ(offer(5), 0);
    CHECK_EQ(
        card.port.summary(),
        millrace::format("port 0 ({}): received 0, sent 32, lost 5 tx_dropped_queue_stopped, 4 tx_dropped_queue_full",
                         card.port.info().name));
    card.port.reset_stats();
    CHECK(card.port.summary().ends_with("lost none"));
    card.check_balance();
}

TEST(a_burst_may_outlive_the_queue_that_refused_it) {
    Card card;
    card.port.configure({.pool = card.pool});
    {
        Burst<64> burst;
        fill(burst, card, 3);
        CHECK_EQ(card.port.tx(0).send(burst), 0);
        card.port.configure({.pool = card.pool, .queues = 2});
        card.port.configure({.pool = card.pool});
    }
    CHECK_EQ(dropped(card, DropReason::queue_stopped), 3);
    card.port.configure({.pool = card.pool});
    CHECK_EQ(dropped(card, DropReason::queue_stopped), 3);
    card.check_balance();
}

TEST(tso_counts_what_is_on_the_wire) {
    Card card;
    card.start_with_small_rings();
    for (const auto& [payload, mss, tagged] :
         {std::tuple{5000, 1448, false}, {2896, 1448, false}, {2897, 1448, true}, {1, 1448, false}, {999, 100, true}}) {
        card.port.reset_stats();
        Burst<1> burst;
        CHECK(burst.push(tso_packet(card, payload, mss, tagged)));
        card.port.tx(0).send(burst);
        const std::vector<Frame> wire = collect();
        CHECK_EQ(card.port.stats().tx.packets, wire.size());
        // As for any frame, the padding that the card adds to a short one is not counted.
        std::size_t bytes = 0;
        for (const Frame& frame : wire) {
            const std::size_t ip = tagged ? 18 : 14, unpadded = ip + (frame[ip + 2] << 8 | frame[ip + 3]);
            CHECK_EQ(frame.size(), std::max<std::size_t>(unpadded, 60));
            bytes += unpadded;
        }
        CHECK_EQ(card.port.stats().tx.bytes, bytes);
    }
    card.port.tx(0).cleanup({});
    collect();
    card.port.reset_stats();
    Burst<1> burst;
    CHECK(burst.push(tso_packet(card, 5000, 1448, false)));
    card.port.tx(0).send(burst);
    CHECK_EQ(card.port.stats().tx.bytes, 5216);
    card.check_balance();
    const QueueStats unsent = card.port.stats().tx;
    CHECK(unsent.packets == 0 && unsent.bytes == 0 && unsent.dropped(DropReason::queue_stopped) == 4);
}

TEST(an_error_behind_the_last_burst_is_named_once_at_the_stop) {
    for (const Direction direction : {Direction::tx, Direction::rx}) {
        Card card;
        card.start_with_small_rings();
        log::set_level(log::Level::warning);
        CHECK_EQ(millrace_sim_fault(direction == Direction::tx ? "tx-error@1" : "rx-error@1"), 0);
        const std::string said = unit::captured_stderr([&] {
            Burst<64> burst;
            fill(burst, card, 4);
            direction == Direction::tx ? void(card.port.tx(0).send(burst)) : deliver(numbered(4));
            collect();
            card.port.stop();
            card.port.start();
            card.port.stop();
        });
        CHECK(said.find(direction == Direction::tx ? "send queue 0: local" : "receive queue 0: local") != said.npos);
        CHECK_EQ(std::ranges::count(said, '\n'), 1);
    }
}

TEST(a_cleanup_that_meets_an_error_returns_with_the_loss_counted) {
    Card card;
    card.start_with_small_rings();
    for (unsigned round = 1; round <= 20; ++round) {
        CHECK_EQ(millrace_sim_fault("tx-error@1"), 0);
        Burst<64> burst;
        fill(burst, card, ring);
        CHECK_EQ(card.port.tx(0).send(burst), ring);
        collect();
        card.port.tx(0).cleanup(std::chrono::seconds{60});
        CHECK_EQ(dropped(card, DropReason::queue_error), round * ring);
    }
}
