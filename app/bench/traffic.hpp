// The frames that the races offer.
#pragma once

#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "scenario.hpp"

namespace millrace::bench {

using Frame = std::vector<std::uint8_t>;

/// The card's rule marks UDP over IPv4 from this port.
inline constexpr unsigned marked_flow = 7777;

struct FrameKind {
    unsigned bytes = 64;  ///< without the tag
    unsigned flow = 9;    ///< the source port
    bool tcp = false;
    bool ipv6 = false;
    bool tagged = false;
    unsigned sequence = 1;  ///< up to 65535
};

/// For the card's first port, with good checksums.
inline Frame make_frame(FrameKind kind) {
    std::vector<unsigned> words{0x0200, 0, 1, 0x0200, 0, 9};
    const auto append = [&](std::initializer_list<unsigned> more) { words.insert(words.end(), more); };
    const auto checksum_of_last = [&](unsigned count, unsigned start) {
        return 0xffff - std::accumulate(words.end() - count, words.end(), start) % 0xffff;
    };
    const unsigned protocol = kind.tcp ? 6 : 17;
    const unsigned l4_bytes = std::max(kind.bytes - (kind.ipv6 ? 54 : 34), kind.tcp ? 20U : 8U);
    if (kind.tagged) append({0x8100, 100});
    if (kind.ipv6) {
        append({0x86dd, 0x6000, 0, l4_bytes, protocol << 8 | 64, 0x2001, 2, 0, 0, 0, 0, 0, 1, 0x2001, 2, 0, 0,
                0,      0,      0, 2});
    } else {
        append({0x0800, 0x4500, 20 + l4_bytes, 0, 0, 64 << 8 | protocol, 0, 0xc612, 1, 0xc612, 2});
        words.end()[-5] = checksum_of_last(10, 0);
    }
    const std::size_t l4_start = words.size();
    kind.tcp ? append({kind.flow, 9, 0, kind.sequence, 0, 1, 0x5010, 0xffff, 0}) : append({kind.flow, 9, l4_bytes, 0});
    words.back() = checksum_of_last(words.size() - l4_start + (kind.ipv6 ? 16 : 4), protocol + l4_bytes);

    Frame frame;
    for (const unsigned word : words) frame.insert(frame.end(), {std::uint8_t(word >> 8), std::uint8_t(word)});
    frame.resize(2 * l4_start + l4_bytes);
    return frame;
}

/// Draws each frame of a mixture by itself, in an order that no predictor learns.
class Mixture {
public:
    explicit Mixture(const Scenario& scenario) : scenario_{scenario} {}

    /// True so many times in a hundred.
    bool chance(unsigned percent) { return random_() % 100 < percent; }

    FrameKind next() {
        constexpr unsigned sizes[] = {64, 64, 64, 64, 64, 64, 64, 590, 590, 590, 590, 1514};
        FrameKind kind{
            .bytes = scenario_.mixed_sizes != 0 ? sizes[random_() % std::size(sizes)] : scenario_.frame_bytes,
            .tcp = chance(scenario_.tcp),
            .ipv6 = chance(scenario_.ipv6),
            .tagged = chance(scenario_.tagged)};
        if (chance(scenario_.marked)) kind = {kind.bytes, marked_flow, false, false, kind.tagged};
        return kind;
    }

private:
    const Scenario& scenario_;
    std::mt19937 random_;
};

}  // namespace millrace::bench
