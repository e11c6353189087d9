// The measurement, the same for every driver. It runs under millrace-sim --manual, where the card moves only when
// told to, and so never inside a timed region.
#pragma once

#include <dlfcn.h>
#include <sys/prctl.h>

#include <cstdio>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include <millrace/log.hpp>

#include "scenario.hpp"
#include "timer.hpp"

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

/// A UDP or TCP packet for the card's first port. Its flow is the source port.
inline std::vector<std::uint8_t> make_frame(unsigned bytes, unsigned flow = 9, bool tcp = false) {
    std::vector<std::uint8_t> frame{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 9};
    const unsigned ip_bytes = bytes - 14;
    const unsigned protocol = tcp ? 6 : 17;
    const unsigned checksum = 0xeed6 - protocol - ip_bytes;
    const auto append = [&](std::initializer_list<unsigned> words) {
        for (const unsigned word : words) {
            frame.push_back(word >> 8);
            frame.push_back(word);
        }
    };
    append({0x0800, 0x4500, ip_bytes, 0, 0, 0x4000 | protocol, checksum, 0xc612, 1, 0xc612, 2, flow, 9});
    tcp ? append({0, 1, 0, 1, 0x5010, 0xffff}) : append({ip_bytes - 20});
    frame.resize(bytes);
    return frame;
}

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

template <typename Packet>
[[gnu::noinline]] void measured_swap(Packet* const* packets, unsigned count) {
    for (Packet* packet : std::span{packets, count}) {
        auto* const frame = static_cast<std::uint8_t*>(packet->buf_addr) + packet->data_off;
        std::uint8_t addresses[12];
        std::memcpy(addresses, frame, 12);
        std::memcpy(frame, addresses + 6, 6);
        std::memcpy(frame + 6, addresses, 6);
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
            const auto frame = make_frame(scenario_.frame_bytes, flow, scenario_.segment_bytes != 0);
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

    // Mixed sizes are the usual 7:4:1 of short, middling and long, in an order that no predictor learns.
    void offer(unsigned queue) {
        for (unsigned left = scenario_.burst; left != 0;) {
            const unsigned draw = random_() % 12;
            const auto& frame = scenario_.mixed_sizes == 0 ? frames_[queue]
                                                           : mixture_[draw < 7    ? 0
                                                                      : draw < 11 ? 1
                                                                                  : 2];
            const unsigned count = scenario_.mixed_sizes == 0 ? left : 1;
            card_.inject(frame, count);
            bytes_offered_ += frame.size() * count;
            left -= count;
        }
        card_.step();
    }

    void round(unsigned queue, Ticks& ticks) {
        offer(queue);
        const unsigned size = scenario_.poll_size();
        const bool swap = scenario_.swap_macs != 0;
        const unsigned polls = scenario_.burst != 0 ? 1 : empty_polls;
        const unsigned received = timed(ticks.receive, [&] {
            unsigned count = 0;
            for (unsigned poll = 0; poll < polls; ++poll) count += measured_receive(side_, queue, packets_, size);
            if (swap) measured_swap(packets_, count);
            return count;
        });
        if (received != scenario_.burst)
            throw Error{EIO, format("{} of {} frames were received", received, scenario_.burst)};
        if (scenario_.receive_only != 0 || received == 0) return side_.free(packets_, received);

        const unsigned mss = scenario_.segment_bytes;
        for (unsigned i = 0; mss != 0 && i < received; ++i) side_.ask_for_tso(*packets_[i], mss);
        timed(ticks.send, [&] { return measured_send(side_, queue, packets_, received); });
        frames_due_ += received * (mss == 0 ? 1 : (scenario_.frame_bytes - tcp_headers + mss - 1) / mss);
        card_.step();
    }

    Side& side_;
    const Scenario& scenario_;
    const Card card_;
    std::vector<std::vector<std::uint8_t>> frames_;  // one for each queue
    const std::vector<std::uint8_t> mixture_[3]{make_frame(64), make_frame(590), make_frame(1514)};
    std::minstd_rand random_;
    std::uint64_t bytes_offered_ = 0;
    std::uint64_t frames_due_ = 0;
    typename Side::Packet* packets_[largest_burst]{};
};

}  // namespace millrace::bench
