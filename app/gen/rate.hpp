#pragma once

#include <millrace/port_config.hpp>

namespace millrace::gen {

struct Rate {
    /// "10Mpps", "25Gbps", "50%" or "max".
    static Rate parse(std::string_view text);

    bool is_max() const noexcept { return frames == 0 && bits == 0 && share == 0; }
    /// Turns a share of the link into bits.
    Rate on(const Link& link) const;
    /// 0 for no limit. Not for a share.
    double frames_per_second(double size) const noexcept;
    /// The same, but refuses what the link cannot carry.
    double frames_per_second(double size, const Link& link) const;

    std::string text = "max";
    /// For a second. One at most is not 0.
    double frames = 0, bits = 0, share = 0;
};

}  // namespace millrace::gen
