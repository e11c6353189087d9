// Stream rings and direct queues. Tests whose names begin "alone_" leave a fault running, and need a card to
// themselves.
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <sys/mman.h>

#include "feed.hpp"

using namespace stream_test;
using namespace std::chrono_literals;

namespace {

constexpr StreamMode all_modes[] = {StreamMode::raw, StreamMode::strip, StreamMode::separate, StreamMode::padded};
constexpr unsigned largest_mtu = 9978;

bool has_strides(const StreamRing& ring) { return ring.layout().method.starts_with("strides"); }

void queue_faulty(Feed& feed) {
    const unsigned right = feed.datagram_bytes();
    const bool ipv4 = !feed.config.ipv6;
    // Ethernet's padding hides any difference of length among the smallest frames.
    const bool padded = feed.ring.layout().frame_bytes <= 64;
    const unsigned most_extra = largest_mtu - feed.ring.layout().mtu - 64;
    switch (feed.below(8)) {
        case 0:
        case 1:
            if (padded) return;
            return feed.queue(feed.frame_of(feed.below(2) == 0 ? right - 1 : feed.below(right)),
                              StreamFault::too_short);
        case 2: return feed.queue(feed.frame_of(right + (padded ? 64 : 1)), StreamFault::too_long);
        case 3: return feed.queue(feed.frame_of(right + 64 + feed.below(most_extra)), StreamFault::too_long);
        case 4:
            if (ipv4) feed.queue(feed.frame_of(right, Oddity::bad_ip_checksum), StreamFault::bad_checksum);
            return;
        case 5:  // of just the right length
            if (ipv4 && right > 4) feed.queue(feed.frame_of(right - 4, Oddity::ip_options), StreamFault::wrong_headers);
            return;
        case 6:
            if (padded || right <= 20) return;
            return feed.queue(feed.frame_of(ipv4 ? right - 20 : right + 20, Oddity::other_version),
                              StreamFault::wrong_headers);
        default: return feed.queue(feed.frame_of(right, Oddity::bad_udp_checksum), StreamFault::bad_checksum);
    }
}

// The reader is prompt, slow to release, or absent, by turns.
void run_laps(const Port& port, const StreamConfig& config, unsigned laps) {
    Feed feed{port, config};
    const std::size_t capacity = feed.ring.layout().packets;
    const unsigned burst = std::min<std::size_t>(capacity / 2 + 2, 100);
    const auto arrive = [&] {
        const bool troubled = feed.below(3) == 0;
        for (unsigned left = 1 + feed.below(burst); left != 0; --left) {
            if (troubled && feed.below(8) == 0) queue_faulty(feed);
            feed.queue(feed.frame_of(feed.datagram_bytes()));
        }
        feed.step();
    };
    const auto read = [&] {
        const unsigned least = 1 + feed.below(burst), most = 1 + feed.below(2 * burst);
        const StreamBatch batch = feed.check(feed.ring.read(least, most));
        CHECK(batch.count <= most);
        return static_cast<bool>(batch);
    };
    for (unsigned lap = 1; lap <= laps; ++lap) {
        while (feed.delivered < lap * capacity) {
            arrive();
            while (read() && feed.below(8) != 0) {
            }
            feed.release(feed.below(2) == 0 ? SIZE_MAX : feed.below(3));
        }
        if (lap % 3 != 1) continue;
        for (const std::uint64_t before = feed.missed; feed.missed == before; arrive()) {
            if (lap % 2 == 0) read();
        }
        feed.read_all();
        feed.release();
    }
    feed.read_all();
    feed.release();
    CHECK(feed.missed != 0 && feed.ring.stats().errors() != 0);
}

void run_every_mode(StreamConfig config, unsigned laps) {
    Port port = open_port();
    port.set_mtu(largest_mtu);
    for (const StreamMode mode : all_modes) {
        config.mode = mode;
        run_laps(port, config, laps);
    }
}

class Mapping {
public:
    explicit Mapping(std::size_t size)
        : bytes{static_cast<std::byte*>(
                    mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
                size} {
        if (bytes.data() == MAP_FAILED) unit::skip("needs more address space");
        madvise(bytes.data(), size, MADV_NOHUGEPAGE);
    }
    ~Mapping() { munmap(bytes.data(), bytes.size()); }

    const std::span<std::byte> bytes;
};

// Fillers carry the card through the ring without touching its memory.
void leap_twice_round(StreamConfig config) {
    const Port port = open_port();
    const Mapping memory{StreamRing::plan(port, config).memory_bytes};
    config.memory = memory.bytes;
    Feed feed{port, config};
    CHECK_EQ(millrace_sim_fault("filler@2,every=2"), 0);
    const std::byte* last = nullptr;
    const std::byte* furthest = nullptr;
    for (unsigned laps = 0; laps < 2; feed.release()) {
        feed.send(1);
        const StreamBatch batch = feed.check(feed.ring.flush(1));
        CHECK_EQ(batch.count, 1);
        laps += batch.payloads.data() < std::exchange(last, batch.payloads.data());
        furthest = std::max(furthest, last);
    }
    CHECK(furthest > memory.bytes.data() + config.packets / 100 * 99 * feed.ring.layout().payload_pitch);
}

}  // namespace

TEST(laps_of_small_packets_with_headers) {
    run_every_mode({.payload_bytes = 100, .header_bytes = 12, .packets = 700}, 5);
}
TEST(laps_of_packets_that_fill_a_stride) { run_every_mode({.payload_bytes = 256 - 42, .packets = 300}, 4); }
TEST(laps_of_packets_one_past_a_stride) { run_every_mode({.payload_bytes = 129 - 42, .packets = 1}, 4); }
TEST(laps_of_padded_frames) { run_every_mode({.payload_bytes = 3, .header_bytes = 2, .packets = 1000}, 4); }
TEST(laps_of_padded_frames_with_a_tag) { run_every_mode({.payload_bytes = 8, .packets = 100, .vlan = true}, 4); }
TEST(laps_of_ipv6_with_a_tag) {
    run_every_mode({.payload_bytes = 300, .header_bytes = 4, .packets = 200, .vlan = true, .ipv6 = true}, 4);
}
TEST(laps_of_jumbo_packets) { run_every_mode({.payload_bytes = 8972, .packets = 40}, 4); }
TEST(laps_of_8_kb_with_headers) { run_every_mode({.payload_bytes = 8192, .header_bytes = 48, .packets = 24}, 4); }
TEST(laps_of_packets_that_fill_the_largest_stride) { run_every_mode({.payload_bytes = 8192 - 42, .packets = 16}, 2); }

TEST(ring_takes_packets_of_any_length) {
    Port port = open_port();
    port.set_mtu(largest_mtu);
    Feed feed{port, {.mode = StreamMode::padded, .payload_bytes = 200, .packets = 2000, .any_length = true}};
    while (feed.delivered < 4000) {
        for (unsigned run = 0; run < 5; ++run) {
            const unsigned datagram = 20 + feed.below(feed.below(8) == 0 ? 9000 : 300);
            for (unsigned left = 1 + feed.below(12); left != 0; --left) feed.queue(feed.frame_of(datagram));
        }
        feed.queue(feed.frame_of(200, Oddity::bad_udp_checksum), StreamFault::bad_checksum);
        feed.queue(feed.frame_of(200, Oddity::other_version));
        feed.step();
        feed.read_all();
        feed.release(feed.below(16));
    }
}

TEST(ring_can_leave_checksums_unjudged) {
    Feed feed{open_port(), {.payload_bytes = 64, .checksums = false}};
    for (const Oddity oddity : {Oddity::none, Oddity::bad_udp_checksum, Oddity::bad_ip_checksum}) {
        feed.queue(feed.frame_of(64, oddity));
    }
    feed.step();
    CHECK_EQ(feed.check(feed.ring.read(3, 10)).count, 3);
}

TEST(ring_keeps_to_least_and_most_until_flushed) {
    Feed feed{open_port(), {.payload_bytes = 64}};
    feed.send(9);
    CHECK(!feed.ring.read(10, 20) && !feed.ring.read(0, 0));
    feed.send(26);
    CHECK_EQ(feed.check(feed.ring.read(10, 20)).count, 20);
    CHECK(!feed.ring.read(16, 20));
    CHECK_EQ(feed.check(feed.ring.read(1, 4)).count, 4);
    CHECK_EQ(feed.check(feed.ring.flush(5)).count, 5);
    CHECK_EQ(feed.check(feed.ring.wait(10, 20, 1ms)).count, 6);
    CHECK(!feed.ring.wait(1, 1, 1ms));
}

TEST(ring_gives_a_whole_lap_as_one_batch) {
    Feed feed{open_port(), {.payload_bytes = 64, .packets = 1024}};
    for (unsigned lap = 0; lap < 3; ++lap, feed.release()) {
        for (unsigned part = 0; part < 4; ++part) {
            CHECK(!feed.ring.read(1024, 5000));
            feed.send(256);
        }
        CHECK_EQ(feed.check(feed.ring.read(5000, 5000)).count, 1024);
        feed.send(7);
        CHECK_EQ(feed.missed, 7 * (lap + 1));
        feed.read_all();
    }
}

TEST(ring_reports_a_fault_or_filler_that_comes_first) {
    Feed feed{open_port(), {.payload_bytes = 64}};
    feed.send(3);
    feed.read_all();
    feed.queue(feed.frame_of(64, Oddity::bad_udp_checksum), StreamFault::bad_checksum);
    feed.step();
    const StreamBatch bad = feed.check(feed.ring.read(5, 5));
    CHECK(bad.count == 0 && bad.fault == StreamFault::bad_checksum);
    if (has_strides(feed.ring)) CHECK_EQ(millrace_sim_fault("filler@1"), 0);
    feed.send(2);
    const StreamBatch good = feed.check(feed.ring.read(2, 5));
    CHECK(good.count == 2 && good.fault == StreamFault::none);
}

TEST(ring_of_nothing_but_faults_needs_no_release) {
    Feed feed{open_port(), {.payload_bytes = 64, .packets = 256}};
    while (feed.ring.stats().errors() < 3 * feed.ring.layout().packets) {
        for (unsigned i = 0; i < 32; ++i) feed.queue(feed.frame_of(63), StreamFault::too_short);
        feed.step();
        feed.read_all();
        CHECK_EQ(feed.missed, 0);
    }
}

TEST(ring_comes_back_from_an_error_with_held_batches_intact) {
    for (const unsigned payload : {64U, 8972U}) {
        Feed feed{open_port(), {.payload_bytes = payload, .packets = 2048}};
        for (unsigned round = 0; round < 6; ++round) {
            feed.send(20);
            CHECK_EQ(millrace_sim_fault("rx-error@1"), 0);
            feed.queue(feed.frame_of(payload), StreamFault::queue_error);
            feed.step();
            CHECK_EQ(feed.check(feed.ring.read(100, 100)).count, 20);
            feed.release(1);
            for (const auto end = std::chrono::steady_clock::now() + 60s; !feed.ring.arm();) {
                CHECK(!feed.ring.wait(1, 1, 1ms) && std::chrono::steady_clock::now() < end);
            }
            feed.send(30);
            feed.read_all();
            feed.release(1);
        }
        feed.release();
        CHECK(feed.delivered == 300 && feed.missed == 0);
    }
}

TEST(ring_closes_with_an_error_and_packets_unread) {
    const Port port = open_port();
    for (unsigned round = 0; round < 2; ++round) {
        Feed feed{port, {.payload_bytes = 64}};
        feed.send(50);
        CHECK_EQ(feed.check(feed.ring.flush(3)).count, 3);
        CHECK_EQ(millrace_sim_fault("rx-error@1"), 0);
        feed.send(1);
    }
}

TEST(ring_stamps_the_first_packet_of_each_batch) {
    const Port port = open_port();
    Feed feed{port, {.payload_bytes = 64, .timestamps = true}};
    std::vector<std::uint64_t> times{port.clock().now};
    for (unsigned i = 0; i < 6; ++i) {
        feed.send(1);
        times.push_back(port.clock().now);
        CHECK(!feed.ring.read(10, 10));
    }
    for (unsigned first = 0; first < 6; first += 2) {
        const std::uint64_t stamp = feed.check(feed.ring.flush(2)).timestamp;
        CHECK(times[first] <= stamp && stamp <= times[first + 1]);
    }
}

TEST(ring_wakes_its_descriptor_and_a_waiting_reader) {
    Feed feed{open_port(), {.payload_bytes = 64}};
    for (unsigned round = 0; round < 6; ++round) {
        pollfd source{feed.ring.fd(), POLLIN, 0};
        CHECK(feed.ring.arm() && poll(&source, 1, 0) == 0);
        feed.send(1);
        CHECK(poll(&source, 1, 60'000) == 1 && !feed.ring.arm());
        feed.read_all();
        millrace_sim_step();
        std::ignore = feed.ring.arm();
    }
    for (unsigned i = 0; i < 4; ++i) feed.queue(feed.frame_of(64));
    const std::jthread card{[] {
        std::this_thread::sleep_for(20ms);
        millrace_sim_step();
    }};
    const auto start = std::chrono::steady_clock::now();
    CHECK_EQ(feed.check(feed.ring.wait(4, 4, 50s)).count, 4);
    CHECK(std::chrono::steady_clock::now() - start < 49s);
}

TEST(ring_uses_the_applications_memory_and_no_more) {
    const Port port = open_port();
    for (const StreamMode mode : all_modes) {
        StreamConfig config{.mode = mode, .payload_bytes = 200, .header_bytes = 8, .packets = 100};
        const std::size_t size = StreamRing::plan(port, config).memory_bytes;
        const Mapping memory{size + 128};
        config.memory = memory.bytes.subspan(64, size - 1);
        CHECK_ERROR(StreamRing(port, config), std::to_string(size), "plan()");
        config.memory = memory.bytes.subspan(8, size);
        CHECK_ERROR(StreamRing(port, config), "align");
        config.memory = memory.bytes.subspan(64, size);
        Feed feed{port, config};
        feed.send(feed.ring.layout().packets);
        CHECK_EQ(feed.check(feed.ring.flush(5000)).payloads.data(), config.memory.data());
        CHECK(feed.delivered >= 100 && feed.missed == 0);
        CHECK_EQ(std::ranges::count(memory.bytes.first(64), std::byte{}), 64);
        CHECK_EQ(std::ranges::count(memory.bytes.last(64), std::byte{}), 64);
    }
}

TEST(ring_refuses_what_cannot_be) {
    Port port = open_port();
    port.set_mtu(1500);
    const std::size_t memory_before = unit::eal().memory_in_use();
    CHECK_ERROR(StreamRing(port, {}), "payload_bytes");
    CHECK_ERROR(StreamRing(port, {.payload_bytes = 9951}), "9950");
    CHECK_ERROR(StreamRing(port, {.payload_bytes = UINT32_MAX, .header_bytes = 2}), "largest MTU");
    CHECK_ERROR(StreamRing(port, {.payload_bytes = 1, .packets = 0}), "0 packets");
    CHECK_ERROR(StreamRing(port, {.payload_bytes = 1, .packets = SIZE_MAX}), "2147483648");
    CHECK_ERROR(StreamRing(port, {.payload_bytes = 1, .any_length = true}), "padded");
    if (millrace_sim_fault("registration@1") != -ENOTSUP)  // as under Linux without DevX
        CHECK_ERROR(StreamRing(port, {.payload_bytes = 8000, .packets = 16}), "pinning");
    CHECK(port.mtu() == 1500 && unit::eal().memory_in_use() == memory_before);
    CHECK(StreamRing::plan(port, {.payload_bytes = 8972, .packets = 1 << 20}).memory_bytes >= 8972ULL << 20);

    StreamRing ring{port, {.payload_bytes = 64}};
    CHECK_ERROR(ring.take({}, 99), "priority");
    CHECK_ERROR(ring.join({"10.0.0.1"}), "no multicast group");
    CHECK_ERROR(ring.leave(77), "77");
}

TEST(rings_raise_the_mtu_and_hold_it_up_while_open) {
    Port port = open_port();
    port.set_mtu(1500);
    std::optional<StreamRing> large{{port, {.payload_bytes = 8972, .packets = 16}}};
    std::optional<StreamRing> medium{{port, {.payload_bytes = 4000, .packets = 16, .ipv6 = true}}};
    CHECK_EQ(port.mtu(), 9000);
    CHECK_ERROR(port.set_mtu(8999), "stream ring", "9000");
    large.reset();
    CHECK_EQ(port.mtu(), 9000);
    CHECK_ERROR(port.set_mtu(4047), "stream ring", "4048");
    port.set_mtu(4048);
    medium.reset();
    CHECK_EQ(port.mtu(), 4048);
    port.set_mtu(1500);
    CHECK_EQ(port.mtu(), 1500);
    large.emplace(port, StreamConfig{.payload_bytes = 8972, .packets = 16});
    port.set_mtu(9500);
    large.reset();
    CHECK_EQ(port.mtu(), 9500);
}

TEST(rings_share_a_port_with_each_other_and_its_queues) {
    PacketPool pool{unit::eal(), {.packets = 2048}};
    std::optional<Port> port{open_port()};
    Feed first{*port, {.payload_bytes = 64}, 1001};
    port->configure({.pool = pool});
    port->start();
    Feed second{*port, {.mode = StreamMode::raw, .payload_bytes = 500}, 1002};
    const auto both = [&] {
        for (Feed* feed : {&first, &second}) feed->send(10);
        for (Feed* feed : {&first, &second}) feed->read_all();
    };
    both();
    Burst<32> burst;
    CHECK_EQ(port->rx(0).receive(burst), 0);
    CHECK_ERROR(second.ring.take({flow::Udp{.destination_port = 1001}}), "rule");

    first.ring.leave(first.rule);
    const Frame stray = first.frame_of(64);
    millrace_sim_inject(0, stray.data(), stray.size(), 1);
    millrace_sim_step();
    CHECK(port->rx(0).receive(burst) == 1 && !first.ring.flush(1));
    first.ring.take({flow::Udp{.destination_port = 1001}});
    port->stop();
    both();
    port->start();
    port.reset();
    both();
    CHECK(first.delivered == 30 && second.delivered == 30);
}

TEST(ring_may_be_larger_than_its_queue) {
    Feed feed{open_port(), {.payload_bytes = 32, .packets = 40'000, .timestamps = true}};
    const StreamLayout& layout = feed.ring.layout();
    for (unsigned sent = 0; sent < layout.packets; sent += 500) {
        feed.send(500);
        const StreamBatch batch = feed.check(feed.ring.read(50'000, 50'000));
        const bool whole_queue = batch.count == layout.unread_packets;
        // Under Linux the queue is shorter, and fills several times in one lap.
        if (batch && !(whole_queue && 2 * layout.unread_packets < layout.packets))
            CHECK_EQ(feed.delivered, whole_queue ? batch.count : layout.packets);
        if (sent < layout.unread_packets && sent + 500 > layout.unread_packets) feed.read_all();
    }
    while (feed.delivered < layout.packets) {
        feed.send(100);
        feed.read_all();
    }
    feed.release();
    feed.send(500);
    feed.read_all();
    CHECK_EQ(feed.delivered, layout.packets + 500);
}

TEST(alone_over_4_gib_split) { leap_twice_round({.payload_bytes = 8000, .header_bytes = 8, .packets = 600'000}); }
TEST(alone_over_4_gib_padded) {
    leap_twice_round({.mode = StreamMode::padded, .payload_bytes = 8000, .packets = 600'000});
}
TEST(alone_more_strides_than_completions) { leap_twice_round({.payload_bytes = 22, .packets = 5'000'000}); }

TEST(alone_over_4_gib_jumbo) {
    const Port port = open_port();
    StreamConfig config{.payload_bytes = 8972, .packets = 500'000};
    const Mapping memory{StreamRing::plan(port, config).memory_bytes};
    config.memory = memory.bytes;
    Feed feed{port, config};
    const Frame runt = feed.frame_of(1);
    for (std::size_t slot = 0; slot < 499'000; slot += 1000) {
        CHECK_EQ(millrace_sim_inject(0, runt.data(), runt.size(), 1000), 1000);
        millrace_sim_step();
        while (feed.ring.flush(1)) {
        }
        madvise(&memory.bytes[slot * 8972 / 4096 * 4096], 1000 * 8972, MADV_DONTNEED);
    }
    for (unsigned part = 0; part < 10; ++part) feed.send(101);
    CHECK_EQ(feed.check(feed.ring.flush(5000)).payloads.data(), &memory.bytes[499'000ULL * 8972]);
    CHECK_EQ(feed.check(feed.ring.flush(5000)).count, 10);
}

TEST(direct_queues_go_up_drain_and_come_down) {
    const Port port = open_port();
    const Mapping memory{1 << 16};  // whole pages of any size, as qemu-user's memory map leaves out others
    DirectQueues queues{port, {.send_blocks = 100, .receive_descriptors = 8, .receive_segments = 2}};
    const DirectDescriptors& rings = queues.descriptors();
    CHECK(rings.send.count == 128 && rings.send.stride == 64 && rings.send_completions.count >= 128);
    CHECK(rings.receive.count == 8 && rings.receive.stride == 32 && rings.receive_completions.stride == 64);
    CHECK(rings.send_completions.number != rings.receive_completions.number);
    CHECK(rings.doorbell.offset + 8 <= rings.doorbell.page_bytes);
    CHECK_EQ(rings.inline_bytes, port.info().model.find("ConnectX-4") != std::string::npos ? 18 : 0);
    CHECK_ERROR(queues.drain(), "down", "up()");

    const std::uint32_t key = queues.register_memory(memory.bytes);
    auto* const segments = reinterpret_cast<mlx5_wqe_data_seg*>(rings.receive.buffer);
    for (unsigned i = 0; i < 16; ++i) {
        mlx5dv_set_data_seg(&segments[i], 1024, key, reinterpret_cast<std::uintptr_t>(&memory.bytes[i * 1024]));
    }
    const std::vector<std::byte> as_written(rings.receive.buffer, rings.receive.buffer + 16 * sizeof *segments);
    queues.take({flow::Eth{.type = 0x4242}});
    Frame frame(1500, 0x42);
    for (unsigned round = 0; round < 3; ++round) {
        CHECK(*rings.receive.record == 0 && *rings.send.record == 0);
        *rings.receive.record = htobe32(8);
        queues.up();
        CHECK_ERROR(queues.up(), "down()");
        frame.back() = round;
        millrace_sim_inject(0, frame.data(), frame.size(), 3);
        millrace_sim_step();
        queues.drain();
        millrace_sim_step();
        for (unsigned i = 0; i < 8; ++i) {
            const unsigned op_own = reinterpret_cast<mlx5_cqe64*>(rings.receive_completions.buffer)[i].op_own;
            CHECK_EQ(op_own, (i < 3 ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_ERR) << 4 | round % 2);
        }
        *rings.receive_completions.record = htobe32(8 * (round + 1));
        CHECK(std::memcmp(&memory.bytes[2 * 2048], frame.data(), frame.size()) == 0);
        queues.down();
    }
    CHECK(std::memcmp(as_written.data(), segments, as_written.size()) == 0);
}

TEST(direct_queues_that_the_card_has_failed_can_be_drained_and_come_up_again) {
    const Port port = open_port();
    DirectQueues queues{port};
    const DirectDescriptors& rings = queues.descriptors();
    constexpr std::uint8_t no_such_opcode = 0x7f;
    auto* const control = reinterpret_cast<mlx5_wqe_ctrl_seg*>(rings.send.buffer);
    mlx5dv_set_ctrl_seg(control, 0, no_such_opcode, 0, rings.send.number, 0, 1, 0, 0);
    for (unsigned round = 0; round < 2; ++round) {
        queues.up();
        *rings.send.record = htobe32(1);
        *reinterpret_cast<volatile std::uint64_t*>(rings.doorbell.page + rings.doorbell.offset) =
            *reinterpret_cast<std::uint64_t*>(control);
        millrace_sim_step();
        CHECK_EQ(reinterpret_cast<mlx5_cqe64*>(rings.send_completions.buffer)[round].op_own >> 4, MLX5_CQE_REQ_ERR);
        if (round == 0) queues.drain();
        queues.down();
    }
}

TEST(direct_queues_refuse_what_cannot_be) {
    const Port port = open_port();
    CHECK_ERROR(DirectQueues(port, {.send_blocks = 0}), "0 send blocks");
    CHECK_ERROR(DirectQueues(port, {.receive_descriptors = 32769}), std::to_string(port.info().max_rx_descriptors));
    CHECK_ERROR(DirectQueues(port, {.receive_segments = 1000}), "receive segments");
    CHECK_ERROR(DirectQueues(port).register_memory({}), "empty");
    CHECK_EQ(DirectQueues(port, {1, 1, 1}).descriptors().receive.count, 4);
}
