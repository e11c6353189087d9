// Send against a card that fetches nothing until it is stepped.
#include "manual_card.hpp"

using namespace manual;

namespace {

constexpr unsigned tcp_headers = 54;

std::vector<Arguments> every_way() {
    return {{},
            {{"tx_vec_en", "0"}},
            {{"txq_mpw_en", "0"}},
            {{"txqs_min_inline", "0"}},
            {{"txqs_min_inline", "0"}, {"txq_mpw_en", "0"}, {"txq_inline_max", "900"}}};
}

bool send(Card& card, Packet& packet) {
    Mbuf* raw = packet.get();
    if (card.port.tx(0).send({&raw, 1}) == 0) return false;
    std::ignore = packet.release();
    return true;
}

void send_all(Card& card, const std::vector<Frame>& frames) {
    for (const Frame& frame : frames) {
        Packet packet = card.pool.copy(frame);
        CHECK(send(card, packet));
    }
}

Packet chain_of(PacketPool& pool, std::span<const std::uint8_t> bytes, unsigned segments) {
    const std::size_t piece = bytes.size() / segments;
    Packet packet = pool.copy(bytes.first(bytes.size() - piece * (segments - 1)));
    while (packet->pkt_len < bytes.size()) CHECK(chain(*packet, pool.copy(bytes.subspan(packet->pkt_len, piece))));
    return packet;
}

// Returns the frame that the card must send for it. Of a TSO packet, that is the payload only.
Frame add_random_packet(Card& card, Burst<32>& burst, std::minstd_rand& random) {
    Frame frame = plain(100 + random() % (random() % 2 == 0 ? 200 : 1400), random());
    const bool segmented = random() % 8 == 0;
    if (segmented) {
        const std::uint8_t ip[] = {8, 0, 0x45, 0, 0, 0, 0, 0, 0, 0, 64, 6};
        std::copy(std::begin(ip), std::end(ip), &frame[12]);
        frame[46] = 0x50;
    }
    Packet packet = chain_of(card.pool, frame, random() % 4 == 0 ? 1 + random() % 24 : 1);
    if (random() % 8 == 0) packet = card.pool.clone(*packet);
    if (random() % 6 == 0) {
        packet->ol_flags |= tx_flag::vlan;
        packet->vlan_tci = 0x123;
        frame.insert(frame.begin() + 12, {0x81, 0, 0x01, 0x23});
    }
    if (segmented) {
        packet->ol_flags |= tx_flag::tcp_segmentation | tx_flag::ipv4 | tx_flag::ip_checksum;
        packet->l2_len = 14, packet->l3_len = 20, packet->l4_len = 20, packet->tso_segsz = 1460;
        frame.erase(frame.begin(), frame.end() - (packet->pkt_len - tcp_headers));
    }
    CHECK(burst.push(std::move(packet)));
    return frame;
}

}  // namespace

TEST(a_full_ring_of_mixed_packets_is_never_overwritten_and_each_is_freed_once) {
    for (const Arguments& arguments : every_way()) {
        Card card{arguments};
        card.start_with_small_rings();
        std::minstd_rand random{11};
        std::vector<Frame> expected;
        std::size_t checked = 0;
        unsigned times_full = 0;
        for (Burst<32> burst; expected.size() < 1500 || checked < expected.size();) {
            for (unsigned i = random() % 8; i != 0 && burst.size() < 8 && expected.size() < 1500; --i) {
                expected.push_back(add_random_packet(card, burst, random));
            }
            card.port.tx(0).send(burst);
            if (burst.empty() && expected.size() < 1500) continue;
            ++times_full;
            const std::vector<Frame> sent = collect();
            CHECK(!sent.empty());
            for (const Frame& frame : sent) {
                const Frame& wanted = expected.at(checked++);
                CHECK(frame.size() >= wanted.size() && frame.size() <= wanted.size() + tcp_headers + 4);
                CHECK(std::equal(wanted.rbegin(), wanted.rend(), frame.rbegin()));
            }
        }
        CHECK(times_full > 5);
        card.port.tx(0).cleanup({});
        millrace_sim_step();
        card.check_balance();
        CHECK_EQ(card.port.stats().tx.errors(), 0);
    }
}

TEST(a_queue_restarts_with_sends_in_flight) {
    Card card;
    card.start_with_small_rings();
    send_all(card, numbered(20));
    CHECK(collect() == numbered(20));
    card.port.tx(0).cleanup({});
    millrace_sim_step();
    send_all(card, numbered(5));
    card.port.stop_queue(Direction::tx, 0);
    CHECK_EQ(card.port.stats().tx.dropped(DropReason::queue_stopped), 5);
    CHECK_EQ(card.port.stats().tx.packets, 20);
    card.port.start_queue(Direction::tx, 0);
    for (unsigned round = 0; round < 10; ++round) {
        send_all(card, numbered(16, 200));
        CHECK(collect() == numbered(16, 200));
    }
    card.port.tx(0).cleanup({});
    millrace_sim_step();
    card.check_balance();
}

TEST(memory_unregistered_under_a_send_is_a_protection_error_that_flushes_do_not_hide) {
    std::vector<std::byte> memory(4096);
    ExternalBuffer users{[](void*, void*) {}};
    Card card;
    card.start_with_small_rings();
    for (unsigned before = 0; before < 3; ++before) {
        std::optional<DmaMemory> registration{std::in_place, memory};
        Packet packet = card.pool.allocate();
        CHECK(packet->attach(memory, users) && packet->append(1000) != nullptr);
        card.port.reset_stats();
        send_all(card, numbered(before));
        CHECK(send(card, packet));
        send_all(card, numbered(20));
        registration.reset();
        CHECK(collect() == numbered(before));
        card.await_repair();
        const QueueError error = card.port.last_error(Direction::tx, 0).value();
        CHECK_EQ(error.syndrome, "local protection error");
        CHECK_EQ(error.descriptor, before);
        CHECK_EQ(users.refcnt, 0);
        CHECK_EQ(card.port.stats().tx.dropped(DropReason::queue_error), 21);
        CHECK_EQ(card.port.stats().tx.packets, before);
    }
    send_all(card, numbered(8));
    CHECK(collect() == numbered(8));
    card.check_balance();
}

TEST(a_packet_that_runs_one_byte_past_its_registered_range_is_dropped) {
    for (const Arguments& way : every_way()) {
        std::vector<std::byte> memory(4096);
        ExternalBuffer users{[](void*, void*) {}};
        Card card{way};
        card.start_with_small_rings();
        const DmaMemory registration{std::span{memory}.first(1100)};
        for (const unsigned length : {1001, 1000, 1001}) {
            Packet packet = card.pool.allocate();
            CHECK(packet->attach(std::span{memory}.subspan(100), users) && packet->append(length) != nullptr);
            CHECK(send(card, packet));
            CHECK_EQ(collect().size(), length == 1000 ? 1 : 0);
        }
        CHECK_EQ(card.port.stats().tx.dropped(DropReason::unregistered_memory), 2);
        card.port.tx(0).cleanup({});
        millrace_sim_step();
        card.check_balance();
    }
}
