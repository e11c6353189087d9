// Addresses, tags, checksums and packet types. Sums are in host order until they are returned.
#include <rte_ip.h>

#include <millrace/checksum.hpp>

#include "packets.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

constexpr std::size_t both_addresses = 2 * RTE_ETHER_ADDR_LEN;

std::uint16_t sum_of(const void* bytes, std::size_t length) {
    return ones_complement_sum({static_cast<const std::uint8_t*>(bytes), length});
}

struct Pseudo {
    explicit Pseudo(const rte_ipv4_hdr* header)
        : addresses{sum_of(RTE_PTR_ADD(header, offsetof(rte_ipv4_hdr, src_addr)), 2 * sizeof header->src_addr)},
          protocol{header->next_proto_id},
          length{rte_be_to_cpu_16(header->total_length) - rte_ipv4_hdr_len(header)} {}
    explicit Pseudo(const rte_ipv6_hdr* header)
        : addresses{sum_of(header->src_addr, 2 * sizeof header->src_addr)},
          protocol{header->proto},
          length{rte_be_to_cpu_16(header->payload_len)} {}

    /// Each segment of a segmented send has a length of its own.
    std::uint16_t sum(std::uint64_t ol_flags = 0) const {
        const std::uint16_t counted = (ol_flags & tx_flag::tcp_segmentation) != 0 ? 0 : length;
        return ones_complement_add(ones_complement_add(addresses, protocol), counted);
    }

    std::uint16_t checksum_with(std::uint16_t l4_sum) const {
        const std::uint16_t checksum = ~ones_complement_add(sum(), l4_sum);
        return checksum == 0 && protocol == IPPROTO_UDP ? 0xffff : rte_cpu_to_be_16(checksum);
    }

    std::uint16_t checksum(const void* l4) const { return length < 0 ? 0 : checksum_with(sum_of(l4, length)); }
    std::uint16_t checksum(const rte_mbuf* packet, std::uint16_t offset) const {
        if (length < 0 || packet->pkt_len < static_cast<unsigned>(offset + length)) return 0;
        return checksum_with(ones_complement_sum(*native(packet), offset, length));
    }
    int verify(const void* l4) const {
        return length >= 0 && ones_complement_add(sum(), sum_of(l4, length)) == 0xffff ? 0 : -1;
    }

    std::uint16_t addresses;
    std::uint8_t protocol;
    int length;  // negative in a malformed header
};

// Fills the address from hexadecimal groups with one kind of separator: bytes, or words that have all four digits.
bool read_groups(const char* text, unsigned digits, std::uint8_t* bytes) {
    const char separator = text[std::strcspn(text, ":-.")];
    for (unsigned filled = 0; filled < RTE_ETHER_ADDR_LEN;) {
        if (filled != 0 && (*text == '\0' || *text++ != separator)) return false;
        const std::size_t length = std::strspn(text, "0123456789abcdefABCDEF");
        if (length != digits && (length != 1 || digits != 2)) return false;
        const unsigned long value = std::strtoul(text, nullptr, 16);
        if (digits == 4) bytes[filled++] = value >> 8;
        bytes[filled++] = value;
        text += length;
    }
    return *text == '\0';
}

// The masks of the layers, from the outside in, up to the first that is not asked for.
std::uint32_t leading_layers(std::uint32_t asked) {
    std::uint32_t layers = 0;
    for (std::uint32_t mask = RTE_PTYPE_L2_MASK; (asked & mask) != 0; mask <<= 4) layers |= mask;
    return layers;
}

}  // namespace

void rte_eth_random_addr(uint8_t* address) {
    const std::uint64_t bits = (rte_rand() & ~std::uint64_t{RTE_ETHER_GROUP_ADDR}) | RTE_ETHER_LOCAL_ADMIN_ADDR;
    std::memcpy(address, &bits, RTE_ETHER_ADDR_LEN);
}

void rte_ether_format_addr(char* text, uint16_t size, const rte_ether_addr* address) {
    std::snprintf(text, size, RTE_ETHER_ADDR_PRT_FMT, RTE_ETHER_ADDR_BYTES(address));
}

int rte_ether_unformat_addr(const char* text, rte_ether_addr* address) {
    rte_ether_addr read{};
    if (!read_groups(text, 2, read.addr_bytes) && !read_groups(text, 4, read.addr_bytes)) {
        rte_errno = EINVAL;
        return -1;
    }
    *address = read;
    return 0;
}

int rte_vlan_strip(rte_mbuf* packet) {
    auto* const ethernet = rte_pktmbuf_mtod(packet, rte_ether_hdr*);
    if (packet->data_len < RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN || ethernet->ether_type != RTE_BE16(RTE_ETHER_TYPE_VLAN))
        return -1;
    packet->vlan_tci = rte_be_to_cpu_16(reinterpret_cast<rte_vlan_hdr*>(ethernet + 1)->vlan_tci);
    packet->ol_flags |= rx_flag::vlan | rx_flag::vlan_stripped;
    std::memmove(rte_pktmbuf_adj(packet, RTE_VLAN_HLEN), ethernet, both_addresses);
    return 0;
}

int rte_vlan_insert(rte_mbuf** packet) {
    Mbuf& frame = *native(*packet);
    if ((frame.ol_flags & buffer_flag::mask) != 0 || frame.refcnt > 1 || frame.data_len < both_addresses)
        return -EINVAL;
    std::uint8_t* const start = frame.prepend(RTE_VLAN_HLEN);
    if (start == nullptr) return -ENOSPC;
    std::memmove(start, start + RTE_VLAN_HLEN, both_addresses);
    const be16 tag[] = {RTE_ETHER_TYPE_VLAN, frame.vlan_tci};
    std::memcpy(start + both_addresses, tag, sizeof tag);
    frame.ol_flags &= ~(rx_flag::vlan_stripped | tx_flag::vlan);
    if ((frame.ol_flags & tx_flag::tunnel_mask) != 0) {
        frame.outer_l2_len += RTE_VLAN_HLEN;
    } else {
        frame.l2_len += RTE_VLAN_HLEN;
    }
    return 0;
}

uint16_t rte_raw_cksum(const void* bytes, size_t length) { return rte_cpu_to_be_16(sum_of(bytes, length)); }

int rte_raw_cksum_mbuf(const rte_mbuf* packet, uint32_t offset, uint32_t length, uint16_t* sum) {
    if (std::uint64_t{offset} + length > packet->pkt_len) return -1;
    *sum = rte_cpu_to_be_16(ones_complement_sum(*native(packet), offset, length));
    return 0;
}

uint16_t rte_ipv4_cksum(const rte_ipv4_hdr* header) { return ~rte_raw_cksum(header, rte_ipv4_hdr_len(header)); }
uint16_t rte_ipv4_phdr_cksum(const rte_ipv4_hdr* header, uint64_t ol_flags) {
    return rte_cpu_to_be_16(Pseudo{header}.sum(ol_flags));
}
uint16_t rte_ipv6_phdr_cksum(const rte_ipv6_hdr* header, uint64_t ol_flags) {
    return rte_cpu_to_be_16(Pseudo{header}.sum(ol_flags));
}
uint16_t rte_ipv4_udptcp_cksum(const rte_ipv4_hdr* header, const void* l4) { return Pseudo{header}.checksum(l4); }
uint16_t rte_ipv6_udptcp_cksum(const rte_ipv6_hdr* header, const void* l4) { return Pseudo{header}.checksum(l4); }
int rte_ipv4_udptcp_cksum_verify(const rte_ipv4_hdr* header, const void* l4) { return Pseudo{header}.verify(l4); }
int rte_ipv6_udptcp_cksum_verify(const rte_ipv6_hdr* header, const void* l4) { return Pseudo{header}.verify(l4); }
uint16_t rte_ipv4_udptcp_cksum_mbuf(const rte_mbuf* packet, const rte_ipv4_hdr* header, uint16_t l4_offset) {
    return Pseudo{header}.checksum(packet, l4_offset);
}
uint16_t rte_ipv6_udptcp_cksum_mbuf(const rte_mbuf* packet, const rte_ipv6_hdr* header, uint16_t l4_offset) {
    return Pseudo{header}.checksum(packet, l4_offset);
}

uint32_t rte_net_get_ptype(const rte_mbuf* packet, rte_net_hdr_lens* lengths, uint32_t layers) {
    std::uint8_t gathered[512];
    const bool in_first = packet->next == nullptr || packet->data_len >= sizeof gathered;
    const std::span<const std::uint8_t> headers =
        in_first ? native(packet)->bytes() : std::span{gathered, native(packet)->copy_to(gathered)};
    const ParsedFrame parsed = parse_frame(headers);
    if (lengths != nullptr) {
        lengths->l2_len = parsed.outer.l2_length;
        lengths->l3_len = parsed.outer.l3_length;
        lengths->l4_len = parsed.outer.l4_length;
        lengths->tunnel_len = parsed.tunnel_length;
        lengths->inner_l2_len = parsed.inner.l2_length;
        lengths->inner_l3_len = parsed.inner.l3_length;
        lengths->inner_l4_len = parsed.inner.l4_length;
    }
    return parsed.packet_type & leading_layers(layers);
}
