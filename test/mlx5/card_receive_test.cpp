// Receive against a card that does nothing between steps, so that each test is one exact order of events.
#include <poll.h>

#include <millrace/detail/cpu.hpp>

#include "manual_card.hpp"

using namespace manual;

namespace {

struct Path {
    Arguments arguments;
    std::size_t buffer_bytes = 2176;  // with fewer, an ordinary frame is scattered

    bool striding() const { return arguments.size() > 1; }
};

const Path& scalar() {
    static const Path path{{{"rx_vec_en", "0"}}};
    return path;
}

std::vector<Path> every_path() {
    return {scalar(),
            {},
            {{}, 512},
            {{{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}}},
            {{{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}, {"mprq_log_stride_size", "6"}, {"mprq_max_memcpy_len", "0"}}}};
}

/// False if the card lacks that kind of compression.
bool start(Card& card, unsigned descriptors, RxOffload offloads = RxOffload::none) {
    try {
        card.start({.pool = card.pool,
                    .promiscuous = true,
                    .rx_descriptors = descriptors,
                    .rx_offloads = offloads | RxOffload::scatter,
                    .waitable = true});
        return true;
    } catch (const Error& error) {
        if (error.code().value() != ENOTSUP) throw;
        return false;
    }
}

std::optional<std::uint64_t> xstat(const Card& card, std::string_view name) {
    const std::vector<NamedCounter> counters = card.port.xstats();
    const auto found = std::ranges::find(counters, name, &NamedCounter::name);
    return found != counters.end() ? std::optional{found->value} : std::nullopt;
}

Arguments compressed(const Path& path, unsigned compression) {
    Arguments arguments = path.arguments;
    arguments.emplace_back("rxq_cqe_comp_en", std::to_string(compression));
    return arguments;
}

/// On every path, with each layout of compression that the card has.
void on_every_ring(unsigned descriptors, const std::function<void(Card&, const Path&)>& test) {
    for (const Path& path : every_path()) {
        for (const unsigned compression : {1, 0x81}) {
            Card card{compressed(path, compression), path.buffer_bytes};
            if (!start(card, descriptors)) {
                CHECK(compression != 1);
                continue;
            }
            test(card, path);
            card.check_balance();
        }
    }
}

// `kind` chooses tag, IP version, transport, fragment and checksum; `seed`, the addresses and ports.
Frame make_frame(unsigned kind, std::size_t length, unsigned seed) {
    Frame frame = plain(length, seed);
    if (kind % 16 == 15) return frame;
    const auto put = [&](std::size_t place, unsigned word) { frame[place] = word >> 8, frame[place + 1] = word; };
    const unsigned ip = (kind & 1) != 0 ? 18 : 14;
    const bool ipv6 = (kind & 2) != 0;
    const unsigned protocol = std::array{6, 17, 17, 1}[kind >> 2 & 3];
    const unsigned l4 = ip + (ipv6 ? 40 : 20);
    if (ip == 18) put(12, 0x8100), put(14, kind >> 4 & 0xfff);
    put(ip - 2, ipv6 ? 0x86dd : 0x0800);
    put(ip, ipv6 ? 0x6000 : 0x4500);
    put(ip + (ipv6 ? 4 : 2), length - (ipv6 ? l4 : ip));
    put(ip + 6, ipv6 ? protocol << 8 | 64 : kind % 11 == 0 ? 0x2000 : 0);
    if (protocol == 6) put(l4 + 12, 0x5010);
    if (protocol == 17) put(l4 + 4, length - l4), put(l4 + 6, kind & 8);  // none, or a wrong one
    if (ipv6) return frame;
    put(ip + 8, 64 << 8 | protocol);
    put(ip + 10, 0);
    unsigned sum = kind % 7 == 0 ? 1 : 0;
    for (unsigned place = ip; place < l4; place += 2) sum += frame[place] << 8 | frame[place + 1];
    put(ip + 10, 0xffff - sum % 0xffff);
    return frame;
}

// Runs of like frames, which the card may compress, between odd ones.
std::vector<std::vector<Frame>> make_traffic() {
    std::minstd_rand random{7};
    std::vector<std::vector<Frame>> rounds(60);
    for (auto& round : rounds) {
        const std::size_t size = 1 + random() % 32;
        for (unsigned kind = random(); round.size() < size; kind = random() % 8 == 0 ? random() : kind) {
            round.push_back(make_frame(kind, 80 + random() % (random() % 2 == 0 ? 60 : 1430), random()));
        }
    }
    return rounds;
}

struct Seen {
    Frame frame;
    std::uint64_t flags;
    std::uint32_t type;
    std::uint32_t hash;
    std::uint16_t tci;
    std::uint32_t mark;
};

std::vector<Seen> observe(Card& card, const std::vector<std::vector<Frame>>& traffic) {
    std::vector<Seen> seen;
    std::minstd_rand random{3};
    card.port.create_flow({{flow::Ipv6{}, flow::Udp{}}, {flow::Rss{}, flow::Mark{0xabcdef}}});
    card.port.create_flow({{flow::Ipv4{}, flow::Udp{.source_port = {0, 1}}}, {flow::Rss{}, flow::Mark{0}}});
    card.port.create_flow({{flow::Ipv4{}, flow::Tcp{}}, {flow::Rss{}, flow::Flag{}}});
    for (const auto& round : traffic) {
        deliver(round);
        Mbuf* packets[40];
        while (const unsigned count = card.port.rx(0).receive({packets, 1 + random() % std::size(packets)})) {
            for (const Mbuf* packet : std::span{packets, count}) {
                const std::uint64_t flags = packet->ol_flags & ~buffer_flag::mask;
                seen.push_back({bytes_of(*packet), flags, packet->packet_type,
                                (flags & rx_flag::rss_hash) != 0 ? packet->hash.rss : 0,
                                static_cast<std::uint16_t>((flags & rx_flag::vlan) != 0 ? packet->vlan_tci : 0),
                                (flags & rx_flag::mark) != 0 ? packet->hash.fdir.hi : 0});
            }
            free_packets({packets, count});
        }
    }
    card.check_balance();
    return seen;
}

// Only the hash format carries a hash for each packet. With the others, it must be right where it is claimed.
void check_alike(const Seen& seen, const Seen& expected, bool hash_may_lack) {
    const bool lacks = hash_may_lack && (seen.flags & rx_flag::rss_hash) == 0;
    CHECK(seen.frame == expected.frame);
    CHECK_EQ(seen.flags, lacks ? expected.flags & ~rx_flag::rss_hash : expected.flags);
    CHECK_EQ(seen.hash, lacks ? 0 : expected.hash);
    CHECK_EQ(seen.type, expected.type);
    CHECK_EQ(seen.tci, expected.tci);
    CHECK_EQ(seen.mark, expected.mark);
}

std::vector<Frame> part(const std::vector<Frame>& frames, std::size_t first, std::size_t end) {
    return {frames.begin() + first, frames.begin() + end};
}

// Through Verbs the count comes from sysfs, which lags.
void check_missed(const Card& card, std::uint64_t count) {
    for (unsigned waited = 0; card.port.stats().rx_missed < count && waited < 30'000; ++waited) poll(nullptr, 0, 1);
    CHECK_EQ(card.port.stats().rx_missed, count);
}

void check_traffic_flows(Card& card) {
    for (unsigned round = 0; round < 10; ++round) {
        deliver(numbered(15, 600));
        CHECK(card.receive() == numbered(15, 600));
    }
}

}  // namespace

TEST(the_paths_compared_here_include_this_cpus_vector_ones) {
#if defined(__x86_64__)
    if (!detail::cpu_has_avx2()) unit::skip("needs AVX2");
    const std::string vector = "Vector AVX2";
#else
    const std::string vector = "Vector NEON";
#endif
    std::string modes;
    for (const Path& path : every_path()) {
        Card card{path.arguments, path.buffer_bytes};
        CHECK(start(card, 256));
        modes += card.port.burst_mode(Direction::rx, 0) + ", ";
    }
    CHECK_EQ(modes, format("Scalar, {0}, Scalar Scattered, Striding {0}, Striding {0}, ", vector));
}

TEST(every_path_agrees_on_every_field_with_every_compression) {
    const auto traffic = make_traffic();
    const auto offloads = RxOffload::checksums | RxOffload::vlan_strip | RxOffload::rss_hash;
    std::vector<Seen> expected;
    for (const Path& path : every_path()) {
        for (const unsigned compression : {0, 1, 2, 3, 4, 0x81, 0x82, 0x83, 0x84}) {
            Card card{compressed(path, compression), path.buffer_bytes};
            if (!start(card, 256, offloads)) {
                CHECK(compression > 1);
                continue;
            }
            const std::vector<Seen> seen = observe(card, traffic);
            if (expected.empty()) expected = seen;
            CHECK(std::ranges::count(seen, 0xabcdef, &Seen::mark) > 20);
            CHECK_EQ(seen.size(), expected.size());
            for (std::size_t i = 0; i < seen.size(); ++i) check_alike(seen[i], expected[i], compression % 16 > 1);
        }
    }
}

TEST(an_error_anywhere_in_a_burst_costs_what_follows_it_and_traffic_resumes) {
    on_every_ring(128, [](Card& card, const Path&) {
        const auto frames = numbered(20);
        unsigned errors = 0;
        for (const unsigned good : {0, 1, 8, 19}) {
            CHECK_EQ(millrace_sim_fault(format("rx-error@{}", good + 1).c_str()), 0);
            deliver(part(frames, 0, good + 1));
            CHECK(card.receive() == part(frames, 0, good));
            card.await_repair();
            CHECK_EQ(card.port.stats().rx.errors(), ++errors);
        }
        check_traffic_flows(card);
    });
}

TEST(frames_that_come_while_a_queue_is_down_are_counted) {
    on_every_ring(128, [](Card& card, const Path&) {
        if (!xstat(card, "rx_queue_down")) return;  // Verbs has no counter for a rule
        for (const unsigned round : {1, 2, 3}) {
            // The frames pass the port's filter, then a rule that counts for itself, and then the filter again.
            if (round == 2) card.port.create_flow({{}, {flow::Queue{0}, flow::Count{}}});
            if (round == 3) card.port.flush_flows();
            CHECK_EQ(millrace_sim_fault("rx-error@3"), 0);
            deliver(numbered(50));
            CHECK_EQ(card.receive().size(), 2);
            card.await_repair();
            CHECK_EQ(*xstat(card, "rx_queue_down"), 47 * round);
            CHECK_EQ(card.port.stats().rx_missed, 47 * round);
        }
    });
}

TEST(a_stop_counts_what_a_queue_lost_that_was_never_polled) {
    Card card;
    card.start({.pool = card.pool, .queues = 2, .rx_descriptors = 128});
    CHECK_EQ(millrace_sim_fault("rx-error@3"), 0);
    deliver(numbered(50));
    card.port.stop();
    CHECK_EQ(card.port.stats().rx.errors(), 3);
    CHECK_EQ(card.port.stats().rx_missed, xstat(card, "rx_queue_down") ? 47 : 0);
}

TEST(frames_left_in_a_queue_that_the_card_will_not_reset_count_once) {
    Card card;
    card.start({.pool = card.pool, .rx_descriptors = 128});
    deliver(numbered(10));
    for (const char* fault : {"command@1", "command@2", "command@3"}) CHECK_EQ(millrace_sim_fault(fault), 0);
    card.port.stop_queue(Direction::rx, 0);
    card.check_balance();
    CHECK_EQ(card.port.stats().rx.errors(), 10);
    CHECK_EQ(card.port.stats().rx_missed, 0);
}

TEST(drop_rules_are_counted_unless_that_is_turned_off) {
    for (const char* enabled : {"0", "1"}) {
        Card card{{{"rx_count_en", enabled}}};
        card.start({.pool = card.pool, .rx_descriptors = 128});
        card.port.create_flow({{}, {flow::Drop{}}});
        deliver(numbered(9));
        card.port.flush_flows();
        CHECK_EQ(xstat(card, "rx_rule_drops").value_or(9), 9);
        CHECK(*enabled == '1' || !xstat(card, "rx_rule_drops"));
        CHECK(card.receive().empty());
    }
}

TEST(a_pool_that_is_dry_at_recovery_is_waited_for) {
    on_every_ring(64, [](Card& card, const Path&) {
        auto held = card.take_all_buffers();
        deliver(numbered(8));
        for (Burst<32> burst; card.port.rx(0).receive(burst) != 0;) {
            while (!burst.empty()) held.push_back(burst.take());
        }
        if (card.port.rx(0).waiting() != 0) {  // this ring needs a buffer to deliver a frame
            held.resize(held.size() - 8);
            CHECK_EQ(card.receive().size(), 8);
        }
        CHECK_EQ(millrace_sim_fault("rx-error@1"), 0);
        deliver(numbered(1));
        card.await_repair();
        held.clear();
        CHECK(card.receive().empty());
        check_traffic_flows(card);
    });
}

TEST(a_run_of_oversized_frames_is_dropped_even_when_compressed) {
    for (const Path& path : {scalar(), Path{}}) {
        for (const unsigned compression : {1, 0x81}) {
            Card card{compressed(path, compression), 1024};
            try {
                card.start({.pool = card.pool, .promiscuous = true, .rx_descriptors = 64});
            } catch (const Error&) {
                CHECK(compression != 1);
                continue;
            }
            std::uint64_t dropped = 0;
            for (unsigned run = 1; run < 20; ++run) {
                auto frames = numbered(run % 5);
                frames.insert(frames.end(), run, plain(1000));
                deliver(frames);
                CHECK(card.receive() == numbered(run % 5));
                CHECK_EQ(card.port.stats().rx.dropped(DropReason::too_long), dropped += run);
            }
            check_traffic_flows(card);
            card.check_balance();
        }
    }
}

TEST(a_queue_stops_and_starts_in_the_middle_of_a_session) {
    on_every_ring(128, [](Card& card, const Path&) {
        const auto frames = numbered(24);
        std::uint64_t unread = 0;
        for (unsigned taken = 0; taken < frames.size(); ++taken) {
            deliver(frames);
            CHECK(card.receive(taken) == part(frames, 0, taken));
            CHECK_EQ(card.port.rx(0).waiting(), frames.size() - taken);
            card.port.stop_queue(Direction::rx, 0);
            CHECK_EQ(card.port.stats().rx.dropped(DropReason::queue_stopped), unread += frames.size() - taken);
            card.port.start_queue(Direction::rx, 0);
        }
        check_traffic_flows(card);
    });
}

TEST(buffers_that_come_back_in_dribs_lose_and_spoil_no_frame_that_the_card_took) {
    on_every_ring(64, [](Card& card, const Path&) {
        std::minstd_rand random{5};
        auto held = card.take_all_buffers();
        std::vector<Frame> sent;
        std::vector<Frame> got;
        for (unsigned round = 0; round < 150; ++round) {
            std::vector<Frame> frames(random() % 12);
            for (Frame& frame : frames) sent.push_back(frame = plain(60 + random() % 1400, sent.size()));
            deliver(frames);
            for (unsigned i = random() % 9; i != 0 && !held.empty(); --i) held.pop_back();
            Burst<32> burst;
            card.port.rx(0).receive(burst);
            for (; !burst.empty(); held.push_back(burst.take())) got.push_back(bytes_of(burst[0]));
        }
        held.clear();
        for (Frame& frame : card.receive()) got.push_back(std::move(frame));
        auto next = sent.begin();
        for (const Frame& frame : got) CHECK((next = std::find(next, sent.end(), frame))++ != sent.end());
        CHECK(card.port.stats().rx.no_buffers != 0);
        check_missed(card, sent.size() - got.size());
    });
}

TEST(a_few_held_packets_never_stall_a_striding_ring) {
    for (const std::size_t buffer_bytes : {512, 2176}) {
        for (const RxOffload offloads : {RxOffload::none, RxOffload::scatter}) {
            Card card{{{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}}, buffer_bytes};
            card.start({.pool = card.pool, .rx_descriptors = 64, .rx_offloads = offloads});
            const auto frames = numbered(20, 1400);
            constexpr unsigned rounds = 120;
            std::vector<Packet> held;  // one of each round, which pins the stride buffer that it lies in
            for (unsigned round = 0; round < rounds; ++round) {
                deliver(frames);
                Burst<32> burst;
                card.port.rx(0).receive(burst);
                CHECK_EQ(card.port.rx(0).waiting(), 0);
                for (unsigned i = 0; i < burst.size(); ++i) CHECK(bytes_of(burst[i]) == frames[i]);
                if (!burst.empty()) held.push_back(burst.take());
            }
            const QueueStats counted = card.port.stats().rx;
            CHECK_EQ(counted.packets + counted.dropped(DropReason::too_long), rounds * frames.size());
            CHECK_EQ(counted.errors() != 0, buffer_bytes == 512 && offloads == RxOffload::none);
            held.clear();
            card.check_balance();
        }
    }
}

TEST(a_scattered_ring_holds_its_descriptors_in_whole_frames) {
    Card card{{}, 512};
    CHECK(start(card, 64));
    CHECK_EQ(card.pool.size() - card.pool.available(), 64);
    deliver(numbered(20, 1500));
    CHECK(card.receive() == numbered(16, 1500));
    check_missed(card, 4);
}

TEST(a_striding_queue_has_all_its_stride_buffers_after_any_number_of_restarts) {
    Card card{{{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}}};
    CHECK(start(card, 32));
    for (unsigned round = 0; round < 20; ++round) {
        deliver(numbered(1, 1000));
        Burst<1> burst;
        CHECK(card.port.rx(0).receive(burst) == 1 && (burst[0].ol_flags & buffer_flag::external) != 0);
        Packet packet = burst.take();
        if (round % 2 == 0) packet.reset();  // so that the stop finds the buffer now held, now not
        card.port.stop_queue(Direction::rx, 0);
        card.port.start_queue(Direction::rx, 0);
    }
    card.check_balance();
}

TEST(writing_all_of_a_packets_headroom_and_tailroom_spoils_no_other) {
    for (const Path& path : every_path()) {
        Card card{path.arguments, path.buffer_bytes};
        CHECK(start(card, 128));
        std::vector<Frame> frames;
        for (unsigned length = 60; length < 1500; length += 97) frames.push_back(plain(length, length));
        deliver(frames);
        std::vector<Packet> held;
        // One at a time, so that the frames which still wait in the ring are put to the test too.
        for (Burst<1> burst; card.port.rx(0).receive(burst) != 0; held.push_back(burst.take())) {
            auto* const buffer = static_cast<std::uint8_t*>(burst[0].buf_addr);
            std::fill(buffer, burst[0].data(), 0xee);
            std::fill(burst[0].data(burst[0].data_len), buffer + burst[0].buf_len, 0xee);
        }
        CHECK_EQ(held.size(), frames.size());
        for (std::size_t i = 0; i < held.size(); ++i) CHECK(bytes_of(*held[i]) == frames[i]);
    }
}

TEST(the_smallest_striding_ring_keeps_going_with_fillers_anywhere) {
    for (const Path& path : every_path()) {
        if (!path.striding()) continue;
        Card card{path.arguments};
        CHECK(start(card, 32));
        for (unsigned round = 0; round < 300; ++round) {
            if (round % 20 == 0) CHECK_EQ(millrace_sim_fault(format("filler@{}", 1 + round % 7).c_str()), 0);
            deliver(numbered(7, 100 + 4 * round));
            CHECK(card.receive(SIZE_MAX, 1 + round % 4) == numbered(7, 100 + 4 * round));
        }
        card.check_balance();
    }
}

// MILLRACE_TEST_FRAMES takes it past 2^24 as well, where the card's index wraps.
TEST(arming_works_however_many_frames_have_passed) {
    const char* const asked = std::getenv("MILLRACE_TEST_FRAMES");
    Card card;
    CHECK(start(card, 512));
    const RxQueue queue = card.port.rx(0);
    const auto readable = [&](int milliseconds) {
        pollfd source{queue.fd(), POLLIN, 0};
        return poll(&source, 1, milliseconds) == 1;
    };
    const Frame frame = plain(60);
    for (long left = asked != nullptr ? std::atol(asked) : 70'000; left > 0; left -= 401) {
        CHECK(queue.arm() && !readable(0));
        CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 401), 401);
        millrace_sim_step();
        CHECK(readable(30'000));
        unsigned count = 0;
        for (Burst<64> burst; queue.receive(burst) != 0; burst.clear()) count += burst.size();
        CHECK_EQ(count, 401);
    }
    deliver({frame});
    CHECK(!queue.arm());
}
