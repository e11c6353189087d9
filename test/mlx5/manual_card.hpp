// Port 0 of a card that the test steps by hand, for programs run under: millrace-sim --manual --port keep
#pragma once

#include <millrace/sim.h>

#include <random>
#include <thread>

#include <millrace/millrace.hpp>

#include "support/unit.hpp"

namespace manual {

using namespace millrace;
using Frame = std::vector<std::uint8_t>;
using Arguments = std::vector<std::pair<std::string, std::string>>;

/// Of the ethertype for local experiments, and different for each `seed`.
inline Frame plain(std::size_t length, unsigned seed = 0) {
    Frame frame{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 1, 0, 0x88, 0xb5};
    for (std::minstd_rand random{seed + 1}; frame.size() < length;) frame.push_back(random() >> 8);
    return frame;
}

inline std::vector<Frame> numbered(unsigned count, std::size_t length = 64) {
    std::vector<Frame> frames;
    while (frames.size() < count) frames.push_back(plain(length, frames.size()));
    return frames;
}

inline Frame bytes_of(const Mbuf& packet) {
    Frame frame(packet.pkt_len);
    frame.resize(packet.copy_to(frame));
    return frame;
}

inline void deliver(const std::vector<Frame>& frames) {
    for (const Frame& frame : frames) CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 1), 1);
    millrace_sim_step();
}

/// What the card has sent by the end of one more step.
inline std::vector<Frame> collect() {
    millrace_sim_step();
    std::vector<Frame> frames;
    Frame buffer(16384);
    for (int length = 0; (length = millrace_sim_collect(0, buffer.data(), buffer.size())) > 0;) {
        frames.emplace_back(buffer.begin(), buffer.begin() + length);
    }
    return frames;
}

class Card {
public:
    explicit Card(const Arguments& arguments = {}, std::size_t buffer_bytes = 2176)
        : eal_{EalConfig{.no_huge = true,
                         .allow = {{"mlx5_0", arguments}},
                         .no_telemetry = true,
                         .log_levels = {{log::Level::error}}}},
          pool{eal_, {.packets = 1024, .buffer_bytes = buffer_bytes, .cache_size = 32}},
          port{Devices{eal_, builtin_drivers()}.open(0)} {
        port.on_event([this](const PortEvent& event) { repairs_ += event.kind == PortEvent::Kind::queue_recovered; });
    }

    Eal& eal() noexcept { return eal_; }

    void start(const PortConfig& config) {
        port.configure(config);
        port.start();
    }

    void start_with_small_rings() {
        start({.pool = pool,
               .rx_descriptors = 32,
               .tx_descriptors = 32,
               .tx_offloads = TxOffload::vlan_insert | TxOffload::tcp_segmentation});
    }

    /// Up to `most` frames, and fewer if a burst comes back empty.
    std::vector<Frame> receive(std::size_t most = SIZE_MAX, std::size_t burst = 32) {
        std::vector<Frame> frames;
        std::vector<Mbuf*> packets(burst);
        while (frames.size() < most) {
            const unsigned count = port.rx(0).receive({packets.data(), std::min(burst, most - frames.size())});
            if (count == 0) break;
            for (unsigned i = 0; i < count; ++i) frames.push_back(bytes_of(*Packet{packets[i]}));
        }
        return frames;
    }

    /// Polls both queues, which notices a failure, until the port's thread has made one more repair.
    void await_repair() {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
        for (++awaited_; repairs_ < awaited_; std::this_thread::sleep_for(std::chrono::microseconds{200})) {
            CHECK(std::chrono::steady_clock::now() < deadline);
            CHECK(receive().empty());
            port.tx(0).cleanup({});
        }
    }

    std::vector<Packet> take_all_buffers() {
        std::vector<Packet> held;
        while (Packet packet = pool.allocate()) held.push_back(std::move(packet));
        return held;
    }

    /// Stops the port. Every buffer must then be in the pool, and only once.
    void check_balance() {
        port.stop();
        CHECK_EQ(pool.available(), pool.size());
        std::vector<Packet> all = take_all_buffers();
        std::sort(all.begin(), all.end());
        CHECK(std::adjacent_find(all.begin(), all.end()) == all.end());
    }

private:
    Eal eal_;
    std::atomic<unsigned> repairs_{0};
    unsigned awaited_ = 0;

public:
    PacketPool pool;
    Port port;
};

}  // namespace manual
