#include "top_frame.hpp"

#include <algorithm>
#include <cmath>

#include <millrace/detail/format.hpp>

#include "words.hpp"

namespace millrace::app {

namespace {

constexpr unsigned columns_beside_bar = 56;

}  // namespace

std::string TopFrame::bar(std::string_view name, double share, unsigned columns) {
    const unsigned width = std::clamp(columns, 66U, 116U) - columns_beside_bar;
    return format("  {:<16} [{:<{}}]", name, std::string(std::ceil(std::clamp(share, 0.0, 1.0) * width), '#'), width);
}

Lines TopFrame::core_lines(unsigned columns) const {
    Lines lines{cores.empty() ? "Core load: no core is polling" : "Core load"};
    for (const auto& [lcore, load] : cores)
        lines.push_back(
            format("{} {:5.1f}% busy", bar(format("lcore {}", lcore), load, columns), 100 * std::min(load, 1.0)));
    return lines;
}

Lines TopFrame::drop_lines() const {
    Lines lines{drops.empty() ? "Drops: none" : "Drops"};
    for (const auto& [name, rate, total] : drops)
        lines.push_back(format("  {:<40} {:>11} {:>14} in all", name, with_prefix(rate, "pps"), total));
    return lines;
}

Lines TopFrame::traffic_lines(const char* heading, const std::vector<Traffic>& rows, unsigned columns) {
    double fastest = 1;
    for (const Traffic& row : rows) fastest = std::max(fastest, row.packets);
    Lines lines{heading};
    for (const Traffic& row : rows) {
        lines.push_back(format("{} {:>11} {:>11}{}", bar(row.name, row.packets / fastest, columns),
                               with_prefix(row.packets, "pps"), with_prefix(8 * row.bytes, "bps"),
                               row.fill ? format("  ring {:3.0f}%", 100 * *row.fill) : ""));
    }
    return lines;
}

}  // namespace millrace::app
