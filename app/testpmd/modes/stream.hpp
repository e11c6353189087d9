// A stream leads from a receive queue to a send queue. A mode makes one turn for one stream.
#pragma once

#include <numeric>

#include <millrace/queue.hpp>

#include "modes/frames.hpp"

namespace millrace::testpmd {

/// The UDP frames that txonly, flowgen and tx_first make. The addresses are those set aside for benchmarks.
struct Traffic {
    std::vector<unsigned> segments{64};
    Ipv4Address source{{198, 18, 0, 1}};
    Ipv4Address destination{{198, 18, 0, 2}};
    std::uint16_t source_port = 9;
    std::uint16_t destination_port = 9;
    bool multi_flow = false;
    /// With it, multi_flow varies the source port instead of the address.
    std::optional<unsigned> port_flows;
    unsigned flowgen_flows = 1024;
    /// How many times flowgen repeats each frame.
    unsigned flowgen_clones = 0;
    /// In ticks: before each of txonly's bursts, and before its other packets. With none, they leave at once.
    std::array<std::uint32_t, 2> gaps{};

    unsigned length() const noexcept { return std::reduce(segments.begin(), segments.end()); }
    /// DPDK's flowgen takes the length to include the frame check sequence.
    unsigned flowgen_length() const noexcept { return length() - 4; }
};

struct Stream;

class Generator {
public:
    enum class Flows : std::uint8_t { one, by_source, by_port, by_destination };

    static constexpr unsigned most_port_flows = 64;

    Generator() = default;
    static Generator for_txonly(const Stream& stream, const Traffic& traffic, unsigned lcore);
    /// It has addresses of its own, but takes the stream's Ethernet addresses if `to_peer`.
    static Generator for_flowgen(const Stream& stream, const Traffic& traffic, bool to_peer);

    /// Starts the payload with `mark`, as far as there is room.
    void set_mark(std::uint64_t mark) noexcept { std::memcpy(start_.payload, &mark, sizeof mark); }
    /// Whatever the modes have done to the packet since.
    static bool has_mark(const Mbuf& packet, std::uint64_t mark) noexcept;

    /// What a timed packet's payload starts with, as in DPDK.
    struct TimeMark {
        wire32 signature;
        wire16 index, queue;
        wire32 time_high, time_low;
    };
    void schedule(std::array<std::uint32_t, 2> gaps, std::uint64_t start) noexcept {
        gaps_ = gaps;
        time_ = start;
    }

    /// Adds a burst to the stream's pending packets, unless some are waiting or the pool is empty.
    void fill(Stream& stream) noexcept;

private:
    struct Start {
        EthernetHeader ethernet;
        Ipv4Header ip;
        UdpHeader udp;
        std::uint8_t payload[22];
    };

    Generator(const Stream& stream, const Traffic& traffic, unsigned length);
    void next_flow(Start& start) noexcept;
    bool make_chain(Stream& stream) noexcept;
    void set_times(Stream& stream) noexcept;

    Start start_{};
    std::vector<std::uint16_t> segments_;
    unsigned length_ = 0;
    Flows flows_ = Flows::one;
    unsigned flow_count_ = 1;
    unsigned flow_ = 0;
    unsigned clones_ = 0;
    unsigned clones_left_ = 0;
    unsigned cloned_flow_ = 0;
    std::array<std::uint32_t, 2> gaps_{};
    std::uint64_t time_ = 0;
};

struct alignas(128) Stream {
    static constexpr unsigned largest_burst = 512;
    /// What a burst size of 0 stands for, as with DPDK's mlx5 driver.
    static constexpr unsigned recommended_burst = 64;

    struct End {
        unsigned port;
        unsigned queue;

        bool operator==(const End&) const = default;
    };
    /// Bits of `watch`. The first two are the verbose level.
    static constexpr unsigned print_received = 1, print_sent = 2, count_bursts = 4;

    /// `sent` is what the send queue took, and `unsent` what it never did. Its own counters have the drops among both.
    enum Count : std::uint8_t { received, sent, unsent, unanswered, bad_ip, bad_l4, bad_outer_ip, bad_outer_l4, kinds };

    /// Tops up `pending` to a burst, and returns the newcomers.
    std::span<Mbuf*> receive() noexcept {
        const auto packets = receive_into(pending.space().first(burst - pending.size()));
        pending.adopt(packets.size());
        return packets;
    }

    void receive_and_discard() noexcept {
        Mbuf* space[largest_burst];
        const auto packets = receive_into({space, burst});
        if (!packets.empty()) free_packets(packets);
    }

    void send() noexcept {
        if (pending.empty()) return;
        if (watch != 0) [[unlikely]] {
            return send_watched();
        }
        counts[sent].add(tx.send(pending));
    }

    /// Asks for the port's VLAN tag, if it has one.
    void tag(std::span<Mbuf*> packets) const noexcept {
        if (!vlan) return;
        for (Mbuf* packet : packets) {
            packet->ol_flags |= tx_flag::vlan;
            packet->vlan_tci = *vlan;
        }
    }

    void address(Mbuf& packet) const noexcept {
        packet.ethernet().destination = destination;
        packet.ethernet().source = source;
    }

    /// Stands in for a queue that the stream lacks.
    static inline detail::QueueSlot no_queue;

    RxQueue rx{no_queue};
    TxQueue tx{no_queue};
    unsigned burst = 0;
    unsigned watch = 0;
    MacAddress source{};
    MacAddress destination{};
    std::optional<std::uint16_t> vlan;
    detail::Counter counts[kinds];
    /// What a full send queue did not take waits here for the next turn.
    Burst<largest_burst> pending;

    End from{};
    End to{};
    bool can_send = false;
    PacketPool* pool = nullptr;
    ChecksumSettings checksums;
    Generator generator;
    /// For tx_first, which sends txonly's frames in any mode.
    Generator first_generator;
    /// How many bursts there were of each size.
    detail::Counter rx_bursts[largest_burst + 1];
    detail::Counter tx_bursts[largest_burst + 1];

private:
    std::span<Mbuf*> receive_into(std::span<Mbuf*> space) noexcept {
        const auto packets = space.first(rx.receive(space));
        counts[received].add(packets.size());
        if (watch != 0) [[unlikely]] {
            watch_received(packets);
        }
        return packets;
    }
    void watch_received(std::span<Mbuf*> packets) noexcept;
    void send_watched() noexcept;

    std::size_t printed_ = 0;  // of the pending packets
};

struct Mode {
    enum class Sends : std::uint8_t { nothing, onward, back, generated };

    std::string_view name;
    bool receives;
    Sends sends;
    void (*turn)(Stream& stream) noexcept;
};

extern const Mode io_mode, mac_mode, macswap_mode, five_tuple_swap_mode, rxonly_mode, txonly_mode, flowgen_mode,
    csum_mode, icmpecho_mode, shared_rxq_mode;

/// DPDK's others.
inline constexpr std::string_view lacking_modes = "noisy|ieee1588|recycle_mbufs";

std::vector<std::string_view> mode_names();
/// Throws an Error with a suggestion if there is none of that name.
const Mode& find_mode(std::string_view name);

}  // namespace millrace::testpmd
