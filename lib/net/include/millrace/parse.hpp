// Finding the headers of a frame in software.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <millrace/headers.hpp>
#include <millrace/packet_type.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// One stack of headers: the frame's own, or those within its tunnel. Offsets count from the start of the frame.
/// A header that is missing, cut short or malformed has the length 0, and so have all after it.
struct Layers {
    std::uint32_t offset = 0;
    std::uint32_t l2_length = 0;  ///< with VLAN tags
    std::uint32_t l3_length = 0;  ///< with options and extension headers
    std::uint32_t l4_length = 0;  ///< of TCP, UDP, SCTP, ICMP or IGMP; 0 in a fragment
    /// Where the IP packet says that it ends: before any padding, and past the bytes given if those are cut short.
    std::uint32_t end = 0;
    /// Where the address of the last hop lies, which an IPv6 routing header can move out of the IP header.
    std::uint32_t destination_offset = 0;
    std::uint8_t ip_version = 0;  ///< 4, 6, or 0 for none
    std::uint8_t protocol = 0;    ///< of what follows the IP headers
    bool is_fragment = false;

    constexpr std::uint32_t l3_offset() const noexcept { return offset + l2_length; }
    constexpr std::uint32_t l4_offset() const noexcept { return l3_offset() + l3_length; }
    constexpr std::uint32_t payload_offset() const noexcept { return l4_offset() + l4_length; }
};

/// What tells one flow from another. It can be the key of a std::map or a std::unordered_map.
struct FiveTuple {
    /// An IPv4 address takes the first four bytes.
    std::array<std::uint8_t, 16> source{};
    std::array<std::uint8_t, 16> destination{};
    /// In host order. They are 0 except in TCP, UDP and SCTP, and in every fragment, so that those stay together.
    std::uint16_t source_port = 0;
    std::uint16_t destination_port = 0;
    std::uint8_t protocol = 0;
    std::uint8_t ip_version = 0;

    auto operator<=>(const FiveTuple&) const = default;  // NOLINT(modernize-use-nullptr): the compiler's own 0
    /// The other direction's.
    FiveTuple reversed() const noexcept {
        return {destination, source, destination_port, source_port, protocol, ip_version};
    }
    /// "udp 10.0.0.1:53 > 10.0.0.2:1024"
    std::string to_string() const;
};

struct ParsedFrame {
    std::uint32_t packet_type = ptype::unknown;
    Layers outer;
    std::uint32_t tunnel_length = 0;  ///< of the VXLAN, Geneve or GRE header
    Layers inner;
    const std::uint8_t* start = nullptr;  ///< of the frame

    /// Nothing where there is no IP header. They read the frame, which must still be there.
    std::optional<FiveTuple> five_tuple() const noexcept { return five_tuple_of(outer); }
    std::optional<FiveTuple> inner_five_tuple() const noexcept { return five_tuple_of(inner); }

private:
    std::optional<FiveTuple> five_tuple_of(const Layers& layers) const noexcept;
};

/// Safe on any bytes. It follows eight VLAN tags, and one tunnel: IP in IP, GRE, or VXLAN or Geneve on their assigned
/// UDP ports. For a chained packet, pass the first segment, which must then hold the headers.
ParsedFrame parse_frame(std::span<const std::uint8_t> frame) noexcept;

}  // namespace millrace

template <>
struct std::hash<millrace::FiveTuple> {
    std::size_t operator()(const millrace::FiveTuple& tuple) const noexcept {
        static_assert(std::has_unique_object_representations_v<millrace::FiveTuple>);
        return std::hash<std::string_view>{}({reinterpret_cast<const char*>(&tuple), sizeof tuple});
    }
};
#pragma GCC visibility pop
