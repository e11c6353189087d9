// How the vector send reads a packet header: as two 16-byte pieces.
#pragma once

#include <millrace/packet_pool.hpp>

#include "datapath/simd.hpp"
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5::simd {

using Words [[gnu::vector_size(16)]] = std::uint16_t;
using Quads [[gnu::vector_size(16)]] = std::uint64_t;

// The "place" is buf_addr, and then data_off to port.
inline constexpr int data_off_word = 4, refcnt_word = 5, nb_segs_word = 6;
// The "lengths" end with vlan_tci, and start with ol_flags or its upper half, which has every flag that send heeds.
inline constexpr std::size_t lengths_at = offsetof(Mbuf, vlan_tci) + sizeof(Mbuf::vlan_tci) - 16;
inline constexpr unsigned flags_shift = 8 * (lengths_at - offsetof(Mbuf, ol_flags));
inline constexpr int data_len_word = 6;
// In DPDK's header it is not.
inline constexpr bool place_is_whole = offsetof(Mbuf, data_off) == offsetof(Mbuf, buf_addr) + 8;

/// Of a batch's headers. The greatest of each 16-bit word together make a number at least as great as any seen.
struct Extremes {
    Words most_place;  // with buf_addr as an offset into the region
    Words most_lengths;
    Words least_lengths;
    Quads any_flags;  // these two only where the reader was asked for them
    Quads all_flags;  // with IPv6 counted as asking for an IP checksum
    std::uint64_t bytes;
};

}  // namespace millrace::mlx5::simd
