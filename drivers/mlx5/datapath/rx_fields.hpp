// From a completion to the fields of a packet. This is the specification that the vector path is tested against.
#pragma once

#include <cstring>

#include <millrace/mbuf.hpp>
#include <millrace/port_config.hpp>

#include "prm/cqe.hpp"

namespace millrace::mlx5 {

/// A rule's tag is its mark plus one, as 0 means no tag; this tag flags a packet without marking it.
inline constexpr std::uint32_t flag_only_tag = prm::Cqe::tag_mask;

constexpr std::uint32_t packet_type_for(unsigned tunnel, unsigned headers) noexcept {
    using prm::Cqe;
    const unsigned l3 = headers & Cqe::l3_mask;
    const unsigned l4 = headers & Cqe::l4_mask;
    const bool inner = (tunnel & Cqe::tunnelled) != 0;
    std::uint32_t type = ptype::l2_ether;
    if (inner) type |= (tunnel & Cqe::outer_ipv6) != 0 ? ptype::l3_ipv6_ext_unknown : ptype::l3_ipv4_ext_unknown;
    if (l3 == Cqe::l3_ipv4) {
        type |= inner ? ptype::inner_l3_ipv4_ext_unknown : ptype::l3_ipv4_ext_unknown;
    } else if (l3 == Cqe::l3_ipv6) {
        type |= inner ? ptype::inner_l3_ipv6_ext_unknown : ptype::l3_ipv6_ext_unknown;
    } else {
        return type;
    }
    // A fragment can show an L4 type too, so its bit is tested first.
    if ((headers & Cqe::fragment) != 0) return type | (inner ? ptype::inner_l4_frag : ptype::l4_frag);
    if (l4 == Cqe::l4_udp) return type | (inner ? ptype::inner_l4_udp : ptype::l4_udp);
    if (l4 == Cqe::l4_tcp || l4 == Cqe::l4_empty_ack || l4 == Cqe::l4_ack) {
        return type | (inner ? ptype::inner_l4_tcp : ptype::l4_tcp);
    }
    return type | (inner ? ptype::inner_l4_nonfrag : ptype::l4_nonfrag);
}

/// A clear "ok" bit may mean bad only where there is a checksum. rx_checksums.cpp then has the last word.
constexpr std::uint16_t flags_for(unsigned checks, unsigned headers) noexcept {
    const std::uint32_t type = packet_type_for(0, headers);
    const std::uint32_t l4 = type & ptype::l4_mask;
    std::uint16_t flags = (headers & prm::Cqe::vlan) != 0 ? rx_flag::vlan | rx_flag::vlan_stripped : 0;
    if ((type & ptype::l3_mask) == 0) return flags;
    if ((checks & prm::Cqe::l3_ok) != 0) {
        flags |= rx_flag::ip_checksum_good;
    } else if ((type & ptype::l3_mask) == ptype::l3_ipv4_ext_unknown) {
        flags |= rx_flag::ip_checksum_bad;
    }
    if (l4 != ptype::l4_tcp && l4 != ptype::l4_udp) return flags;
    if ((checks & prm::Cqe::l4_ok) != 0) return flags | rx_flag::l4_checksum_good;
    return (checks & prm::Cqe::l3_ok) != 0 ? flags | rx_flag::l4_checksum_bad : flags;
}

/// Both, for every value of the completion's bytes, so that mixed traffic takes no branch.
struct RxTables {
    std::uint32_t packet_types[4][256];
    std::uint16_t flags[8][256];
};
extern const RxTables rx_tables;

struct RxFields {
    /// The header from data_off to port, as receive leaves it.
    struct Start {
        std::uint16_t data_off;
        std::uint16_t refcnt = 1;
        std::uint16_t nb_segs = 1;
        std::uint16_t port;
    } start;
    /// In flag_mask, though no packet gets it: the packets need RxRing::add_extras().
    static constexpr std::uint64_t extras = 1U << 15;

    /// The flags that the enabled offloads may set. Every packet gets those above the tables' 16 bits.
    std::uint64_t flag_mask;
    bool real_time_clock;
    /// Of all the packets since it was last cleared.
    std::uint64_t flags_seen = 0;
    /// Only the scalar code carries it.
    MetadataField metadata{0};

    static std::uint32_t packet_type(const prm::Cqe& cqe) noexcept {
        return rx_tables.packet_types[cqe.tunnel & 3][cqe.headers];
    }
    static std::uint32_t tag(const prm::Cqe& cqe) noexcept { return cqe.flow_tag & prm::Cqe::tag_mask; }

    std::uint64_t flags(const prm::Cqe& cqe) const noexcept {
        const std::uint64_t hashed = cqe.hash_type != 0 ? rx_flag::rss_hash : 0;
        return (rx_tables.flags[cqe.checks & 7][cqe.headers] | hashed | ~std::uint64_t{UINT16_MAX}) & flag_mask;
    }

    /// Takes no branch, as marked and unmarked packets come in any order.
    static void mark(Mbuf& packet, std::uint32_t tag) noexcept {
        static constexpr std::uint16_t flags[] = {0, rx_flag::flagged | rx_flag::mark, rx_flag::flagged};
        packet.ol_flags |= flags[((tag + flag_only_tag) >> 24) + ((tag + 1) >> 24)];
        packet.hash.fdir.hi = tag - 1;
    }

    std::uint64_t ticks(std::uint64_t stamp) const noexcept {
        return real_time_clock ? prm::real_time_nanoseconds(stamp) : stamp;
    }

    /// True if the extras must follow, once the frame is in place.
    bool fill(Mbuf& packet, const prm::Cqe& cqe, std::uint32_t length) noexcept {
        std::memcpy(&packet.data_off, &start, sizeof start);
        packet.ol_flags = flag_mask != 0 ? flags(cqe) : 0;
        flags_seen |= packet.ol_flags;
        packet.pkt_len = length;
        packet.data_len = length;
        packet.vlan_tci = cqe.vlan_tci;
        packet.packet_type = packet_type(cqe);
        packet.hash.rss = cqe.hash;
        if (tag(cqe) != 0) mark(packet, tag(cqe));
        if ((flag_mask & (dynamic_flags | extras)) == 0) return false;
        if ((flag_mask & detail::timestamp_flag()) != 0) detail::set_timestamp(packet, ticks(cqe.timestamp));
        if (metadata.flag != 0) {
            metadata.of(packet) = cqe.metadata;
            if (cqe.metadata == 0) packet.ol_flags &= ~metadata.flag;
        }
        return (flag_mask & extras) != 0;
    }
};

}  // namespace millrace::mlx5
