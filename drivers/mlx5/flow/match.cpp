#include "flow/match.hpp"

#include <algorithm>

namespace millrace::mlx5 {

namespace {

constexpr std::size_t group_byte = prm::MatchHeaders::dmac.offset / 8;
constexpr std::uint8_t group_bit = 1;

// Moves the frames of `rest` that differ from `hole` in this bit to a piece of their own.
void peel(Match& rest, const Match& hole, std::size_t byte, std::uint8_t bit, std::vector<Match>& pieces) {
    if ((hole.mask[byte] & ~rest.mask[byte] & bit) == 0) return;
    rest.mask[byte] |= bit;
    rest.value[byte] |= hole.value[byte] & bit;
    pieces.emplace_back(rest).value[byte] ^= bit;
}

}  // namespace

bool Match::overlaps(const Match& other) const noexcept {
    for (std::size_t i = 0; i < mask.size(); ++i) {
        if (((value[i] ^ other.value[i]) & mask[i] & other.mask[i]) != 0) return false;
    }
    return true;
}

bool Match::narrow(const Match& other) noexcept {
    if (!overlaps(other)) return false;
    for (std::size_t i = 0; i < mask.size(); ++i) {
        mask[i] |= other.mask[i];
        value[i] |= other.value[i];
    }
    return true;
}

bool Match::is_multicast() const noexcept { return (value[group_byte] & group_bit) != 0; }

PackedMatch::PackedMatch(const Match& match) : rank{match.rank} {
    for (std::size_t i = 0; i < match.mask.size(); ++i) {
        if (match.mask[i] != 0) bytes += static_cast<char32_t>(i << 16 | match.mask[i] << 8 | match.value[i]);
    }
}

Match PackedMatch::unpack() const noexcept {
    Match match{rank};
    for (const char32_t byte : bytes) {
        match.mask[byte >> 16] = byte >> 8;
        match.value[byte >> 16] = byte;
    }
    return match;
}

std::uint8_t sections_in(const Match::Bytes& mask) noexcept {
    std::uint8_t sections = 0;
    for (std::size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0) sections |= 1U << i / prm::MatchParameters::section_size;
    }
    return sections;
}

void subtract(std::vector<Match>& pieces, const Match& hole) {
    const auto cut =
        std::partition(pieces.begin(), pieces.end(), [&](const Match& piece) { return !piece.overlaps(hole); });
    std::vector<Match> overlapping{cut, pieces.end()};
    pieces.erase(cut, pieces.end());
    for (Match& rest : overlapping) {
        for (std::size_t byte = 0; byte < hole.mask.size(); ++byte) {
            const unsigned last = byte == group_byte ? group_bit << 1 : 1;
            for (unsigned bit = 0x80; bit >= last; bit >>= 1) peel(rest, hole, byte, bit, pieces);
        }
        peel(rest, hole, group_byte, group_bit, pieces);  // last, so that the only piece to name it has it clear
    }
}

// The kernel asks whether the value and the mask both look like IPv4 groups, in IPv6 rules too.
void disguise_multicast_prefixes(std::vector<Match>& pieces) {
    constexpr std::size_t byte = prm::MatchHeaders::dst_ipv4.byte();
    constexpr std::uint8_t prefix = 0xe, fourth_bit = 0x10;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
        if (pieces[i].mask[byte] >> 4 != prefix || pieces[i].value[byte] >> 4 != prefix) continue;
        pieces[i].mask[byte] |= fourth_bit;
        pieces.push_back(pieces[i]);
        pieces.back().value[byte] |= fourth_bit;
    }
}

}  // namespace millrace::mlx5
