// What the calls of millrace/sim.h do to the board, and how they get there from a guest.
#pragma once

#include "board/board.hpp"

namespace simcard::by_hand {

int inject(unsigned port, Bytes frame, unsigned count);
std::uint64_t sent(unsigned port);
int collect(unsigned port, std::span<std::uint8_t> into);
int add_fault(std::string_view fault);
/// The launcher carries frames to files and interfaces. A step is over when it has done so.
void wait_for_launcher();

/// Memory that a guest shares with the launcher. The guest fills it in, and reading the bell then makes the call.
struct Mailbox {
    static constexpr std::size_t size = 32768;
    /// Set for the guest's programs.
    static constexpr const char* variable = "MILLRACE_SIM_GUEST";
    static constexpr const char* memory_path = "/sys/bus/pci/devices/0000:00:06.0/resource2";
    static constexpr const char* bell_path = "/sys/bus/pci/devices/0000:00:05.0/resource4";

    enum class Call : std::uint8_t { inject, step, sent, collect, fault } call;
    std::uint32_t port, length, count;
    std::int64_t result;
    std::array<std::uint8_t, max_frame> data;
};

}  // namespace simcard::by_hand
