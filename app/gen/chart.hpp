#pragma once

#include "trial.hpp"

namespace millrace::gen {

/// What measure has found for one size.
struct Finding {
    unsigned size;
    /// The fastest that passed.
    std::optional<Trial> best{};
    /// Why no faster one did: "device", "link", "--rate", "sender", "pause frames" or "interrupt".
    std::string_view limit = "device";
    std::vector<Trial> trials{};
};

/// Throughput and latency by size, as SVG.
std::string draw_chart(std::span<const Finding> findings, const std::string& subtitle);

}  // namespace millrace::gen
