// What a flow rule can do with its frames.
#pragma once

#include <millrace/flow_items.hpp>
#include <millrace/port_config.hpp>

#pragma GCC visibility push(default)
namespace millrace::flow {

/// A receive queue of any kind: one of the port's, or Attachment::queue().
struct Queue {
    unsigned index = 0;
};

/// Spreads frames by the hash of their headers, as any rewriting has left them.
struct Rss {
    /// The port's own, or Hairpin::number(). Empty means all of the port's own.
    std::vector<std::uint16_t> queues{};
    HashType types = HashType::all;
    /// Empty means the driver's own.
    std::vector<std::uint8_t> key{};
    bool symmetric = false;
    /// Hashes the headers within the tunnel that the pattern names.
    bool inner = false;
};

struct Drop {};
/// Leaves the frame to the kernel's interface, whatever later rules say.
struct ToKernel {};
/// Goes on in another group. There, a received frame that no rule takes is dropped, and a sent one is sent.
struct Jump {
    unsigned group = 0;
};

/// For transfer rules: out of the switch, to the function or the wire that a port stands for.
struct ToVport {
    std::uint16_t vport = 0;  ///< from DeviceInfo::switch_port
};

/// Sets rx_flag::flagged and rx_flag::mark, and puts `id` in the packet's hash.fdir.hi.
struct Mark {
    std::uint32_t id = 0;
};
/// Sets rx_flag::flagged.
struct Flag {};

/// From Port::create_counter().
enum class CounterId : std::uint64_t {};
/// For Port::query_flow().
struct Count {
    /// Without one, the rule has a counter to itself.
    std::optional<CounterId> shared{};
};

/// A rule that takes no frame for this long is aged: the port raises an event and lists it. It stays in force.
struct Age {
    std::chrono::milliseconds timeout{};
    /// The program's own.
    void* context = nullptr;
};

/// Gives a second queue a copy of each frame, as rewritten and marked.
struct Mirror {
    Queue queue{};
};

/// What can be rewritten: the outermost header of its kind, or a number that goes with the frame.
enum class Field : std::uint16_t {
    mac_source,
    mac_destination,
    ether_type,
    vlan_id,
    vlan_priority,  ///< only of a tag that the same rule pushes
    ipv4_source,
    ipv4_destination,
    ipv4_dscp,
    ipv4_ttl,
    ipv6_source,
    ipv6_destination,
    ipv6_dscp,
    ipv6_hop_limit,
    tcp_source_port,
    tcp_destination_port,
    tcp_sequence,
    tcp_acknowledgment,
    tcp_flags,
    udp_source_port,
    udp_destination_port,
    // These three are of the IP version or the protocol that the pattern names.
    ttl,
    source_port,
    destination_port,
    meta,       ///< it reaches the packet, and comes from it, with PortConfig::metadata
    first_tag,  ///< see tag()
};
constexpr Field tag(std::uint8_t index) noexcept { return Field(static_cast<unsigned>(Field::first_tag) + index); }

/// A number or an address.
struct Value {
    __extension__ using Bits = unsigned __int128;

    constexpr Value(Bits number = 0) noexcept : bits{number} {}
    template <typename Address>
    requires requires(Address address) { address.bytes; }
    constexpr Value(const Address& address) noexcept : bits{0} {
        for (const std::uint8_t byte : address.bytes) bits = bits << 8 | byte;
    }

    Bits bits;
};

/// Changes the bits of `mask`. The card keeps the checksums of IPv4, TCP and UDP right.
struct Set {
    Field field{};
    Value value{};
    Value mask{~Value::Bits{0}};
};

/// To a TTL, a hop limit, or one of TCP's two numbers. It wraps round.
struct Add {
    Field field{};
    std::int64_t amount = 0;
};

/// Offsets count from a field's lowest bit.
struct Copy {
    Field from{};
    Field to{};
    /// 0 means all of `from`.
    unsigned bits = 0;
    unsigned from_offset = 0;
    unsigned to_offset = 0;
};

/// What is left out is that of the tag which the pattern names, or else 0.
struct PushVlan {
    std::optional<std::uint16_t> id{};
    std::optional<std::uint8_t> priority{};
    std::uint16_t type = ether_type::vlan;
};
struct PopVlan {};

/// Puts headers before the frame. The card fills in their lengths, the IPv4 checksum, and a UDP source port of 0.
struct Encap {
    std::vector<std::uint8_t> headers{};
    /// For a tunnel that carries IP packets: the frame's Ethernet header goes first.
    bool replaces_ethernet = false;
};

/// Takes off all up to the end of the tunnel's header.
struct Decap {
    /// For a tunnel that carries IP packets: the header to put before them.
    std::vector<std::uint8_t> ethernet{};
};

/// For Encap and Decap. Versions, and each header's type or protocol, follow from the next header if they are left
/// out; a TTL is 64, and a hop limit 255.
///
///     Encap{headers({Eth{to, from}, Ipv4{"192.0.2.1", "192.0.2.2"}, Udp{}, Vxlan{42}})}
std::vector<std::uint8_t> headers(const Pattern& outside_in);

/// A rule for receive has exactly one of the first five. One for send may have Drop or Jump. A transfer rule has
/// Drop, Jump or ToVport.
using Action = std::variant<Queue, Rss, Drop, ToKernel, Jump, Mark, Flag, Count, Age, Mirror, Set, Add, Copy, PushVlan,
                            PopVlan, Encap, Decap, ToVport>;

}  // namespace millrace::flow
#pragma GCC visibility pop
