// Feeds a stream ring with good and faulty packets, and checks every byte that comes out against what went in.
#pragma once

#include <millrace/sim.h>

#include <cstring>
#include <deque>
#include <random>

#include <millrace/checksum.hpp>
#include <millrace/millrace.hpp>

#include "netdev/netdev.hpp"
#include "support/small_eal.hpp"
#include "support/unit.hpp"

namespace stream_test {

using namespace millrace;
using Frame = std::vector<std::uint8_t>;

inline Port open_port() { return Devices{unit::eal(), builtin_drivers()}.open(0); }

/// Without DevX, a ring's own count of these lags.
inline std::uint64_t missed_by_the_kernels_count() {
    static const Netdev interface { "sim0" };
    const std::vector<NamedCounter> counters = interface.statistics();
    return std::ranges::find(counters, "rx_out_of_buffer", &NamedCounter::name)->value;
}

enum class Oddity : std::uint8_t { none, bad_ip_checksum, bad_udp_checksum, ip_options, other_version };

class Feed {
public:
    Feed(const Port& port, const StreamConfig& wanted, std::uint16_t udp_port = 9999)
        : config{wanted}, ring{port, wanted}, udp_port_{udp_port} {
        rule = ring.take({flow::Udp{.destination_port = udp_port}});
    }

    unsigned below(unsigned limit) { return random_() % limit; }
    unsigned datagram_bytes() const { return config.header_bytes + config.payload_bytes; }

    Frame frame_of(unsigned datagram, Oddity oddity = Oddity::none) {
        Frame frame{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 9};
        const auto add = [&](std::initializer_list<unsigned> words) {
            for (const unsigned word : words) {
                frame.push_back(word >> 8);
                frame.push_back(word);
            }
        };
        if (config.vlan) add({ether_type::vlan, 7});
        const unsigned options = oddity == Oddity::ip_options ? 4 : 0;
        const std::size_t ip = frame.size() + 2;
        if (config.ipv6 != (oddity == Oddity::other_version)) {
            add({ether_type::ipv6, 0x6000, 0, 8 + datagram, 0x1140});
            for (const unsigned host : {1, 2}) add({0xfd00, 0, 0, 0, 0, 0, 0, host});
        } else {
            add({ether_type::ipv4, 0x4500 + 64 * options, 28 + options + datagram, 0, 0, 0x4011, 0, 0xa00, 1, 0xa00,
                 2});
            if (options != 0) add({0x0101, 0x0101});
        }
        add({5000, udp_port_, 8 + datagram, 1});
        while (datagram-- != 0) frame.push_back(random_());
        fill_checksums(frame, parse_frame(frame));
        if (oddity == Oddity::bad_udp_checksum) frame.back() ^= 1;
        if (oddity == Oddity::bad_ip_checksum) frame[ip + 10] ^= 1;
        if (frame.size() < 60) frame.resize(60);
        return frame;
    }

    void queue(Frame frame, StreamFault fault = StreamFault::none) {
        CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 1), 1);
        expected_.push_back({std::move(frame), fault});
    }

    /// Once the ring is full, it stays so for the rest of the step.
    void step() {
        millrace_sim_step();
        const std::uint64_t now = std::max(ring.stats().missed, missed_by_the_kernels_count() - missed_before_);
        CHECK(now - missed <= expected_.size());
        expected_.resize(expected_.size() - (now - missed));
        missed = now;
    }

    void send(unsigned count) {
        while (count-- != 0) queue(frame_of(datagram_bytes()));
        step();
    }

    /// The next packets must be these. The batch is held until release().
    StreamBatch check(const StreamBatch& batch) {
        Held held{batch};
        CHECK(batch.count + (batch.fault != StreamFault::none) <= expected_.size());
        for (unsigned i = 0; i < batch.count; ++i, expected_.pop_front()) {
            CHECK_EQ(expected_.front().fault, StreamFault::none);
            held.frames.push_back(std::move(expected_.front().frame));
        }
        if (batch.fault != StreamFault::none) {
            CHECK_EQ(batch.fault, expected_.front().fault);
            ++faults_[static_cast<unsigned>(batch.fault)];
            expected_.pop_front();
        }
        compare(held);
        delivered += batch.count;
        if (batch.count != 0) held_.push_back(std::move(held));
        return batch;
    }

    void read_all() {
        while (check(ring.flush(1000))) {
        }
        CHECK_EQ(expected_.size(), 0);
        CHECK_EQ(ring.stats().packets, delivered);
        CHECK(ring.stats().faults == faults_);
        for (unsigned waited = 0; ring.stats().missed != missed; ++waited) {
            CHECK(waited < 60'000);
            usleep(1000);
        }
    }

    /// The oldest batches, which must still be as they were.
    void release(std::size_t count = SIZE_MAX) {
        StreamBatch last;
        for (; count != 0 && !held_.empty(); --count, held_.pop_front()) {
            compare(held_.front());
            last = held_.front().batch;
        }
        ring.release(last);
    }

    const StreamConfig config;
    StreamRing ring;
    flow::Id rule;
    std::uint64_t delivered = 0;
    std::uint64_t missed = 0;

private:
    struct Expected {
        Frame frame;
        StreamFault fault;
    };
    struct Held {
        StreamBatch batch;
        std::vector<Frame> frames;
    };

    void compare(const Held& held) const {
        const StreamBatch& batch = held.batch;
        if (batch.count == 0) return CHECK(batch.payloads.empty() && batch.headers.empty());
        const std::size_t network = (config.vlan ? 18 : 14) + (config.ipv6 ? 48 : 28);
        const bool split = config.mode == StreamMode::strip || config.mode == StreamMode::separate;
        const std::size_t payload_start = split ? network + config.header_bytes : 0;
        const std::size_t header_start = config.mode == StreamMode::strip ? network : 0;
        const std::size_t header_bytes = payload_start - header_start;
        const std::size_t payload_bytes =
            config.any_length ? batch.frame_bytes : network + datagram_bytes() - payload_start;
        const std::size_t pitch = batch.payloads.size() / batch.count;
        CHECK(config.mode == StreamMode::padded ? pitch % 64 == 0 && pitch >= payload_bytes : pitch == payload_bytes);
        CHECK(config.any_length || pitch == ring.layout().payload_pitch);
        CHECK_EQ(batch.headers.size(), batch.count * header_bytes);
        bool exact = true;
        for (std::size_t i = 0; i < batch.count; ++i) {
            const Frame& frame = held.frames[i];
            exact = exact && (!config.any_length || frame.size() == batch.frame_bytes) &&
                    std::memcmp(batch.payloads.data() + i * pitch, &frame[payload_start], payload_bytes) == 0 &&
                    std::memcmp(batch.headers.data() + i * header_bytes, &frame[header_start], header_bytes) == 0;
        }
        CHECK(exact);
    }

    std::uint16_t udp_port_;
    std::uint64_t missed_before_ = missed_by_the_kernels_count();
    std::minstd_rand random_{1};
    std::deque<Expected> expected_;
    std::deque<Held> held_;
    std::array<std::uint64_t, stream_fault_kinds> faults_{};
};

}  // namespace stream_test
