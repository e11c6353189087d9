// Flow rules: which frames go where. A Port creates and destroys them.
//
//     port.create_flow({{flow::Ipv4{.destination = "10.0.0.2"}, flow::Udp{.destination_port = 9}}, {flow::Queue{3}}});
#pragma once

#include <concepts>
#include <variant>

#include <millrace/error.hpp>
#include <millrace/headers.hpp>
#include <millrace/port_config.hpp>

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

/// The first tag.
struct Vlan {
    Masked<std::uint16_t> id{};
    Masked<std::uint8_t> priority{};
    Masked<bool> drop_eligible{};
    Masked<std::uint16_t> inner_type{};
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

struct Tcp {
    Masked<std::uint16_t> source_port{};
    Masked<std::uint16_t> destination_port{};
    Masked<std::uint8_t> flags{};
};

struct Udp {
    Masked<std::uint16_t> source_port{};
    Masked<std::uint16_t> destination_port{};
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

using Item = std::variant<Eth, Vlan, Ipv4, Ipv6, Tcp, Udp, Icmp, Icmp6, Vxlan, Gre>;

/// Headers from the outside in; any but an inner IP header may be left out. Those after Vxlan or Gre are inner.
/// An empty pattern matches every frame.
using Pattern = std::vector<Item>;

/// A receive queue of any kind: one of the port's, or Attachment::queue().
struct Queue {
    unsigned index = 0;
};

/// Spreads frames by the hash of their outer headers.
struct Rss {
    /// Empty means all of the port's.
    std::vector<std::uint16_t> queues{};
    HashType types = HashType::all;
    /// Empty means the driver's own.
    std::vector<std::uint8_t> key{};
    bool symmetric = false;
};

struct Drop {};
/// Leaves the frame to the kernel's interface, whatever later rules say.
struct ToKernel {};

/// Sets rx_flag::flagged and rx_flag::mark, and puts `id` in the packet's hash.fdir.hi.
struct Mark {
    std::uint32_t id = 0;
};
/// Sets rx_flag::flagged.
struct Flag {};
/// For Port::query_flow().
struct Count {};

/// A rule has exactly one of the first four.
using Action = std::variant<Queue, Rss, Drop, ToKernel, Mark, Flag, Count>;

/// Where a rule lives. mlx5 has the table of group 0 for receive, and refuses any other.
struct Table {
    Direction direction = Direction::rx;
    unsigned group = 0;
};

struct Rule {
    static constexpr unsigned priorities = 4;

    Pattern pattern{};
    /// They are carried out in order, except that the one which says where the frame goes comes last.
    std::vector<Action> actions{};
    /// Of the rules that match a frame, one with the lowest number takes it. All come before the port's ReceiveFilter.
    unsigned priority = 0;
    Table table{};
    /// For messages. Without one, it is called by its Id.
    std::string name{};
};

/// A port numbers its rules from 0 up, and never gives a number again.
using Id = std::uint64_t;

struct Hits {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
};

/// The UDP datagrams of an IPv4 or IPv6 multicast group.
struct Group {
    std::string address{};
    std::optional<std::uint16_t> port{};
    /// The one sender to listen to. Empty means any.
    std::string source{};
};

/// Why a rule was refused. The message names the part too.
class RuleError : public Error {
public:
    enum class Part : std::uint8_t { rule, priority, item, action, table };

    RuleError(Part at, std::size_t position, int number, const std::string& cause, const std::string& remedy = {})
        : Error{number, cause, remedy}, part{at}, index{position} {}

    Part part;
    /// In the pattern, or in the actions.
    std::size_t index;
};

/// As testpmd spells them: "ipv4", "queue".
std::string_view name_of(const Item& item) noexcept;
std::string_view name_of(const Action& action) noexcept;

}  // namespace millrace::flow
#pragma GCC visibility pop
