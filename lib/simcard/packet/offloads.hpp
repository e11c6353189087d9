// The card's arithmetic on frames: checksums, segmentation and the RSS hash.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "packet/headers.hpp"

namespace simcard {

/// Adding a number to itself turned by half leaves the sum of its halves, with the carry, in the upper one.
inline std::uint16_t fold_sum(std::uint64_t sum) {
    const std::uint32_t half = (sum + std::rotr(sum, 32)) >> 32;
    return (half + std::rotr(half, 16)) >> 16;
}

/// The ones' complement sum of big-endian words.
/// The sum does not depend on byte order, so words are added as they lie and the result is swapped.
inline std::uint16_t internet_sum(Bytes data, std::uint32_t start = 0) {
    std::uint64_t sum = __builtin_bswap32(start);
    std::size_t at = 0;
    for (std::uint64_t words = 0; at + sizeof words <= data.size(); at += sizeof words) {
        std::memcpy(&words, &data[at], sizeof words);
        sum += (words >> 32) + (words & 0xffffffff);
    }
    for (std::uint16_t word = 0; at + sizeof word <= data.size(); at += sizeof word) {
        std::memcpy(&word, &data[at], sizeof word);
        sum += word;
    }
    if (at < data.size()) sum += data[at];
    return __builtin_bswap16(fold_sum(sum));
}

std::uint32_t frame_check_sequence(Bytes frame);

bool network_checksum_ok(Bytes frame, const Layers& layers);
bool transport_checksum_ok(Bytes frame, const Layers& layers);

/// The bits of an Ethernet segment's cs_flags.
enum ChecksumFlag : std::uint8_t { inner_l3 = 0x10, inner_l4 = 0x20, outer_l3 = 0x40, outer_l4 = 0x80 };
void insert_checksums(std::span<std::uint8_t> frame, const Parser& parser, std::uint8_t flags);

/// The headers that segmentation would repeat end here; 0 if the frame is not TCP.
unsigned tcp_headers_length(Bytes frame, const Parser& parser, std::uint8_t flags);
/// Cuts a TCP frame into frames of `mss` payload bytes.
void segment(Bytes frame, const Parser& parser, unsigned mss, std::uint8_t flags,
             const std::function<void(Bytes)>& emit);

class Toeplitz {
public:
    static constexpr unsigned key_length = 40, max_input = key_length - 4;
    void set_key(const std::uint8_t* key);
    std::uint32_t operator()(Bytes input) const;

private:
    std::array<std::array<std::uint32_t, 16>, 2 * max_input> by_nibble_{};
};

}  // namespace simcard
