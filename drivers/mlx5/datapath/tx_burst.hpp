// Turning packets into send WQEs.
#pragma once

#include <optional>

#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

/// The control and Ethernet segments, which start every WQE that sends. They never straddle the ring's end.
inline constexpr unsigned header_segments = 2;

inline void write_ethernet(std::byte* wqe, std::uint8_t checksums, std::uint16_t mss = 0,
                           std::uint16_t inlined = 0) noexcept {
    *reinterpret_cast<prm::EthernetSegment*>(wqe + prm::segment_bytes) = {0, checksums, 0, mss, 0, inlined, {}};
}

/// What the card is asked to fill in, for a packet with these flags.
inline std::uint8_t checksums_for(std::uint64_t flags) noexcept {
    using Segment = prm::EthernetSegment;
    if (flags == 0) return 0;
    const bool l4 = (flags & (tx_flag::l4_checksum_mask | tx_flag::tcp_segmentation)) != 0;
    const bool l3 = (flags & tx_flag::ip_checksum) != 0;
    if ((flags & tx_flag::tunnel_mask) == 0) return (l3 ? Segment::l3 : 0) | (l4 ? Segment::l4 : 0);
    const bool outer = (flags & tx_flag::outer_ip_checksum) != 0;
    return (outer ? Segment::l3 : 0) | (l3 ? Segment::inner_l3 : 0) | (l4 ? Segment::inner_l4 : 0);
}

/// Flags that keep a packet out of a multi-packet WQE.
inline constexpr std::uint64_t needs_own_wqe = tx_flag::tcp_segmentation | tx_flag::vlan;

/// Why send would drop the packet, if it would.
std::optional<DropReason> refusal_of(TxRing& ring, const Mbuf& packet) noexcept;

/// Writes and counts as many packets as fit, of any kind, and returns how many it took. Does not ring.
unsigned write_packets(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept;

unsigned send_scalar(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
/// For multi-packet queues that inline nothing.
unsigned send_avx2(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;

}  // namespace millrace::mlx5
