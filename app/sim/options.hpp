// The launcher's command line.
#pragma once

#include <optional>
#include <vector>

#include "board/board.hpp"

namespace simcard {

struct WireChoice {
    WireKind kind = WireKind::pair;
    std::string name;  // of a TAP or another interface
    std::string in, out;
    unsigned size = 64, flows = 1;
    std::uint64_t count = UINT64_MAX;
    CableSettings cable{};
};

struct Options {
    Settings settings;
    std::vector<WireChoice> wires;
    std::vector<std::string> faults, command;
    std::string trace, report, kernel_log;
    /// With --linux: which kernel, or "" for the usual one.
    std::optional<std::string> linux_kernel;
    bool help = false;
};

/// Throws an Error for anything wrong.
Options read_options(std::span<const std::string> words);
std::string usage();

}  // namespace simcard
