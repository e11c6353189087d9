// What every driver must do. $PORTS holds the EAL options for two ports; with $CABLED, port 1 receives what 0 sends.
#include <poll.h>

#include <millrace/detail/text.hpp>
#include <millrace/millrace.hpp>

#include "support/unit.hpp"

using namespace millrace;
using Frame = std::vector<std::uint8_t>;

namespace {

Eal& eal() {
    static Eal instance{[] {
        const char* const ports = std::getenv("PORTS");
        if (ports == nullptr) throw Error{EINVAL, "$PORTS is not set", "give it the EAL options for two ports"};
        std::vector<std::string> words{"conformance", "--no-huge", "--no-telemetry"};
        for (const std::string_view word : detail::split(ports, ' ')) words.emplace_back(word);
        std::vector<const char*> argv(words.size());
        std::ranges::transform(words, argv.begin(), &std::string::c_str);
        return EalConfig::parse(static_cast<int>(argv.size()), argv.data());
    }()};
    return instance;
}

template <typename Condition>
bool eventually(const Condition& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(std::chrono::microseconds{100})) {
        if (condition()) return true;
    }
    return false;
}

Frame frame_of(unsigned length, unsigned seed = 0) {
    Frame frame(length);
    for (unsigned i = 0; i < length; ++i) frame[i] = i < 6 ? 0xff : i == 12 ? 0x88 : i == 13 ? 0xb5 : 2 * (i + seed);
    return frame;
}

Frame bytes_of(const Mbuf& packet) {
    Frame frame(packet.pkt_len);
    CHECK_EQ(packet.copy_to(frame), frame.size());
    return frame;
}

struct Bench {
    explicit Bench(bool needs_cable = false) {
        if (needs_cable && std::getenv("CABLED") == nullptr) unit::skip("the ports are not cabled");
    }

    void start() {
        for (Port* port : {&near, &far}) {
            port->configure(config);
            port->start();
            CHECK(eventually([&] { return port->link().up; }));
        }
    }
    void send(Packet packet) const {
        Mbuf* raw = packet.release();
        CHECK(eventually([&] { return near.tx(0).send({&raw, 1}) == 1; }));
    }
    Packet receive() const {
        Mbuf* packet = nullptr;
        CHECK(eventually([&] { return far.rx(0).receive({&packet, 1}) == 1; }));
        return Packet{packet};
    }
    void stop_and_check_pools() {
        near.stop();
        far.stop();
        CHECK_EQ(pool.available(), pool.size());
        CHECK_EQ(small.available(), small.size());
    }

    PacketPool pool{eal(), {.packets = 1024}};
    PacketPool small{eal(), {.packets = 1024, .buffer_bytes = 128 + 512}};
    PortConfig config{.pool = pool, .promiscuous = true, .rx_descriptors = 128, .tx_descriptors = 128};
    Devices devices{eal(), builtin_drivers()};
    Port near = devices.open(0);
    Port far = devices.open(1);
};

}  // namespace

TEST(a_port_describes_itself_and_refuses_what_it_lacks) {
    Bench bench;
    const DeviceInfo& info = bench.near.info();
    CHECK(!info.name.empty() && !info.driver.empty() && info.max_rx_queues > 0 && info.max_tx_queues > 0);
    CHECK(!bench.near.mac_address().is_multicast() && bench.near.mac_address() != bench.far.mac_address());
    CHECK_ERROR(bench.near.start(), "not configured");
    CHECK_ERROR(bench.near.configure({.pool = bench.pool, .queues = info.max_rx_queues + 1}), "at most");
    CHECK_ERROR(bench.near.configure({.pool = bench.pool, .rx_offloads = RxOffload{1U << 30}}), "lacks");
    CHECK_ERROR(bench.near.configure({.pool = bench.pool, .each_rx_queue = {{}, {.deferred = true}}}),
                "settings for 2");
    CHECK_ERROR(bench.near.set_mtu(info.max_mtu + 1), "MTU");
    bench.near.set_mtu(1400);
    CHECK_EQ(bench.near.mtu(), 1400);
    const MacAddress address = MacAddress::parse("02:11:22:33:44:55");
    bench.near.set_mac_address(address);
    CHECK(bench.near.mac_address() == address);
}

TEST(stopped_and_deferred_queues_move_nothing) {
    Bench bench;
    bench.config.each_rx_queue = bench.config.each_tx_queue = {{.deferred = true}};
    bench.start();
    Burst<4> burst;
    CHECK_EQ(bench.near.rx(0).receive(burst), 0);
    CHECK(burst.push(bench.pool.copy(frame_of(60))));
    CHECK_EQ(bench.near.tx(0).send(burst), 0);
    bench.near.start_queue(Direction::tx, 0);
    CHECK_EQ(bench.near.tx(0).send(burst), 1);
    bench.near.stop_queue(Direction::tx, 0);
    CHECK(burst.push(bench.pool.copy(frame_of(60))));
    CHECK_EQ(bench.near.tx(0).send(burst), 0);
    burst.clear();
    bench.stop_and_check_pools();
}

TEST(bad_packets_are_taken_and_counted_and_the_rest_are_sent) {
    Bench bench;
    bench.start();
    Burst<4> burst;
    for (const unsigned length : {60, 5, 70, 80}) CHECK(burst.push(bench.pool.copy(frame_of(length))));
    CHECK(chain(burst[2], bench.pool.copy(frame_of(20))));
    burst[2].pkt_len += 1;
    const Prepared prepared = bench.near.tx(0).prepare(burst.packets());
    CHECK(prepared.count == 1 && prepared.problem != nullptr);
    CHECK_EQ(bench.near.tx(0).send(burst), 4);
    CHECK(eventually([&] { return bench.near.tx(0).cleanup(), bench.near.tx(0).in_flight() == 0; }));
    const QueueStats sent = bench.near.stats().tx;
    CHECK_EQ(sent.packets, 2);
    CHECK_EQ(sent.bytes, 140);
    CHECK_EQ(sent.dropped(DropReason::too_short), 1);
    CHECK_EQ(sent.dropped(DropReason::bad_chain), 1);
    bench.near.reset_stats();
    CHECK_EQ(bench.near.stats().tx.errors(), 0);
    bench.stop_and_check_pools();
}

TEST(every_buffer_comes_back_after_each_restart) {
    Bench bench;
    for (int round = 0; round < 3; ++round) {
        bench.start();
        for (int i = 0; i < 40; ++i) bench.send(bench.pool.copy(frame_of(100)));
        Burst<8> burst;
        bench.far.rx(0).receive(burst);
        burst.clear();
        bench.stop_and_check_pools();
    }
}

TEST(frames_arrive_whole_in_order_and_counted) {
    Bench bench{true};
    bench.start();
    std::uint64_t bytes = 0;
    std::uint64_t count = 0;
    for (unsigned length = 60; length <= 1514; bytes += length, length += 2, ++count) {
        bench.send((length % 4 == 0 ? bench.pool : bench.small).copy(frame_of(length, count)));
        const Packet packet = bench.receive();
        CHECK(bytes_of(*packet) == frame_of(length, count));
        CHECK_EQ(packet->port, 1);
    }
    CHECK_EQ(bench.far.stats().rx.packets, count);
    CHECK_EQ(bench.far.stats().rx.bytes, bytes);
    CHECK_EQ(bench.near.stats().tx.bytes, bytes);
    bench.stop_and_check_pools();
}

TEST(tags_stay_in_the_frame) {
    Bench bench{true};
    bench.start();
    for (const std::uint8_t kind : {0x81, 0x88}) {
        Frame frame = frame_of(64);
        frame.insert(frame.begin() + 12, {kind, static_cast<std::uint8_t>(kind == 0x88 ? 0xa8 : 0), 0x20, 7});
        bench.send(bench.pool.copy(frame));
        CHECK(bytes_of(*bench.receive()) == frame);
    }
}

TEST(a_queue_receives_into_its_own_pool) {
    Bench bench{true};
    bench.config.rx_offloads = RxOffload::scatter;
    bench.config.each_rx_queue = {{.descriptors = 64, .pool = &bench.small}};
    bench.start();
    // A ring hands over the very packet, from whatever pool.
    bench.send((bench.far.info().driver == "net_ring" ? bench.small : bench.pool).copy(frame_of(1400)));
    Packet packet = bench.receive();
    CHECK(packet->pool == &bench.small && packet->nb_segs == 3 && bytes_of(*packet) == frame_of(1400));
    packet.reset();
    bench.stop_and_check_pools();
}

TEST(a_frame_wakes_a_sleeping_queue) {
    Bench bench{true};
    bench.config.waitable = true;
    bench.start();
    const RxQueue queue = bench.far.rx(0);
    for (int round = 0; round < 3; ++round) {
        CHECK(eventually([&] { return queue.arm(); }));
        pollfd source{queue.fd(), POLLIN, 0};
        CHECK_EQ(poll(&source, 1, 0), 0);
        bench.send(bench.pool.copy(frame_of(60)));
        CHECK_EQ(poll(&source, 1, 60'000), 1);
        CHECK_EQ(queue.waiting(), 1);
        CHECK_EQ(bench.receive()->pkt_len, 60);
    }
}
