// The receive paths against completions written here byte by byte, in every form that the card could choose.
#include <deque>
#include <random>

#include <millrace/detail/cpu.hpp>

#include "datapath/rx_plain.hpp"
#include "support/small_eal.hpp"
#include "support/unit.hpp"

using namespace millrace;
using namespace millrace::mlx5;

namespace {

constexpr std::uint64_t all_flags = rx_flag::ip_checksum_good | rx_flag::ip_checksum_bad | rx_flag::l4_checksum_good |
                                    rx_flag::l4_checksum_bad | rx_flag::vlan | rx_flag::vlan_stripped |
                                    rx_flag::rss_hash;

// What the packets of one session have in common.
struct Title {
    std::uint8_t tunnel = 0, hash_type = 0, checks = 0, headers = 0;
    std::uint16_t vlan = 0;
    std::uint32_t tag = 0;
    std::uint8_t syndrome = 0;
};

struct Arrival {
    Title title;
    std::uint32_t length;
    std::uint32_t hash;
    std::uint64_t address;

    std::uint64_t seconds() const { return hash; }
    std::uint64_t nanoseconds() const { return length * 400'000; }
};

void put(std::uint8_t* at, std::uint64_t value, unsigned bytes) {
    for (unsigned i = 0; i < bytes; ++i) at[i] = value >> 8 * (bytes - 1 - i);
}

class RxRig {
public:
    static constexpr unsigned size = 64;

    RxRig(bool vector, bool enhanced, std::uint64_t flags, std::uint32_t first_index)
        : enhanced_{enhanced}, index_{first_index} {
        for (unsigned i = 0; i < size; ++i) put(slot(i) + 62, 0xfff1, 2);
        const CompletionRing cq{cqes_, &cq_record_, size - 1, first_index};
        ring.emplace(
            RxRingSetup{
                {cq, enhanced}, {{.data_off = 128, .port = 3}, flags, true}, wqes_, &rq_record_, size, &pool, 7},
            vector);
        queue.state = static_cast<RxRing*>(&*ring);
        ring->post_buffers(queue);
    }

    unsigned room() const { return static_cast<std::uint16_t>(rq_record_ - wqes_used_); }
    unsigned receive(std::span<Mbuf*> packets) { return ring->burst()(queue, packets.data(), packets.size()); }
    bool gave_back_all() const { return cq_record_ == (index_ & 0xffffff); }

    // Slots that a session skips keep their old bytes.
    void complete(const Title& title, unsigned count, std::mt19937& random) {
        const std::size_t first = expected.size();
        for (unsigned i = 0; i < count; ++i) {
            const prm::DataSegment& wqe = wqes_[wqes_used_++ % size];
            CHECK(wqe.key == 7 && wqe.byte_count == 2048);
            expected.push_back({title, static_cast<std::uint32_t>(random() % 2048 + 1),
                                static_cast<std::uint32_t>(random()), wqe.address});
        }
        write_full(expected[first], enhanced_ || count == 1 ? 0 : count);
        for (unsigned i = enhanced_ ? 1 : 0; i < count && count > 1; ++i) {
            const unsigned place = enhanced_ ? (i - 1) % 7 : i % 8;
            const std::uint32_t array = index_ + (!enhanced_ && i < 8 ? 1 : i - place);
            put(slot(array) + 8 * place, std::uint64_t{expected[first + i].hash} << 32 | expected[first + i].length, 8);
            if (enhanced_) put(slot(array) + 62, (array / size & 0xff) << 8 | place << 4 | 0xc, 2);
        }
        index_ += count;
    }

    PacketPool pool{unit::eal(), {.packets = 3 * size, .cache_size = 16}};
    QueueSlot queue;
    std::optional<PlainRing> ring;
    std::deque<Arrival> expected;

private:
    std::uint8_t* slot(std::uint32_t index) { return reinterpret_cast<std::uint8_t*>(&cqes_[index % size]); }

    void write_full(const Arrival& frame, unsigned session) {
        const Title& title = frame.title;
        std::uint8_t* const cqe = slot(index_);
        std::memset(cqe, 0xa5, 64);
        cqe[0] = title.tunnel;
        put(cqe + 12, frame.hash, 4);
        cqe[16] = title.hash_type;
        put(cqe + 28, title.checks << 24 | title.headers << 16 | title.vlan, 4);
        put(cqe + 44, session != 0 ? session : frame.length, 4);
        put(cqe + 48, frame.seconds() << 32 | frame.nanoseconds(), 8);
        if (title.syndrome != 0) cqe[55] = title.syndrome;
        put(cqe + 56, 0x5a000000 | title.tag, 4);
        cqe[62] = index_ / size;
        cqe[63] = (title.syndrome != 0 ? 0xe0 : 0x20) | (session != 0 ? 0xc : 0) | (index_ / size & 1);
    }

    prm::Cqe cqes_[size]{};
    alignas(64) prm::DataSegment wqes_[size]{};
    be32 cq_record_ = 0;
    be32 rq_record_ = 0;
    bool enhanced_;
    std::uint32_t index_;
    std::uint32_t wqes_used_ = 0;
};

Title random_title(std::mt19937& random, bool tags) {
    const auto byte = [&] { return static_cast<std::uint8_t>(random()); };
    Title title{byte(), static_cast<std::uint8_t>(byte() & 0x44), byte(), byte(), static_cast<std::uint16_t>(random())};
    if (tags && random() % 3 == 0) title.tag = random() % 2 == 0 ? 0xffffff : random() % 0xffffff;
    if (random() % 20 == 0) title.syndrome = 1;
    return title;
}

void check_packet(const Mbuf& packet, const Arrival& frame, std::uint64_t flag_mask) {
    const Title& title = frame.title;
    std::uint64_t flags =
        (flags_for(title.checks, title.headers) | (title.hash_type != 0 ? rx_flag::rss_hash : 0) | rx_flag::timestamp) &
        flag_mask;
    if (title.tag != 0) flags |= title.tag == 0xffffff ? rx_flag::flagged : rx_flag::flagged | rx_flag::mark;
    CHECK_EQ(reinterpret_cast<std::uintptr_t>(packet.data()), frame.address);
    CHECK_EQ(packet.ol_flags, flags);
    CHECK_EQ(packet.packet_type, packet_type_for(title.tunnel, title.headers));
    CHECK(packet.pkt_len == frame.length && packet.data_len == frame.length && packet.hash.rss == frame.hash);
    CHECK(packet.vlan_tci == title.vlan && packet.port == 3 && packet.nb_segs == 1 && packet.refcnt == 1);
    if ((flags & rx_flag::mark) != 0) CHECK_EQ(packet.hash.fdir.hi, title.tag - 1);
    if ((flags & rx_flag::timestamp) != 0)
        CHECK_EQ(packet.timestamp, frame.seconds() * 1'000'000'000 + frame.nanoseconds());
}

// The application holds on to packets for long enough to run the pool dry now and then.
void run_traffic(bool vector, bool enhanced, std::uint64_t flags, std::uint32_t first_index) {
    std::mt19937 random{first_index};
    RxRig rig{vector, enhanced, flags, first_index};
    std::vector<Mbuf*> held;
    std::uint64_t bytes = 0;
    std::uint64_t too_long = 0;
    constexpr unsigned rounds = 1500;
    for (unsigned round = 0; round < rounds || !rig.expected.empty(); ++round) {
        while (round < rounds && rig.room() != 0 && random() % 6 != 0) {
            const bool alone = random() % 2 == 0 || (flags & rx_flag::timestamp) != 0;  // which rules out compression
            rig.complete(random_title(random, round > rounds / 2), alone ? 1 : random() % rig.room() + 1, random);
        }
        too_long += std::erase_if(rig.expected, [](const Arrival& frame) { return frame.title.syndrome != 0; });
        std::vector<Mbuf*> packets(random() % 70 + 1);
        const std::size_t due = std::min(packets.size(), rig.expected.size());
        CHECK_EQ(rig.receive(packets), due);
        for (Mbuf* packet : std::span{packets}.first(due)) {
            check_packet(*packet, rig.expected.front(), flags);
            rig.expected.pop_front();
            bytes += packet->pkt_len;
            held.push_back(packet);
        }
        if (random() % 5 == 0) free_packets(std::exchange(held, {}));
    }
    Mbuf* none = nullptr;
    CHECK(rig.receive({&none, 1}) == 0 && rig.gave_back_all() && rig.ring->completions.waiting() == 0);
    CHECK(rig.queue.bytes.get() == bytes && rig.queue.drops[0].get() == too_long && rig.queue.no_buffers.get() != 0);
    CHECK_EQ(rig.queue.slow_path.get(), vector ? 0 : rig.queue.packets.get());
    free_packets(held);
    rig.ring->clear(rig.queue, DropReason::queue_stopped);
    CHECK_EQ(rig.pool.available(), rig.pool.size());
}

void run_all_traffic(bool vector) {
    // These start at a lap that is 0 modulo 256, as a new ring does, and soon pass 2^16, 2^24 and 2^32.
    for (const std::uint32_t first_index : {0xc000U, 0xffc000U, 0xffffc000U}) {
        for (const bool enhanced : {false, true}) {
            for (const std::uint64_t flags : {std::uint64_t{0}, all_flags, all_flags | rx_flag::timestamp})
                run_traffic(vector, enhanced, flags, first_index);
        }
    }
}

}  // namespace

TEST(the_scalar_path_delivers_what_the_completions_say) { run_all_traffic(false); }

TEST(the_vector_path_delivers_the_same) {
#if defined(__x86_64__)
    if (!detail::cpu_has_avx2()) unit::skip("needs AVX2");
    const std::string_view mode = "Vector AVX2";
#else
    const std::string_view mode = "Vector NEON";
#endif
    const RxRig rig{true, false, all_flags, 0};
    CHECK(rig.ring->mode() == mode && rig.ring->burst() == receive_vector);
    run_all_traffic(true);
}

TEST(a_slot_skipped_for_256_laps_does_not_pass_for_a_completion) {
    std::mt19937 random{1};
    for (const bool vector : {false, true}) {
        RxRig rig{vector, true, 0, 0};
        Mbuf* packets[8];
        const auto pass = [&](unsigned count) {
            rig.complete({}, count, random);
            CHECK_EQ(rig.receive(packets), count);
            free_packets({packets, count});
        };
        for (unsigned i = 0; i < RxRig::size; ++i) pass(1);
        for (unsigned i = 0; i < 255 * RxRig::size / 8; ++i) pass(8);
        for (unsigned i = 0; i < RxRig::size; ++i) pass(1);
    }
}

TEST(a_fatal_error_ends_the_burst_and_each_buffer_is_freed_once) {
    std::mt19937 random{1};
    for (const bool vector : {false, true}) {
        for (const unsigned spoilt : {1, 9}) {
            RxRig rig{vector, false, 0, 0};
            rig.complete({}, 5, random);
            rig.complete({.syndrome = 4}, spoilt, random);
            rig.complete({.syndrome = 5}, 1, random);
            Mbuf* packets[32];
            CHECK_EQ(rig.receive(packets), 5);
            CHECK(rig.ring->health.failed() && rig.ring->health.last_error().syndrome == prm::Syndrome::protection);
            free_packets({packets, 5});
            CHECK_EQ(rig.receive(packets), 0);
            rig.ring->clear(rig.queue, DropReason::queue_error);
            CHECK_EQ(rig.queue.drops[static_cast<unsigned>(DropReason::queue_error)].get(), spoilt);
            CHECK(rig.gave_back_all() && rig.room() == static_cast<std::uint16_t>(-6 - spoilt));
            CHECK_EQ(rig.pool.available(), rig.pool.size());
        }
    }
}

TEST(header_types_and_checks_are_judged_together) {
    constexpr std::uint32_t ipv4 = ptype::l2_ether | ptype::l3_ipv4_ext_unknown;
    for (const unsigned tcp : {0x18, 0x38, 0x48}) CHECK_EQ(packet_type_for(0, tcp), ipv4 | ptype::l4_tcp);
    CHECK_EQ(packet_type_for(0, 0xa8), ipv4 | ptype::l4_frag);
    CHECK_EQ(packet_type_for(0, 0x24), ptype::l2_ether | ptype::l3_ipv6_ext_unknown | ptype::l4_udp);
    CHECK_EQ(packet_type_for(1, 0x24), ipv4 | ptype::inner_l3_ipv6_ext_unknown | ptype::inner_l4_udp);
    CHECK_EQ(flags_for(0, 0x00), 0);
    CHECK_EQ(flags_for(3, 0x28), rx_flag::ip_checksum_good | rx_flag::l4_checksum_bad);
    CHECK_EQ(flags_for(3, 0xa8), rx_flag::ip_checksum_good);
    CHECK_EQ(flags_for(1, 0x28), rx_flag::ip_checksum_bad);
}
