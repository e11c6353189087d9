// What an application asks of a port, and what a port can do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <millrace/packet_pool.hpp>
#include <millrace/port_stats.hpp>

#pragma GCC visibility push(default)
namespace millrace {

// Sets of bits, numbered as in DPDK: join with |, test with has().

enum class RxOffload : std::uint64_t {
    none = 0,
    vlan_strip = 1U << 0,
    ipv4_checksum = 1U << 1,
    udp_checksum = 1U << 2,
    tcp_checksum = 1U << 3,
    checksums = ipv4_checksum | udp_checksum | tcp_checksum,
    tcp_lro = 1U << 4,      ///< merge TCP segments, up to PortConfig::max_lro_bytes; implies scatter
    vlan_filter = 1U << 9,  ///< take untagged frames and the VLANs of ReceiveFilter only
    scatter = 1U << 13,     ///< chain buffers for frames longer than one
    timestamp = 1U << 14,
    rss_hash = 1U << 19,      ///< hash on a single queue too
    buffer_split = 1U << 20,  ///< a `split` works with or without it
};

enum class TxOffload : std::uint64_t {
    none = 0,
    vlan_insert = 1U << 0,
    ipv4_checksum = 1U << 1,
    udp_checksum = 1U << 2,
    tcp_checksum = 1U << 3,
    checksums = ipv4_checksum | udp_checksum | tcp_checksum,
    tcp_segmentation = 1U << 5,
    outer_ipv4_checksum = 1U << 7,
    vxlan_segmentation = 1U << 9,
    gre_segmentation = 1U << 10,
    geneve_segmentation = 1U << 12,
    multi_segment = 1U << 15,      ///< chains are sent with or without it
    fast_free = 1U << 16,          ///< unshared packets of one pool are freed in bulk with or without it
    send_on_timestamp = 1U << 21,  ///< heed tx_flag::at_time
};

/// What RSS hashes. `ipv4` is the addresses of any IPv4 packet that no chosen type with ports covers.
enum class HashType : std::uint64_t {
    none = 0,
    ipv4 = 1U << 2,
    ipv4_tcp = 1U << 4,
    ipv4_udp = 1U << 5,
    ipv6 = 1U << 8,
    ipv6_tcp = 1U << 10,
    ipv6_udp = 1U << 11,
    ip = ipv4 | ipv6,
    tcp = ipv4_tcp | ipv6_tcp,
    udp = ipv4_udp | ipv6_udp,
    all = ip | tcp | udp,
    // With any of those: of the two addresses, or of the two ports, only one. Both of a pair are the same as neither.
    destination_port_only = 1ULL << 60,
    source_port_only = 1ULL << 61,
    destination_only = 1ULL << 62,
    source_only = 1ULL << 63,
    one_sided = destination_port_only | source_port_only | destination_only | source_only,
};

template <typename T>
concept BitSet = std::is_same_v<T, RxOffload> || std::is_same_v<T, TxOffload> || std::is_same_v<T, HashType>;

template <BitSet T>
constexpr T operator|(T left, T right) noexcept {
    return static_cast<T>(static_cast<std::uint64_t>(left) | static_cast<std::uint64_t>(right));
}
template <BitSet T>
constexpr T without(T set, T removed) noexcept {
    return static_cast<T>(static_cast<std::uint64_t>(set) & ~static_cast<std::uint64_t>(removed));
}
/// Whether `set` has any of `wanted`.
template <BitSet T>
constexpr bool has(T set, T wanted) noexcept {
    return without(set, wanted) != set;
}

/// The members' names, with spaces between them.
std::string to_string(RxOffload offloads);
std::string to_string(TxOffload offloads);
std::string to_string(HashType types);

/// An optional or a vector that may be left empty. Port::config() fills such a one in, but it goes on counting as
/// empty until it is assigned or edited. So a default follows the settings that it was worked out from.
template <typename T>
class Defaultable : public T {
public:
    using T::T;
    Defaultable() = default;
    Defaultable(T given) : T(std::move(given)) {}

    bool is_given() const {
        const T& value = *this;
        return value != T{} && value != default_;
    }
    void fill_in(const T& value) { static_cast<T&>(*this) = default_ = value; }

private:
    T default_{};
};

template <typename T>
bool operator==(const Defaultable<T>& left, const Defaultable<T>& right) {
    return static_cast<const T&>(left) == static_cast<const T&>(right);
}

struct RssConfig {
    HashType types = HashType::all;
    /// DeviceInfo::rss_key_bytes long. Empty means the driver's own.
    Defaultable<std::vector<std::uint8_t>> key{};
    /// Puts both directions of a connection on one queue, by the choice of key.
    bool symmetric = false;
    /// Queue numbers, indexed by the low bits of the hash; a power of two of them. Empty means all queues evenly.
    Defaultable<std::vector<std::uint16_t>> table{};
};

/// Where one part of each frame lands. What the last part cannot hold goes into further buffers of its pool.
struct SplitPart {
    PoolRef pool{};
    /// 0 for as many as a buffer holds.
    unsigned bytes = 0;
    /// From the start of the buffer, or in the first part from the end of the headroom.
    unsigned offset = 0;
};

/// Where one queue differs from the rest of its port.
struct QueueConfig {
    std::optional<unsigned> descriptors{};
    /// For receive.
    PoolRef pool{};
    /// The port starts with this queue stopped, until Port::start_queue().
    bool deferred = false;
    /// Those of its direction are added to the port's. DeviceInfo says which a queue can have by itself.
    RxOffload rx_offloads = RxOffload::none;
    TxOffload tx_offloads = TxOffload::none;
    /// For receive, in place of `pool`.
    std::vector<SplitPart> split{};
    /// For receive. Those of a device's ports that give the same number draw on one ring of buffers, and must be set up
    /// alike. Each gives the packets of all, and one thread at a time may use any of them.
    std::optional<std::uint32_t> shared{};
    /// For send: the most bits of frames in a second, or 0 for no limit.
    std::uint64_t rate = 0;
};

/// Where a packet keeps the 32 bits that flow rules know as meta. By default, that is dynfield1[0].
struct MetadataField {
    std::uint32_t& of(Mbuf& packet) const noexcept {
        return *reinterpret_cast<std::uint32_t*>(reinterpret_cast<std::byte*>(&packet) + offset);
    }

    /// In ol_flags: the field is valid. Receive sets it unless meta is 0, and send heeds it.
    std::uint64_t flag = 1ULL << 40;
    unsigned offset = 88;
};

struct PortConfig {
    /// Receive buffers come from here. Without one, a port that is given tx_queues and no rx_queues only sends.
    PoolRef pool{};
    /// In each direction, unless rx_queues or tx_queues says otherwise.
    unsigned queues = 1;
    bool promiscuous = false;
    Defaultable<std::optional<unsigned>> rx_queues{};
    Defaultable<std::optional<unsigned>> tx_queues{};
    /// Buffers waiting for frames, and packets in flight, per queue. Rounded up to a power of two.
    unsigned rx_descriptors = 1024;
    unsigned tx_descriptors = 1024;
    /// Without one, the port keeps the MTU that it has.
    std::optional<unsigned> mtu{};
    RxOffload rx_offloads = RxOffload::none;
    TxOffload tx_offloads = TxOffload::none;
    RssConfig rss{};
    /// Gives each receive queue a file descriptor to sleep on.
    bool waitable = false;
    /// As Port::isolate(). Without one, the port stays as it is.
    std::optional<bool> isolated{};
    /// By queue number; later queues may be left out.
    std::vector<QueueConfig> each_rx_queue{};
    std::vector<QueueConfig> each_tx_queue{};

    /// Carries meta between flow rules and packets. The port's queues then do without their vector code.
    std::optional<MetadataField> metadata{};

    /// The longest packet that RxOffload::tcp_lro makes. The queues may allow less.
    unsigned max_lro_bytes = 16384;
    /// For the receive queues that have neither a pool nor a split of their own.
    std::vector<SplitPart> split{};
    /// Heed tx_flag::report_time.
    bool send_timestamps = false;

    /// One queue's own settings, with the port's for all that it leaves out.
    QueueConfig of_queue(Direction direction, unsigned queue) const;
};

/// Which frames a port takes, besides broadcasts, IPv6 multicasts and those to its own address.
struct ReceiveFilter {
    bool promiscuous = false;
    bool all_multicast = false;
    /// Further unicast and multicast addresses.
    std::vector<MacAddress> addresses{};
    /// With RxOffload::vlan_filter. A promiscuous port takes every VLAN.
    std::vector<std::uint16_t> vlans{};
};

struct Link {
    bool up = false;
    unsigned megabits = 0;  ///< per second; 0 if unknown
    bool full_duplex = false;
    bool autonegotiated = false;
};

/// Ethernet flow control.
struct PauseSettings {
    bool receive = false;  ///< stop sending when the peer says so
    bool send = false;     ///< tell the peer to stop
    bool autonegotiate = false;

    bool operator==(const PauseSettings&) const = default;
};

/// A port's place on a card's switch that is in switchdev mode.
struct SwitchPort {
    static constexpr std::uint16_t uplink = 0xffff;

    std::string domain;    ///< the same for all ports of one switch
    std::string function;  ///< what the port stands for: "p0" for the wire, or such as "pf0vf1"
    std::uint16_t vport = uplink;
    /// That of all programs and the kernel. A frame that goes there arrives at the port for its source.
    std::uint16_t manager_vport = 0;
};

struct DeviceInfo {
    std::string name;  ///< the PCI address, and behind it what a representor stands for
    std::string driver;
    std::string model;
    std::string firmware;
    std::string interface;  ///< the kernel's, if it has one here
    std::string arguments;
    int socket = any_socket;
    unsigned max_rx_queues = 0;
    unsigned max_tx_queues = 0;
    unsigned min_descriptors = 0;
    unsigned max_rx_descriptors = 0;
    unsigned max_tx_descriptors = 0;
    unsigned min_mtu = 0;
    unsigned max_mtu = 0;
    unsigned max_segments = 0;  ///< of a packet to send, whatever its offloads
    unsigned max_addresses = 0;
    unsigned max_vlans = 0;
    RxOffload rx_offloads = RxOffload::none;
    TxOffload tx_offloads = TxOffload::none;
    /// Those that can be on for single queues.
    RxOffload rx_queue_offloads = RxOffload::none;
    TxOffload tx_queue_offloads = TxOffload::none;
    HashType hash_types = HashType::none;
    unsigned rss_key_bytes = 0;
    unsigned max_rss_table = 0;
    unsigned max_hairpins = 0;
    bool has_metadata = false;
    std::optional<SwitchPort> switch_port{};
    unsigned max_lro_bytes = 0;
    unsigned max_split_parts = 0;
    bool shares_queues = false;
    /// In bits a second. The most is 0 if it limits no rates.
    std::uint64_t min_send_rate = 0;
    std::uint64_t max_send_rate = 0;
    bool has_send_timestamps = false;
};

/// What a frame may have beyond the MTU: the Ethernet header and one VLAN tag.
inline constexpr unsigned frame_overhead = 18;

}  // namespace millrace
#pragma GCC visibility pop
