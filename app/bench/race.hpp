// The measurement, the same for every driver. It runs under millrace-sim --manual, where the card moves only when
// told to, and so never inside a timed region.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "scenario.hpp"

namespace millrace::bench {

inline constexpr unsigned largest_burst = 512;
inline constexpr unsigned rounds_per_sample = 128;

class Card {
public:
    void deliver(std::span<const std::uint8_t> frame, unsigned count) const {
        if (inject_(0, frame.data(), frame.size(), count) != static_cast<int>(count)) {
            throw Error{EIO, "the card did not take the frames"};
        }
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

/// Fenced, so that the work between two readings stays between them.
inline std::uint64_t read_timer() noexcept {
    std::uint64_t count = 0;
#if defined(__x86_64__)
    asm volatile("lfence; rdtsc; lfence; shl $32, %%rdx; or %%rdx, %%rax" : "=a"(count)::"rdx", "memory");
#else
    asm volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(count)::"memory");
#endif
    return count;
}

/// Adds the ticks that `work` takes to `total`.
template <typename Work>
[[gnu::always_inline]] inline auto timed(std::uint64_t& total, Work work) {
    const std::uint64_t start = read_timer();
    const auto result = work();
    total += read_timer() - start;
    return result;
}

/// What timing nothing costs, at its least, over one sample's rounds.
inline std::uint64_t timer_cost() {
    std::uint64_t least = UINT64_MAX;
    for (unsigned sample = 0; sample < 200; ++sample) {
        std::uint64_t total = 0;
        for (unsigned round = 0; round < rounds_per_sample; ++round) timed(total, [] { return 0; });
        least = std::min(least, total);
    }
    return least;
}

/// A UDP packet for the card's first port.
inline std::vector<std::uint8_t> make_frame(unsigned bytes) {
    const unsigned ip_bytes = bytes - 14;
    const unsigned udp_bytes = ip_bytes - 20;
    const std::uint16_t sum = 0xeec5 - ip_bytes;  // of the IPv4 header below
    const auto high = [](unsigned word) { return static_cast<std::uint8_t>(word >> 8); };
    const auto low = [](unsigned word) { return static_cast<std::uint8_t>(word); };
    std::vector<std::uint8_t> frame{2,
                                    0,
                                    0,
                                    0,
                                    0,
                                    1,
                                    2,
                                    0,
                                    0,
                                    0,
                                    0,
                                    9,
                                    0x08,
                                    0x00,  //
                                    0x45,
                                    0,
                                    high(ip_bytes),
                                    low(ip_bytes),
                                    0,
                                    0,
                                    0,
                                    0,
                                    64,
                                    17,
                                    high(sum),
                                    low(sum),
                                    198,
                                    18,
                                    0,
                                    1,
                                    198,
                                    18,
                                    0,
                                    2,  //
                                    0,
                                    9,
                                    0,
                                    9,
                                    high(udp_bytes),
                                    low(udp_bytes),
                                    0,
                                    0};
    frame.resize(bytes);
    return frame;
}

// Callgrind counts the instructions within functions of these names.

template <typename Side>
[[gnu::noinline]] unsigned measured_receive(Side& side, typename Side::Packet** packets, unsigned count) {
    return side.receive(packets, count);
}

template <typename Side>
[[gnu::noinline]] unsigned measured_send(Side& side, typename Side::Packet** packets, unsigned count) {
    return side.send(packets, count);
}

/// Prints one JSON object: the ticks per packet of the best sample, less the timer's own.
template <typename Side>
void race(Side& side, const Scenario& scenario) {
    const Card card;
    const std::vector<std::uint8_t> frame = make_frame(scenario.frame_bytes);
    const unsigned burst = std::min(scenario.burst, largest_burst);
    typename Side::Packet* packets[largest_burst];
    std::uint64_t best_receive = UINT32_MAX;
    std::uint64_t best_send = UINT32_MAX;
    for (unsigned sample = 0; sample < scenario.samples; ++sample) {
        std::uint64_t receive = 0;
        std::uint64_t send = 0;
        for (unsigned round = 0; round < rounds_per_sample; ++round) {
            card.deliver(frame, burst);
            const unsigned received = timed(receive, [&] { return measured_receive(side, packets, burst); });
            const unsigned sent = timed(send, [&] { return measured_send(side, packets, received); });
            if (sent != burst)
                throw Error{EIO, format("of {} frames, {} were received and {} sent", burst, received, sent)};
            card.step();
        }
        if (receive + send >= best_receive + best_send) continue;
        best_receive = receive;
        best_send = send;
    }
    const std::uint64_t total = std::uint64_t{scenario.samples} * rounds_per_sample * burst;
    if (card.sent() != total || side.bytes_received() != total * frame.size()) {
        throw Error{EIO, format("of {} frames, {} left the card; {} bytes were counted in", total, card.sent(),
                                side.bytes_received())};
    }
    const auto per_packet = [&, timer = static_cast<double>(timer_cost())](std::uint64_t ticks) {
        return (static_cast<double>(ticks) - timer) / (rounds_per_sample * burst);
    };
    std::puts(
        format(R"({{"packets": {}, "receive_ticks": {:.3f}, "send_ticks": {:.3f}, "huge_pages": {}, "paths": "{}"}})",
               total, per_packet(best_receive), per_packet(best_send), side.on_huge_pages() ? "true" : "false",
               side.paths())
            .c_str());
}

}  // namespace millrace::bench
