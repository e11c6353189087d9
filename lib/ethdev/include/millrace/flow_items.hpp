// What a flow rule can match.
#pragma once

#include <concepts>
#include <variant>
#include <vector>

#include <millrace/headers.hpp>

#pragma GCC visibility push(default)
namespace millrace::flow {

/// A field matches if it equals `value` in the bits of `mask`. Left alone, it matches anything.
/// Numbers are in host order.
template <typename T>
struct Masked {
    constexpr Masked() = default;
    constexpr Masked(T exact) : value{exact}, mask{all_bits()} {}
    constexpr Masked(T wanted, T bits) : value{wanted}, mask{bits} {}
    /// An address, with or without the length of a prefix: "10.0.0.0/8". Throws an Error for anything else.
    template <std::convertible_to<std::string_view> Text>
    Masked(const Text& text) : Masked{parse(text)} {}

    T value{};
    T mask{};

private:
    static Masked parse(std::string_view text);
    static constexpr T all_bits() {
        T bits{};
        if constexpr (std::is_integral_v<T>) {
            bits = static_cast<T>(-1);
        } else {
            bits.bytes.fill(0xff);
        }
        return bits;
    }
};

struct Eth {
    Masked<MacAddress> destination{};
    Masked<MacAddress> source{};
    /// An exact type means a frame with no 802.1Q tag, or with `has_vlan` the type behind the tag.
    /// ether_type::vlan and ether_type::qinq ask for such a tag.
    Masked<std::uint16_t> type{};
    Masked<bool> has_vlan{};
};

/// The first tag, and behind another Vlan the second.
struct Vlan {
    Masked<std::uint16_t> id{};
    Masked<std::uint8_t> priority{};
    Masked<bool> drop_eligible{};
    Masked<std::uint16_t> inner_type{};
    Masked<bool> has_more_vlan{};
};

struct Ipv4 {
    Masked<Ipv4Address> source{};
    Masked<Ipv4Address> destination{};
    Masked<std::uint8_t> protocol{};
    Masked<std::uint8_t> type_of_service{};
    Masked<std::uint8_t> time_to_live{};
    Masked<bool> is_fragment{};  ///< the first one too
};

struct Ipv6 {
    Masked<Ipv6Address> source{};
    Masked<Ipv6Address> destination{};
    Masked<std::uint8_t> protocol{};
    Masked<std::uint8_t> traffic_class{};
    Masked<std::uint8_t> hop_limit{};
    Masked<std::uint32_t> flow_label{};
    Masked<bool> is_fragment{};
};

/// The card takes it as a set of masks, with an entry for each: 30 at most.
struct PortRange {
    std::uint16_t first = 0;
    std::uint16_t last = UINT16_MAX;
};

struct Tcp {
    Masked<std::uint16_t> source_port{};
    Masked<std::uint16_t> destination_port{};
    Masked<std::uint8_t> flags{};
    PortRange source_ports{};
    PortRange destination_ports{};
};

struct Udp {
    Masked<std::uint16_t> source_port{};
    Masked<std::uint16_t> destination_port{};
    PortRange source_ports{};
    PortRange destination_ports{};
};

struct Icmp {
    Masked<std::uint8_t> type{};
    Masked<std::uint8_t> code{};
};

struct Icmp6 {
    Masked<std::uint8_t> type{};
    Masked<std::uint8_t> code{};
};

/// On UDP port 4789, unless the Udp item before it names another.
struct Vxlan {
    Masked<std::uint32_t> vni{};
};

struct Gre {
    Masked<std::uint16_t> protocol{};
    Masked<bool> has_checksum{};
    Masked<bool> has_key{};
    Masked<bool> has_sequence{};
    Masked<std::uint32_t> key{};
};

/// On UDP port 6081.
struct Geneve {
    Masked<std::uint32_t> vni{};
    Masked<std::uint16_t> protocol{};
    Masked<std::uint8_t> option_words{};
    Masked<bool> oam{};
};

/// GTP-U, on UDP port 2152.
struct Gtp {
    Masked<std::uint32_t> teid{};
    Masked<std::uint8_t> message_type{};
    Masked<std::uint8_t> flags{};  ///< the first byte, of which E, S and PN can be matched
};

/// The first label: behind Ethernet, behind Gre, or on UDP port 6635.
struct Mpls {
    Masked<std::uint32_t> label{};
    Masked<std::uint8_t> traffic_class{};
    Masked<bool> bottom_of_stack{};
    Masked<std::uint8_t> time_to_live{};
};

/// Behind IP, or on UDP port 4500.
struct Esp {
    Masked<std::uint32_t> spi{};
};

// What rules of earlier groups have set. These may stand anywhere in a pattern.

struct HasTag {
    unsigned index = 0;
    Masked<std::uint32_t> value{};
};

struct HasMeta {
    Masked<std::uint32_t> value{};
};

struct HasMark {
    Masked<std::uint32_t> id{};
};

/// For transfer rules: where the frame entered the switch. Without it, one in group 0 takes its own port's frames.
struct SourceVport {
    Masked<std::uint16_t> vport{};  ///< from DeviceInfo::switch_port
};

using Item = std::variant<Eth, Vlan, Ipv4, Ipv6, Tcp, Udp, Icmp, Icmp6, Vxlan, Gre, Geneve, Gtp, Mpls, Esp, HasTag,
                          HasMeta, HasMark, SourceVport>;

/// Headers from the outside in; any but an inner IP header may be left out. Those after a tunnel's are inner,
/// and so is a second IP header.
/// An empty pattern matches every frame.
using Pattern = std::vector<Item>;

}  // namespace millrace::flow
#pragma GCC visibility pop
