// Opens port after port with random settings, until enough packets and faults have gone by. Prints totals as JSON.
#pragma once

#include <malloc.h>

#include <fstream>

#include <millrace/detail/text.hpp>

#include "soak/card.hpp"

namespace soak {

inline std::size_t heap_in_use() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/// What happened, by name.
using Totals = std::map<std::string, std::uint64_t>;

inline std::size_t resident_bytes() {
    std::size_t mapped = 0;
    std::size_t resident = 0;
    std::ifstream{"/proc/self/statm"} >> mapped >> resident;
    return resident * sysconf(_SC_PAGESIZE);
}

template <typename Life>
class Run {
public:
    Run(std::uint64_t seed, std::uint64_t packets, std::uint64_t faults, bool refusals)
        : dice_{seed}, packets_wanted_{packets}, faults_wanted_{faults}, refusals_{refusals} {}

    void go() {
        while (packets_ < packets_wanted_ || Card::faults() < faults_wanted_) {
            live();
            measure_memory();
        }
        totals_["packets"] = packets_;
        totals_["faults"] = Card::faults();
        const char* lead = "{";
        for (const auto& [name, value] : totals_) {
            std::fputs(format("{}\"{}\": {}", std::exchange(lead, ", "), name, value).c_str(), stdout);
        }
        std::puts("}");
    }

private:
    void live() {
        const auto life = std::make_unique<Life>(dice_, card_, totals_);
        circumstances = format("port {} of this run, with {}", ++totals_["ports"], life->describe());
        if (!life->begin()) return;
        // Calm lives let the rings' counters wrap; hectic ones make events collide.
        const unsigned calm = dice_.pick({2, 16, 200});
        for (unsigned turns = 50 * calm; turns != 0 && life->packets() < packets_wanted_ / 16; --turns) {
            life->turn();
            if (dice_.one_in(calm)) life->interfere();
            if (card_.is_in_trouble()) {
                std::this_thread::sleep_for(1ms);
            } else if (Card::faults() * packets_wanted_ < faults_wanted_ * (packets_ + life->packets())) {
                arm_fault();
            }
        }
        life->end();
        packets_ += life->packets();
    }

    void arm_fault() {
        if (dice_.one_in(200)) return card_.arm(Fault::link_flap, dice_.between(1, 300));  // seldom, as it lasts
        const Fault kind = dice_.pick({Fault::rx_error, Fault::rx_error, Fault::tx_error, Fault::tx_error,
                                       Fault::filler, Fault::command, Fault::command, Fault::registration});
        const bool counts_requests = kind == Fault::command || kind == Fault::registration;
        if (refusals_ || !counts_requests) card_.arm(kind, dice_.between(1, counts_requests ? 12 : 300));
    }

    // By a tenth of the way, every buffer that is kept for reuse has its size.
    void measure_memory() {
        malloc_trim(0);
        const char* const when = packets_ < packets_wanted_ / 10 || totals_["ports"] < 3 ? "early" : "late";
        totals_[format("heap_bytes_{}", when)] = heap_in_use();
        totals_[format("resident_bytes_{}", when)] = resident_bytes();
    }

    Dice dice_;
    Card card_;
    Totals totals_;
    const std::uint64_t packets_wanted_;
    const std::uint64_t faults_wanted_;
    const bool refusals_;
    std::uint64_t packets_ = 0;
};

/// `argv` has a seed, and the packets and faults wanted. With `refusals`, some faults are requests that the card
/// refuses.
template <typename Life>
void run(char** argv, bool refusals) try {
    using detail::parse_number;
    Run<Life>{parse_number("the seed", argv[1], 0, UINT64_MAX), parse_number("the packets", argv[2], 1000, 1ULL << 40),
              parse_number("the faults", argv[3], 0, 1 << 20), refusals}
        .go();
} catch (const std::exception& error) {
    fail(error.what());
}

}  // namespace soak
