// The second of the two 16-byte stores that fill a header: the lengths, VLAN tag, packet type and hash.
#pragma once

#include <array>

#include <millrace/mbuf.hpp>

namespace millrace::mlx5::lengths {

/// Where it starts in the header, and where each field is within it. DPDK's header has another order than ours.
inline constexpr unsigned start = offsetof(Mbuf, ol_flags) + sizeof(Mbuf::ol_flags);
inline constexpr unsigned pkt_len = offsetof(Mbuf, pkt_len) - start;
inline constexpr unsigned data_len = offsetof(Mbuf, data_len) - start;
inline constexpr unsigned vlan_tci = offsetof(Mbuf, vlan_tci) - start;
inline constexpr unsigned packet_type = offsetof(Mbuf, packet_type) - start;
inline constexpr unsigned hash = offsetof(Mbuf, hash) - start;
static_assert(std::max({pkt_len, data_len, vlan_tci, packet_type, hash}) == 12);

/// In a shuffle: no byte of the source.
inline constexpr std::uint8_t none = 0xff;
using Shuffle = std::array<std::uint8_t, 16>;

/// The shuffle that gathers it from big-endian fields at these offsets of the source.
consteval Shuffle gathering(unsigned byte_count_at, unsigned hash_at, unsigned vlan_at = none) {
    Shuffle order{};
    order.fill(none);
    const auto reverse = [&](unsigned to, unsigned from, unsigned bytes) {
        for (unsigned i = 0; i < bytes; ++i) order[to + i] = from + bytes - 1 - i;
    };
    reverse(pkt_len, byte_count_at, 4);
    reverse(data_len, byte_count_at + 2, 2);
    reverse(hash, hash_at, 4);
    if (vlan_at != none) reverse(vlan_tci, vlan_at, 2);
    return order;
}

/// From the first and the second of two mini CQEs.
inline constexpr Shuffle from_first_mini = gathering(4, 0), from_second_mini = gathering(12, 8);

}  // namespace millrace::mlx5::lengths
