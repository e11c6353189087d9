// The parts of a screen that testpmd's top and millrace-top share.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "screen.hpp"

namespace millrace::app {

/// Of one period. Rates are for a second.
struct TopFrame {
    struct Traffic {
        std::string name;
        double packets, bytes;
        /// The share of its ring that is in use.
        std::optional<double> fill{};
    };
    struct Drop {
        std::string name;
        double rate;
        std::uint64_t total;
    };

    Lines core_lines(unsigned columns) const;
    Lines drop_lines() const;
    static Lines traffic_lines(const char* heading, const std::vector<Traffic>& rows, unsigned columns);
    /// A name and a bar, which leave room for the figures.
    static std::string bar(std::string_view name, double share, unsigned columns);

    /// The busy share, by lcore.
    std::map<unsigned, double> cores;
    std::vector<Drop> drops;
    std::vector<Traffic> queues;
};

}  // namespace millrace::app
