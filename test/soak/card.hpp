// The far side of port 0: its wire, its faults, and the card's own record of what never reached the driver.
#pragma once

#include <millrace/sim.h>

#include <thread>

#include "board/board.hpp"
#include "soak/frames.hpp"

namespace soak {

using namespace std::chrono_literals;
using simcard::Drop;
using simcard::Fault;

class Card {
public:
    Card() {
        const char* const path = std::getenv(simcard::board_variable);
        require(path != nullptr, "run this under: millrace-sim --port keep");
        simcard::Board::attach(path);
    }

    static bool is_stepped() { return simcard::settings().manual; }

    static void step() {
        if (is_stepped()) return millrace_sim_step();
        std::this_thread::yield();
    }

    /// Steps until `done`. False if that takes so long that it never will be.
    static bool step_until(const auto& done) {
        const auto deadline = std::chrono::steady_clock::now() + 30s;
        for (unsigned round = 0; step(), !done(); ++round) {
            if (std::chrono::steady_clock::now() > deadline) return false;
            if (round > 3) std::this_thread::sleep_for(100us);
        }
        return true;
    }

    static void offer(Bytes frame) {
        if (millrace_sim_inject(0, frame.data(), frame.size(), 1) == 1) return;
        empty_the_wire();
        require(millrace_sim_inject(0, frame.data(), frame.size(), 1) == 1, "the wire takes no frame");
    }

    static void empty_the_wire() {
        require(step_until([] { return port().inbound.empty(); }), "frames stay on the wire");
    }

    /// The oldest frame that the port has sent, until the next call; empty if there is none.
    Bytes collect() {
        const int length = millrace_sim_collect(0, collected_, sizeof collected_);
        require(length >= 0, "cannot collect a frame: {}", std::strerror(-length));
        return {collected_, static_cast<std::size_t>(length)};
    }

    static std::uint64_t dropped(Drop reason) { return port().dropped(reason); }

    /// Lost before steering, or left to the kernel.
    static std::uint64_t never_the_drivers() {
        return dropped(Drop::link_down) + dropped(Drop::oversize) + dropped(Drop::not_for_kernel) +
               dropped(Drop::kernel_busy) + port().counters.to_kernel;
    }

    static std::uint64_t struck(Fault kind) { return simcard::board().faults.struck(kind); }
    bool is_waiting(Fault kind) const { return armed_[static_cast<unsigned>(kind)] != struck(kind); }

    static std::uint64_t faults() {
        std::uint64_t all = 0;
        for (unsigned kind = 0; kind < simcard::fault_names.size(); ++kind) all += struck(static_cast<Fault>(kind));
        return all;
    }

    /// One of each kind at a time.
    void arm(Fault kind, unsigned occasion) {
        if (is_waiting(kind)) return;
        const std::string text = format("{}@{}", simcard::fault_names[static_cast<unsigned>(kind)], occasion);
        require(millrace_sim_fault(text.c_str()) == 0, "cannot add the fault {}", text);
        ++armed_[static_cast<unsigned>(kind)];
    }

    /// Tries again after each refusal that a fault has earned. Any other goes to the caller.
    static auto insist(const auto& request) {
        const auto refusals = [] { return struck(Fault::command) + struck(Fault::registration); };
        for (;;) {
            const std::uint64_t before = refusals();
            try {
                return request();
            } catch (const Error&) {
                if (refusals() == before) throw;
            }
        }
    }

    /// Whether a queue or the link is likely to be down. At full speed, a run would spend all its frames on that.
    bool is_in_trouble() {
        const auto now = std::chrono::steady_clock::now();
        const std::uint64_t errors = struck(Fault::rx_error) + struck(Fault::tx_error);
        if (std::exchange(errors_seen_, errors) != errors) trouble_ends_ = now + 12ms;
        return now < trouble_ends_ || !port().link_up();
    }

private:
    static simcard::Port& port() { return simcard::board().ports[0]; }

    std::array<std::uint64_t, simcard::fault_names.size()> armed_{};
    std::uint64_t errors_seen_ = 0;
    std::chrono::steady_clock::time_point trouble_ends_;
    std::uint8_t collected_[simcard::max_frame]{};
};

}  // namespace soak
