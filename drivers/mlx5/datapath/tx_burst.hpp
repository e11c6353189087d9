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

/// In a WQE that inlines nothing.
inline void ask_for_vlan_tag(std::byte* wqe, std::uint16_t tci) noexcept {
    const be32 request{std::uint32_t{prm::EthernetSegment::insert_vlan} << 16 | tci};
    std::memcpy(wqe + prm::segment_bytes + offsetof(prm::EthernetSegment, inline_length), &request, sizeof request);
}

/// For a header that has been copied to just behind the room for a tag.
inline void insert_vlan_tag(std::byte* header, std::uint16_t tci) noexcept {
    constexpr std::uint32_t vlan_type = 0x8100;
    constexpr std::size_t addresses = offsetof(EthernetHeader, type);
    const be32 tag{vlan_type << 16 | tci};
    std::byte moved[addresses];
    std::memcpy(moved, header + sizeof tag, addresses);
    std::memcpy(header, moved, addresses);
    std::memcpy(header + addresses, &tag, sizeof tag);
}

/// Touches no byte past either end: the frame's next cache line would be one more miss. `count` is 16 or more.
[[gnu::always_inline]] inline void copy_inline(std::byte* to, const std::byte* from, std::size_t count) noexcept {
    if (count < 32) {
        detail::copy_chunk<16>(to, from);
        return detail::copy_chunk<16>(to + count - 16, from + count - 16);
    }
    detail::copy_chunk<32>(to, from);
    for (std::size_t done = 32; done + 32 < count; done += 32) {
        detail::copy_chunk<32>(to + done, from + done);
        asm("" : "+r"(done));  // or the compiler calls memcpy
    }
    detail::copy_chunk<32>(to + count - 32, from + count - 32);
}

[[gnu::always_inline]] inline void point_at(std::byte* segment, const void* bytes, std::uint32_t count,
                                            be32 key) noexcept {
    *reinterpret_cast<prm::DataSegment*>(segment) = {count, key, reinterpret_cast<std::uintptr_t>(bytes)};
}

/// What a frame takes that is copied into a multi-packet WQE.
constexpr std::size_t inlined_bytes(std::size_t length) noexcept {
    return (sizeof(be32) + length + prm::segment_bytes - 1) / prm::segment_bytes * prm::segment_bytes;
}

/// Returns the place of the next segment.
[[gnu::always_inline]] inline std::byte* write_inlined(std::byte* segment, const std::byte* frame,
                                                       std::uint32_t length) noexcept {
    reinterpret_cast<prm::DataSegment*>(segment)->byte_count = length | prm::DataSegment::inlined;
    copy_inline(segment + sizeof(be32), frame, length);
    return segment + inlined_bytes(length);
}

/// In DPDK's header it is not, and nb_segs is trusted, as DPDK's drivers do.
inline constexpr bool next_is_near = offsetof(Mbuf, next) < 64;

/// The bit that the requests for TCP's and UDP's checksums share. The card tells the two apart by itself.
inline constexpr std::uint64_t l4_checksum = tx_flag::tcp_checksum & tx_flag::udp_checksum;

/// IPv6 has no header checksum, so the card may be asked for one, as Linux does. It can then share a WQE with IPv4.
inline constexpr unsigned ipv6_to_ip_checksum = std::countr_zero(tx_flag::ipv6 / tx_flag::ip_checksum);

/// What the card is asked to fill in, for a packet with these flags.
inline std::uint8_t checksums_for(std::uint64_t flags) noexcept {
    using Segment = prm::EthernetSegment;
    if (flags == 0) return 0;
    const bool l4 = (flags & (l4_checksum | tx_flag::tcp_segmentation)) != 0;
    const bool l3 = (flags & tx_flag::ip_checksum) != 0;
    if ((flags & tx_flag::tunnel_mask) == 0) return (l3 ? Segment::l3 : 0) | (l4 ? Segment::l4 : 0);
    const bool outer = (flags & tx_flag::outer_ip_checksum) != 0;
    return (outer ? Segment::l3 : 0) | (l3 ? Segment::inner_l3 : 0) | (l4 ? Segment::inner_l4 : 0);
}

/// Flags that keep a packet out of a multi-packet WQE.
inline constexpr std::uint64_t needs_own_wqe = tx_flag::tcp_segmentation | tx_flag::vlan;

/// The bytes that TSO repeats in each frame; 0 if the card could not segment the packet.
[[gnu::always_inline]] inline unsigned tso_header_bytes(const TxRules& rules, const Mbuf& packet,
                                                        std::uint64_t flags) noexcept {
    constexpr unsigned shortest_ip_or_tcp = 20;
    const unsigned tunnel = (flags & tx_flag::tunnel_mask) / tx_flag::tunnel_vxlan;
    const unsigned before_ip = packet.l2_len + (tunnel != 0 ? packet.outer_l2_len + packet.outer_l3_len : 0);
    const unsigned bytes = before_ip + packet.l3_len + packet.l4_len;
    const bool sound = before_ip >= TxRules::shortest_frame && packet.l3_len >= shortest_ip_or_tcp &&
                       packet.l4_len >= shortest_ip_or_tcp && packet.tso_segsz != 0 &&
                       bytes <= TxRules::longest_tso_header && (rules.tunnels_with_tso >> tunnel & 1) != 0;
    return sound ? bytes : 0;
}

/// Why send would drop the packet, if it would.
std::optional<DropReason> refusal_of(TxRing& ring, const Mbuf& packet) noexcept;

/// Writes and counts as many packets as fit, of any kind, and returns how many it took. Does not ring.
unsigned write_packets(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept;

/// The same for the vector path, and faster. The caller has seen that the ring can hold that many.
unsigned write_varied(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept;

unsigned send_scalar(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
detail::BurstFunction vector_send_for(const TxRules& rules) noexcept;

}  // namespace millrace::mlx5
