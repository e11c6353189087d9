// What a port reports: counts, errors, events and time.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace millrace {

enum class Direction : std::uint8_t { rx, tx };

/// Why a queue dropped a packet.
enum class DropReason : std::uint8_t {
    too_long,             ///< rx: for the buffers; tx: for the MTU
    queue_error,          ///< the card reported an error
    queue_stopped,        ///< still unread, or still unsent, at stop
    too_short,            ///< less than an Ethernet header, or than the card must be shown
    too_many_segments,    ///< for one descriptor
    bad_chain,            ///< the segments do not add up to pkt_len
    bad_segmentation,     ///< header lengths or segment size that TSO cannot work with
    unregistered_memory,  ///< in no packet pool and no DmaMemory
    queue_full,           ///< send() did not take it, and it was then freed
    link_down,            ///< or the interface
    bad_checksum,         ///< in a stream ring
    wrong_headers,        ///< for a stream ring
    device_memory,        ///< the card must be shown headers that lie where the CPU may not read
};
inline constexpr std::size_t drop_reasons = 13;

const char* to_string(DropReason reason) noexcept;

struct QueueStats {
    /// Delivered to the application, or given to the card and not known to be lost.
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
    /// Buffers that receive asked an empty pool for. No frame is lost until the ring runs dry: see rx_missed.
    std::uint64_t no_buffers = 0;
    std::array<std::uint64_t, drop_reasons> drops{};
    /// Packets that an mlx5 queue's vector code left to its scalar code.
    std::uint64_t slow_path = 0;
    /// Frames that LRO joined to an earlier one, and that `packets` therefore leaves out.
    std::uint64_t merged = 0;

    std::uint64_t dropped(DropReason reason) const noexcept { return drops[static_cast<std::size_t>(reason)]; }
    std::uint64_t errors() const noexcept { return std::accumulate(drops.begin(), drops.end(), std::uint64_t{0}); }
};

struct PortStats {
    QueueStats rx;
    QueueStats tx;
    /// Frames that the card dropped because their queue had no buffer.
    std::uint64_t rx_missed = 0;
    std::vector<QueueStats> rx_queues;
    std::vector<QueueStats> tx_queues;
};

struct NamedCounter {
    std::string name;
    std::uint64_t value;
};

/// An error completion from the card.
struct QueueError {
    Direction direction;
    unsigned queue;
    std::string syndrome;  ///< by name, such as "local protection error"
    unsigned code;
    unsigned vendor_code;
    unsigned descriptor;  ///< its place in the ring

    std::string to_string() const;
};

struct PortEvent {
    enum class Kind : std::uint8_t { link_up, link_down, removed, queue_failed, queue_recovered, flows_aged };

    Kind kind{};
    std::optional<QueueError> error{};  ///< for a queue that has failed or recovered
};

/// When a packet with tx_flag::report_time left.
struct SendTime {
    /// How many such packets the queue had taken before it, since its port started.
    std::uint64_t number;
    std::uint64_t ticks;  ///< of Port::clock()
};

/// A port's clock, and one moment at which it was read together with the system's.
struct PortClock {
    /// The card's real-time clock, which PTP can steer; otherwise a free-running counter.
    bool real_time;
    std::uint64_t ticks_per_second;
    std::uint64_t now;
    std::chrono::system_clock::time_point system_now;

    /// Since the clock's own zero.
    std::uint64_t to_nanoseconds(std::uint64_t timestamp) const noexcept;
    /// The clocks drift apart by some microseconds a second, so read the clock again as often as that matters.
    std::chrono::system_clock::time_point to_system_time(std::uint64_t timestamp) const noexcept;
};

}  // namespace millrace
#pragma GCC visibility pop
