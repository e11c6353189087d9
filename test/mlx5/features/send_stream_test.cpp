// A send stream ring feeds a receive one over the cable between two ports.
#include "device_pages.hpp"

using namespace manual;

namespace {

constexpr unsigned payload_bytes = 1000, ring_packets = 256;

std::uint8_t byte_of(std::uint64_t sequence, unsigned index) { return (sequence * 0x9e3779b1 + index * 77) >> 5; }

struct Cable {
    explicit Cable(SendStreamConfig sending = {}, StreamConfig receiving = {}) {
        receiving.payload_bytes = sending.payload_bytes = payload_bytes;
        receiving.header_bytes = sending.sequence_bytes = 4;
        receiving.packets = 1024;
        sending.packets = ring_packets;
        sending.source = receiving.ipv6 ? "2001:db8::1" : "10.0.0.1";
        sending.destination = receiving.ipv6 ? "2001:db8::2" : "10.0.0.2";
        sending.port = 9999;
        sending.destination_mac = far.mac_address();
        in.emplace(far, receiving).take({flow::Udp{.destination_port = 9999}});
        out.emplace(near, sending);
    }

    void write(unsigned most) {
        const std::span<std::byte> room = out->reserve(most);
        std::uint8_t* const bytes =
            source != nullptr ? source->inside(room.data()) : reinterpret_cast<std::uint8_t*>(room.data());
        for (std::size_t i = 0; i < room.size(); ++i)
            bytes[i] = byte_of(written + i / payload_bytes, i % payload_bytes);
        CHECK(out->commit(room));
        written += room.size() / payload_bytes;
    }

    void read() {
        millrace_sim_step();
        while (const StreamBatch batch = in->flush(100)) {
            const std::uint8_t* bytes = sink != nullptr ? sink->inside(batch.payloads.data())
                                                        : reinterpret_cast<std::uint8_t*>(batch.payloads.data());
            for (unsigned packet = 0; packet < batch.count; ++packet) {
                const std::uint32_t sequence =
                    *reinterpret_cast<const wire32*>(&batch.headers[packet * in->layout().header_pitch]);
                CHECK(sequence >= next && sequence < written);
                unsigned wrong = 0;
                for (unsigned i = 0; i < payload_bytes; ++i) wrong += *bytes++ != byte_of(sequence, i) ? 1 : 0;
                CHECK_EQ(wrong, 0);
                next = sequence + 1;
                ++received;
            }
            in->release(batch);
        }
    }

    void run(std::uint64_t packets) {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{120};
        while (received < packets || next != written) {
            CHECK(std::chrono::steady_clock::now() < deadline);
            if (received < packets || out->flush({})) write(1 + random() % 90);
            if (random() % 3 != 0) read();
        }
    }

    Eal eal{EalConfig{.no_huge = true, .no_telemetry = true, .log_levels = {{log::Level::error}}}};
    Devices devices{eal, builtin_drivers()};
    Port near = devices.open(0), far = devices.open(1);
    std::optional<StreamRing> in;
    std::optional<SendStream> out;
    const DevicePages *source = nullptr, *sink = nullptr;
    std::minstd_rand random{3};
    std::uint64_t written = 0, received = 0, next = 0;
};

}  // namespace

TEST(cable_carries_every_byte_over_many_laps) {
    for (const bool ipv6 : {false, true}) {
        Cable cable{{.vlan_tci = ipv6 ? std::optional<std::uint16_t>{5} : std::nullopt}, {.vlan = ipv6, .ipv6 = ipv6}};
        cable.run(40 * ring_packets);
        CHECK_EQ(cable.received, cable.written);
        CHECK(cable.near.stats().tx.packets == cable.written && cable.in->stats().errors() == 0);
    }
}

TEST(cable_faults_cost_only_what_is_counted) {
    Cable cable;
    for (unsigned round = 1; round <= 12; ++round) {
        const char* const fault = std::array{"tx-error@37", "rx-error@90", "link-flap@50", "filler@20"}[round % 4];
        CHECK_EQ(millrace_sim_fault(fault), 0);
        cable.run(cable.received + 3 * ring_packets);
    }
    const QueueStats sent = cable.out->stats();
    CHECK(sent.dropped(DropReason::queue_error) > 0 && cable.in->stats().dropped(StreamFault::queue_error) > 0);
    CHECK_EQ(sent.packets + sent.errors(), cable.written);
    CHECK(cable.received <= sent.packets && cable.in->stats().packets == cable.received);
}

TEST(cable_from_one_devices_memory_to_anothers) {
    for (const bool as_dma_buf : {false, true}) {
        const DevicePages source{ring_packets * 1024}, sink{8 << 20};
        Cable cable{{.memory = source.memory(as_dma_buf)}, {.payload_memory = sink.memory(as_dma_buf)}};
        cable.source = &source;
        cable.sink = &sink;
        cable.run(12 * ring_packets);
        CHECK_EQ(cable.received, cable.written);
    }
}

TEST(cable_is_paced_by_the_card) {
    Cable cable;
    constexpr std::uint64_t one_a_millisecond = (42 + 4 + payload_bytes) * 8000;
    if (cable.near.info().max_send_rate == 0)
        return CHECK_ERROR(cable.out->set_rate(one_a_millisecond), "cannot limit");
    cable.out->set_rate(one_a_millisecond);
    millrace_sim_advance(0);
    cable.write(100);
    millrace_sim_advance(500'000);
    for (unsigned round = 0; round < 9; ++round) {
        cable.read();
        CHECK_EQ(cable.received, 1 + 10 * round);
        millrace_sim_advance(10'000'000);
    }
    millrace_sim_advance(20'000'000);
}

TEST(cable_refuses_what_is_no_stream) {
    Cable cable;
    const auto open = [&](const SendStreamConfig& config) { return SendStream{cable.near, config}.packets(); };
    CHECK_ERROR(open({"10.0.0.1", "10.0.0.2", 9, 100}), "destination_mac");
    CHECK_ERROR(open({"10.0.0.1", "ff02::1", 9, 100}), "IPv");
    CHECK_ERROR(open({"10.0.0.1", "239.1.1.1", 9, 0}), "payload");
    CHECK_EQ(open({.source = "10.0.0.1", .destination = "239.1.1.1", .port = 9, .payload_bytes = 8, .packets = 100}),
             128);
    const std::span<std::byte> room = cable.out->reserve(4);
    CHECK(!cable.out->commit(room.subspan(payload_bytes)) && cable.out->stats().packets == 0);
}
