// Protocol headers, to lay over a packet's bytes. Fields read and write as ordinary numbers, at any address.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <millrace/ethernet.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// A big-endian number with no alignment: behind 14 bytes of Ethernet, nothing has its own.
template <typename T>
class WireNumber {
public:
    WireNumber() = default;
    constexpr WireNumber(T value) noexcept : bytes_{std::bit_cast<Bytes>(BigEndian<T>{value})} {}
    constexpr operator T() const noexcept { return std::bit_cast<BigEndian<T>>(bytes_); }

private:
    using Bytes = std::array<std::uint8_t, sizeof(T)>;
    Bytes bytes_;
};

using wire16 = WireNumber<std::uint16_t>;
using wire32 = WireNumber<std::uint32_t>;

/// The header at `offset`, or null if the bytes end before it does.
template <typename Header>
const Header* header_at(std::span<const std::uint8_t> bytes, std::size_t offset = 0) noexcept {
    const bool fits = offset <= bytes.size() && sizeof(Header) <= bytes.size() - offset;
    return fits ? reinterpret_cast<const Header*>(bytes.data() + offset) : nullptr;
}

template <typename Header>
Header* writable_header_at(std::span<std::uint8_t> bytes, std::size_t offset = 0) noexcept {
    return const_cast<Header*>(header_at<Header>(bytes, offset));
}

namespace ether_type {
inline constexpr std::uint16_t ipv4 = 0x0800;
inline constexpr std::uint16_t arp = 0x0806;
inline constexpr std::uint16_t ethernet = 0x6558;  ///< a whole frame, within a tunnel
inline constexpr std::uint16_t vlan = 0x8100;
inline constexpr std::uint16_t ipv6 = 0x86dd;
inline constexpr std::uint16_t mpls = 0x8847;
inline constexpr std::uint16_t mpls_multicast = 0x8848;
inline constexpr std::uint16_t qinq = 0x88a8;
inline constexpr std::uint16_t lldp = 0x88cc;
inline constexpr std::uint16_t ptp = 0x88f7;
}  // namespace ether_type

namespace ip_protocol {
inline constexpr std::uint8_t icmp = 1;
inline constexpr std::uint8_t igmp = 2;
inline constexpr std::uint8_t ipv4 = 4;
inline constexpr std::uint8_t tcp = 6;
inline constexpr std::uint8_t udp = 17;
inline constexpr std::uint8_t ipv6 = 41;
inline constexpr std::uint8_t gre = 47;
inline constexpr std::uint8_t icmpv6 = 58;
inline constexpr std::uint8_t sctp = 132;
}  // namespace ip_protocol

struct Ipv4Address {
    std::array<std::uint8_t, 4> bytes;

    /// Throws an Error for anything but the usual notation.
    static Ipv4Address parse(std::string_view text);
    std::string to_string() const;
    bool operator==(const Ipv4Address&) const = default;
};

struct Ipv6Address {
    std::array<std::uint8_t, 16> bytes;

    /// Throws an Error for anything but the usual notation.
    static Ipv6Address parse(std::string_view text);
    std::string to_string() const;
    bool operator==(const Ipv6Address&) const = default;
};

/// Where frames to a multicast group go.
constexpr MacAddress multicast_mac(const Ipv4Address& group) noexcept {
    return {{0x01, 0x00, 0x5e, static_cast<std::uint8_t>(group.bytes[1] & 0x7f), group.bytes[2], group.bytes[3]}};
}
constexpr MacAddress multicast_mac(const Ipv6Address& group) noexcept {
    return {{0x33, 0x33, group.bytes[12], group.bytes[13], group.bytes[14], group.bytes[15]}};
}

/// What follows the type ether_type::vlan or ether_type::qinq.
struct VlanHeader {
    wire16 tag;
    wire16 type;

    constexpr unsigned id() const noexcept { return tag & 0xfff; }
    constexpr unsigned priority() const noexcept { return tag >> 13; }
};

/// For IPv4 over Ethernet.
struct ArpHeader {
    static constexpr std::uint16_t request = 1, reply = 2;

    wire16 hardware_type;
    wire16 protocol_type;
    std::uint8_t hardware_length;
    std::uint8_t protocol_length;
    wire16 operation;
    MacAddress sender_mac;
    Ipv4Address sender_ip;
    MacAddress target_mac;
    Ipv4Address target_ip;
};

struct Ipv4Header {
    static constexpr std::uint16_t dont_fragment = 0x4000, more_fragments = 0x2000, offset_mask = 0x1fff;

    std::uint8_t version_and_length;
    std::uint8_t type_of_service;
    wire16 total_length;
    wire16 id;
    wire16 fragment;
    std::uint8_t time_to_live;
    std::uint8_t protocol;
    wire16 checksum;
    Ipv4Address source;
    Ipv4Address destination;

    constexpr unsigned version() const noexcept { return version_and_length >> 4; }
    /// In bytes, with the options.
    constexpr unsigned header_length() const noexcept { return (version_and_length & 0xf) * 4; }
    constexpr bool is_fragment() const noexcept { return (fragment & (more_fragments | offset_mask)) != 0; }
};

struct Ipv6Header {
    wire32 version_class_and_flow;
    wire16 payload_length;
    std::uint8_t next_header;
    std::uint8_t hop_limit;
    Ipv6Address source;
    Ipv6Address destination;

    constexpr unsigned version() const noexcept { return version_class_and_flow >> 28; }
    constexpr unsigned traffic_class() const noexcept { return version_class_and_flow >> 20 & 0xff; }
    constexpr unsigned flow_label() const noexcept { return version_class_and_flow & 0xfffff; }
};

struct TcpHeader {
    static constexpr std::uint8_t fin = 1, syn = 2, rst = 4, psh = 8, ack = 16, urg = 32, ece = 64, cwr = 128;

    wire16 source_port;
    wire16 destination_port;
    wire32 sequence;
    wire32 acknowledgement;
    std::uint8_t data_offset;
    std::uint8_t flags;
    wire16 window;
    wire16 checksum;
    wire16 urgent_pointer;

    /// In bytes, with the options.
    constexpr unsigned header_length() const noexcept { return (data_offset >> 4) * 4; }
};

struct UdpHeader {
    wire16 source_port;
    wire16 destination_port;
    wire16 length;
    wire16 checksum;
};

/// For ICMPv6 too. The last two fields have these meanings in an echo.
struct IcmpHeader {
    static constexpr std::uint8_t echo_reply = 0, echo_request = 8, echo_request_v6 = 128, echo_reply_v6 = 129;

    std::uint8_t type;
    std::uint8_t code;
    wire16 checksum;
    wire16 id;
    wire16 sequence;
};

struct VxlanHeader {
    static constexpr std::uint16_t udp_port = 4789;
    static constexpr std::uint32_t has_vni = 0x08000000;

    wire32 flags;
    wire32 vni_and_reserved;

    constexpr unsigned vni() const noexcept { return vni_and_reserved >> 8; }
};

/// Four bytes follow for each of the three flags that is set.
struct GreHeader {
    static constexpr std::uint16_t has_checksum = 0x8000, has_key = 0x2000, has_sequence = 0x1000;

    wire16 flags_and_version;
    wire16 type;

    constexpr unsigned header_length() const noexcept {
        return 4 + 4 * std::popcount<unsigned>(flags_and_version & (has_checksum | has_key | has_sequence));
    }
};

static_assert(sizeof(VlanHeader) == 4 && sizeof(ArpHeader) == 28 && sizeof(Ipv4Header) == 20);
static_assert(sizeof(Ipv6Header) == 40 && sizeof(TcpHeader) == 20 && sizeof(UdpHeader) == 8);
static_assert(sizeof(IcmpHeader) == 8 && sizeof(VxlanHeader) == 8 && sizeof(GreHeader) == 4);

}  // namespace millrace
#pragma GCC visibility pop
