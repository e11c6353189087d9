// Follows the numbers that a sender puts in its datagrams. They may wrap.
#pragma once

#include <algorithm>

#include "options.hpp"

namespace millrace::capture {

struct SequenceCounts {
    std::uint64_t gaps = 0;
    std::uint64_t missing = 0;   // numbers that the gaps passed over
    std::uint64_t late = 0;      // or repeated
    std::uint64_t restarts = 0;  // too far back to be late
};

class Sequence {
public:
    explicit Sequence(const SequenceField& field) : field_{field}, mask_{UINT64_MAX >> (64 - 8 * field.bytes)} {}

    /// A datagram comes in two parts, and its number may lie in both.
    void note(std::span<const std::byte> header, std::span<const std::byte> payload) noexcept {
        if (field_.offset + field_.bytes > header.size() + payload.size()) return;
        std::uint64_t number = 0;
        for (unsigned i = 0; i < field_.bytes; ++i) {
            const std::size_t at = field_.offset + (field_.little_endian ? field_.bytes - 1 - i : i);
            number =
                number << 8 | static_cast<std::uint8_t>(at < header.size() ? header[at] : payload[at - header.size()]);
        }
        follow(number);
    }

    SequenceCounts counts;

private:
    static constexpr std::uint64_t latest = 1024;

    void follow(std::uint64_t number) noexcept {
        const std::uint64_t ahead = (number - expected_.value_or(number)) & mask_;
        if (ahead > mask_ - std::min(latest, mask_ / 4)) {
            ++counts.late;
            return;
        }
        if (ahead > mask_ / 2) {
            ++counts.restarts;
        } else if (ahead != 0) {
            ++counts.gaps;
            counts.missing += ahead;
        }
        expected_ = number + 1;
    }

    SequenceField field_;
    std::uint64_t mask_;
    std::optional<std::uint64_t> expected_;
};

}  // namespace millrace::capture
