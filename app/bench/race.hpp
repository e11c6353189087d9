// The measurement, the same for every driver. It runs under millrace-sim --manual, where the card moves only when
// told to, and so never inside a timed region.
#pragma once

#include <dlfcn.h>
#include <sys/prctl.h>

#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include <millrace/log.hpp>
#include <millrace/packet_flags.hpp>
#include <millrace/packet_type.hpp>

#include "timer.hpp"
#include "traffic.hpp"

namespace millrace::bench {

inline constexpr unsigned largest_burst = 512;

class Card {
public:
    void inject(std::span<const std::uint8_t> frame, unsigned count) const {
        if (inject_(0, frame.data(), frame.size(), count) != static_cast<int>(count)) {
            throw Error{EIO, "the card did not take the frames"};
        }
    }
    void deliver(std::span<const std::uint8_t> frame, unsigned count) const {
        inject(frame, count);
        step();
    }
    void step() const { step_(); }
    std::uint64_t sent() const { return sent_(0); }

private:
    template <typename Function>
    static Function* find(const char* name) {
        if (void* const call = dlsym(RTLD_DEFAULT, name)) return reinterpret_cast<Function*>(call);
        throw Error{ENODEV, "there is no simulated card", "run this through millrace-bench"};
    }

    int (*inject_)(unsigned, const void*, std::size_t,
                   unsigned) = find<int(unsigned, const void*, std::size_t, unsigned)>("millrace_sim_inject");
    void (*step_)() = find<void()>("millrace_sim_step");
    std::uint64_t (*sent_)(unsigned) = find<std::uint64_t(unsigned)>("millrace_sim_sent");
};

/// The whole of a race's main(). `race` takes the Scenario.
int run_race(int argc, char** argv, const auto& race) try {
    const Scenario scenario{argc, argv};
    if (scenario.small_pages != 0) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    race(scenario);
    return 0;
} catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
}

/// One JSON object, for millrace-bench. The ticks are for each packet.
inline void print_result(std::uint64_t packets, double receive_ticks, double send_ticks, bool huge_pages,
                         std::string_view paths) {
    std::puts(
        format(R"({{"packets": {}, "receive_ticks": {:.3f}, "send_ticks": {:.3f}, "huge_pages": {}, "paths": "{}"}})",
               packets, receive_ticks, send_ticks, huge_pages ? "true" : "false", paths)
            .c_str());
}

/// For each round of the best sample. A round returns its own.
double best_ticks(const Scenario& scenario, const auto& round) {
    std::uint64_t best = UINT64_MAX;
    for (unsigned sample = 0; sample < scenario.samples; ++sample) {
        std::uint64_t ticks = 0;
        for (unsigned i = 0; i < rounds_per_sample; ++i) ticks += round();
        best = std::min(best, ticks);
    }
    return (static_cast<double>(best) - static_cast<double>(timer_cost())) / rounds_per_sample;
}

// Callgrind counts the instructions within functions of these names.

template <typename Side>
[[gnu::noinline]] unsigned measured_receive(Side& side, unsigned queue, typename Side::Packet** packets,
                                            unsigned count) {
    return side.receive(queue, packets, count);
}

template <typename Side>
[[gnu::noinline]] unsigned measured_send(Side& side, unsigned queue, typename Side::Packet** packets, unsigned count) {
    return side.send(queue, packets, count);
}

// What testpmd's txonly does. For many flows it changes one byte, and leaves the checksum wrong.
template <typename Side>
[[gnu::noinline]] unsigned measured_generate(Side& side, const Frame& frame, typename Side::Packet** packets,
                                             unsigned count, bool many_flows) {
    constexpr unsigned headers = 42, source_subnet = 28;
    static std::uint8_t flow = 0;
    side.allocate(packets, count);
    for (auto* packet : std::span{packets, count}) {
        std::memcpy(static_cast<std::uint8_t*>(packet->buf_addr) + packet->data_off, frame.data(), headers);
        packet->pkt_len = packet->data_len = frame.size();
        if (many_flows) static_cast<std::uint8_t*>(packet->buf_addr)[packet->data_off + source_subnet] = flow++;
    }
    return side.send(0, packets, count);
}

// What a router does to each frame: new Ethernet addresses, one hop less, and the IPv4 checksum to match.
template <typename Packet>
[[gnu::noinline]] void measured_rewrite(Packet* const* packets, unsigned count) {
    for (Packet* packet : std::span{packets, count}) {
        auto* const frame = static_cast<std::uint8_t*>(packet->buf_addr) + packet->data_off;
        std::uint8_t addresses[12];
        std::memcpy(addresses, frame, 12);
        std::memcpy(frame, addresses + 6, 6);
        std::memcpy(frame + 6, addresses, 6);
        constexpr unsigned time_to_live = 22, checksum = 24;
        --frame[time_to_live];
        const unsigned sum = (frame[checksum] << 8 | frame[checksum + 1]) + 0x100;
        frame[checksum] = sum >> 8;
        frame[checksum + 1] = sum + (sum >> 16);
    }
}

template <typename Side>
class Race {
public:
    Race(Side& side, const Scenario& scenario) : side_{side}, scenario_{scenario} {
        if (scenario.burst > largest_burst) throw Error{EINVAL, "the burst is too long", "give 512 at most"};
        find_flows();
    }

    /// Prints the ticks per packet of the best sample, less the timer's own.
    void run() {
        Ticks best{UINT32_MAX, UINT32_MAX};
        for (unsigned sample = 0; sample < scenario_.samples; ++sample) {
            Ticks ticks{};
            for (unsigned i = 0; i < rounds_per_sample; ++i) round(i % scenario_.queues, ticks);
            if (ticks.receive + ticks.send < best.receive + best.send) best = ticks;
        }
        if (marks_due_ != 0) throw Error{EIO, "some frames lack their mark"};
        if (card_.sent() != frames_due_ || side_.bytes_received() != bytes_offered_) {
            throw Error{EIO, format("{} of {} frames left the card, and {} of {} bytes were counted in", card_.sent(),
                                    frames_due_, side_.bytes_received(), bytes_offered_)};
        }
        const unsigned per_sample = rounds_per_sample * (scenario_.burst != 0 ? scenario_.burst : empty_polls);
        const auto per_packet = [&, timer = static_cast<double>(timer_cost())](std::uint64_t ticks) {
            return ticks == 0 ? 0 : (static_cast<double>(ticks) - timer) / per_sample;
        };
        print_result(std::uint64_t{scenario_.samples} * per_sample, per_packet(best.receive), per_packet(best.send),
                     side_.on_huge_pages(), side_.paths());
    }

private:
    static constexpr unsigned empty_polls = 32;  // in one timed region
    static constexpr unsigned tcp_headers = 54;

    struct Ticks {
        std::uint64_t receive;
        std::uint64_t send;
    };

    // Tries one flow after another until RSS has put one on each queue. Whole bursts keep the rounds in step with the
    // ring.
    void find_flows() {
        frames_.resize(scenario_.queues);
        for (unsigned flow = 1, found = 0; found < scenario_.queues; ++flow) {
            if (flow > UINT16_MAX) throw Error{EIO, "RSS does not reach every queue"};
            const auto frame = make_frame({scenario_.frame_bytes, flow, scenario_.segment_bytes != 0});
            card_.deliver(frame, scenario_.poll_size());
            bytes_offered_ += frame.size() * scenario_.poll_size();
            for (unsigned queue = 0; queue < scenario_.queues; ++queue) {
                const unsigned count = side_.receive(queue, packets_, scenario_.poll_size());
                if (count == 0) continue;
                side_.free(packets_, count);
                found += std::exchange(frames_[queue], frame).empty() ? 1 : 0;
            }
        }
    }

    // The sequence numbers start again for each packet, which ends the one before.
    void offer_segments() {
        const unsigned payload = scenario_.frame_bytes - tcp_headers;
        for (unsigned i = 0; i < scenario_.burst * scenario_.merged; ++i)
            card_.inject(
                make_frame({.bytes = scenario_.frame_bytes, .tcp = true, .sequence = i % scenario_.merged * payload}),
                1);
        bytes_offered_ += std::uint64_t{scenario_.burst} * (tcp_headers + scenario_.merged * payload);
        card_.step();
    }

    void offer(unsigned queue) {
        if (scenario_.merged != 0) return offer_segments();
        const unsigned alike = scenario_.is_mixture() ? 0 : scenario_.burst;
        if (alike != 0) card_.inject(frames_[queue], alike);
        bytes_offered_ += frames_[queue].size() * alike;
        for (unsigned i = alike; i < scenario_.burst; ++i) {
            const FrameKind kind = mixture_.next();
            const Frame frame = make_frame(kind);
            card_.inject(frame, 1);
            bytes_offered_ += frame.size() - (kind.tagged ? 4 : 0);
            marks_due_ += kind.flow == marked_flow ? 1 : 0;
        }
        card_.step();
    }

    // The application's part, which is not timed. DPDK numbers its flags and packet types as we do.
    void prepare(typename Side::Packet*& packet) {
        const bool ipv6 = (packet->packet_type & ptype::l3_mask) == ptype::l3_ipv6_ext_unknown;
        const bool tcp = (packet->packet_type & ptype::l4_mask) == ptype::l4_tcp;
        const std::uint16_t tag = packet->vlan_tci;
        std::uint64_t flags = (packet->ol_flags & rx_flag::vlan_stripped) != 0 ? tx_flag::vlan : 0;
        marks_due_ -= (packet->ol_flags & rx_flag::mark) != 0 ? 1 : 0;
        if (scenario_.offloads != 0) {
            flags |= ipv6 ? tx_flag::ipv6 : tx_flag::ipv4 | tx_flag::ip_checksum;
            flags |= tcp ? tx_flag::tcp_checksum : tx_flag::udp_checksum;
        }
        if (scenario_.segment_bytes != 0) flags |= tx_flag::tcp_segmentation | tx_flag::ipv4 | tx_flag::ip_checksum;

        if (mixture_.chance(scenario_.second_pool)) {
            packet = side_.move_to_second_pool(packet);
        } else if (mixture_.chance(scenario_.cloned)) {
            packet = side_.replace_by_clone(packet);
        } else if (mixture_.chance(scenario_.chained)) {
            side_.add_segment(*packet);
        }
        packet->ol_flags |= flags;
        packet->vlan_tci = tag;
        if (scenario_.segment_bytes == 0) return;  // neither driver needs the lengths for a checksum
        packet->l2_len = 14;
        packet->l3_len = packet->l4_len = 20;
        packet->tso_segsz = scenario_.segment_bytes;
    }

    void generate(Ticks& ticks) {
        frames_due_ += timed(ticks.send, [&] {
            return measured_generate(side_, frames_[0], packets_, scenario_.burst, scenario_.flows != 0);
        });
        card_.step();
    }

    void round(unsigned queue, Ticks& ticks) {
        if (scenario_.generate != 0) return generate(ticks);
        offer(queue);
        const unsigned size = scenario_.poll_size();
        const bool rewrite = scenario_.rewrite != 0;
        const unsigned polls = scenario_.burst != 0 ? 1 : empty_polls;
        const unsigned received = timed(ticks.receive, [&] {
            unsigned count = 0;
            // DPDK may end a burst early at a compressed session.
            for (unsigned poll = 0; poll < polls || (count < scenario_.burst && poll < size); ++poll)
                count += measured_receive(side_, queue, packets_ + count, size);
            if (rewrite) measured_rewrite(packets_, count);
            return count;
        });
        if (received != scenario_.burst)
            throw Error{EIO, format("{} of {} frames were received", received, scenario_.burst)};
        if (scenario_.receive_only != 0 || received == 0) return side_.free(packets_, received);

        const unsigned mss = scenario_.segment_bytes;
        if (mss != 0 || scenario_.is_mixture())
            std::for_each_n(packets_, received, [&](auto*& each) { prepare(each); });
        if (scenario_.on_time != 0) side_.set_times_to_now({packets_, received});
        if (scenario_.send_only != 0) ticks.receive = 0;
        timed(ticks.send, [&] { return measured_send(side_, queue, packets_, received); });
        frames_due_ += received * (mss == 0 ? 1 : (scenario_.frame_bytes - tcp_headers + mss - 1) / mss);
        card_.step();
    }

    Side& side_;
    const Scenario& scenario_;
    const Card card_;
    std::vector<Frame> frames_;  // one for each queue
    Mixture mixture_{scenario_};
    std::uint64_t bytes_offered_ = 0;
    std::uint64_t frames_due_ = 0;
    std::uint64_t marks_due_ = 0;
    typename Side::Packet* packets_[2 * largest_burst]{};
};

}  // namespace millrace::bench
