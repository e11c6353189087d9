// The Internet checksum (RFC 1071). Every value here is an ordinary number, to be assigned to a header's field.
#pragma once

#include <cstdint>
#include <span>

#include <millrace/detail/sum.hpp>
#include <millrace/headers.hpp>
#include <millrace/parse.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct Mbuf;

/// The one's-complement sum of big-endian words, not yet inverted. An odd last byte counts as followed by zero.
inline std::uint16_t ones_complement_sum(std::span<const std::uint8_t> bytes) noexcept {
    return bytes.size() < 128 ? detail::sum_portable(bytes) : detail::sum_many(bytes);
}

/// The same over `length` bytes of a chained packet from `offset`, or over as many as it has.
std::uint16_t ones_complement_sum(const Mbuf& packet, std::size_t offset, std::size_t length) noexcept;

/// Joins two such sums. All parts but the last must have an even length.
constexpr std::uint16_t ones_complement_add(std::uint16_t left, std::uint16_t right) noexcept {
    const unsigned sum = left + right;
    return sum + (sum >> 16);
}

/// 0 over bytes that hold their own correct checksum.
inline std::uint16_t internet_checksum(std::span<const std::uint8_t> bytes) noexcept {
    return ~ones_complement_sum(bytes);
}

/// The checksum once one 16-bit word has changed (RFC 1624). In UDP, leave a checksum of 0, and write 0 as 0xffff.
constexpr std::uint16_t updated_checksum(std::uint16_t checksum, std::uint16_t before, std::uint16_t after) noexcept {
    return ~ones_complement_add(ones_complement_add(~checksum, ~before), after);
}

/// What TCP, UDP and ICMPv6 add to their sums, for `length` bytes of their own. `layers` has IP and comes from `frame`.
std::uint16_t pseudo_header_sum(std::span<const std::uint8_t> frame, const Layers& layers,
                                std::uint32_t length) noexcept;

enum class ChecksumStatus : std::uint8_t {
    none,  ///< there is no such checksum, or not all that it covers is here
    good,
    bad,
};

/// Of the IPv4 header.
ChecksumStatus check_ip_checksum(std::span<const std::uint8_t> frame, const Layers& layers) noexcept;
/// Of TCP, UDP, ICMP, ICMPv6 or IGMP.
ChecksumStatus check_l4_checksum(std::span<const std::uint8_t> frame, const Layers& layers) noexcept;

/// Computes each of those, within a tunnel too, and GRE's. A tunnel whose UDP checksum is 0 stays without one.
void fill_checksums(std::span<std::uint8_t> frame, const ParsedFrame& parsed) noexcept;

}  // namespace millrace
#pragma GCC visibility pop
