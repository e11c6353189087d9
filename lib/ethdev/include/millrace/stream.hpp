// Stream rings: a UDP stream of equal packets, with the payloads end to end in memory. The card splits the headers off.
//
//     StreamRing ring{port, {.payload_bytes = 1024}};
//     ring.take({flow::Udp{.destination_port = 9999}});
//     const StreamBatch batch = ring.wait(64, 1024, 10ms);
//     use(batch.payloads);
//     ring.release(batch);
#pragma once

#include <millrace/attachment.hpp>

#pragma GCC visibility push(default)
namespace millrace {

enum class StreamMode : std::uint8_t {
    raw,       ///< `payloads` has whole frames, end to end
    strip,     ///< `payloads` has payloads, and `headers` the application's headers
    separate,  ///< the same, but each application header follows its Ethernet, IP and UDP headers
    padded,    ///< `payloads` has whole frames, each at the start of a cache line, with old bytes between them
};

/// A datagram holds `header_bytes` and then `payload_bytes`.
struct StreamConfig {
    static constexpr std::size_t max_packets = std::size_t{1} << 31;

    StreamMode mode = StreamMode::strip;
    unsigned payload_bytes = 0;
    unsigned header_bytes = 0;
    /// How many the ring holds; rounded up to suit the card.
    std::size_t packets = 16384;

    bool vlan = false;  ///< frames have one tag
    /// Takes tagged and untagged frames alike, with the tag removed. StreamMode::strip always does.
    bool strip_vlan = false;
    bool ipv6 = false;
    bool timestamps = false;
    /// False delivers packets whose checksums the card did not find good.
    bool checksums = true;
    /// With StreamMode::padded: the sizes are only the usual ones. A batch ends where the length changes.
    bool any_length = false;

    /// The application's own: StreamLayout::memory_bytes or more, aligned to 64, and outliving the ring. If empty,
    /// the EAL gives huge pages on the card's NUMA node.
    std::span<std::byte> memory{};
    /// A place of their own for the payloads, such as a GPU's: StreamLayout::payload_memory_bytes or more, and
    /// otherwise as `memory`, which then has only the headers. For plan(), its range may be empty.
    std::optional<DeviceMemory> payload_memory{};
};

/// What a configuration comes to on one card.
struct StreamLayout {
    std::size_t memory_bytes;
    std::size_t packets;
    /// How many of them can arrive before the application must read; fewer only in very large rings.
    std::size_t unread_packets;
    unsigned frame_bytes;
    unsigned network_bytes;  ///< the Ethernet, IP and UDP headers
    unsigned payload_pitch;  ///< from one packet to the next in StreamBatch::payloads
    unsigned header_pitch;   ///< and in StreamBatch::headers
    unsigned mtu;            ///< the least that the port has while the ring is open
    std::string method;      ///< how the card places the bytes, in words
    std::size_t payload_memory_bytes;
};

/// Why a packet was left out.
enum class StreamFault : std::uint8_t {
    none,
    too_short,
    too_long,
    bad_checksum,
    wrong_headers,  ///< not UDP, the other IP version, a fragment, or IP options
    queue_error,    ///< the card stopped the queue; the port's thread restarts it
};
inline constexpr std::size_t stream_fault_kinds = 6;

const char* to_string(StreamFault fault) noexcept;

/// Consecutive good packets. The memory is the application's until it releases the batch.
struct StreamBatch {
    std::span<std::byte> payloads{};
    std::span<std::byte> headers{};
    unsigned count = 0;
    unsigned frame_bytes = 0;     ///< of each packet
    std::uint64_t timestamp = 0;  ///< of the first, if configured, in the ticks of Port::clock()
    /// Of the packet that followed these, which is counted and skipped. `count` may be 0.
    StreamFault fault = StreamFault::none;
    std::uint64_t end = 0;  ///< a mark for release(); later batches have greater ones

    /// False if there was nothing to report.
    explicit operator bool() const noexcept { return count != 0 || fault != StreamFault::none; }
};

struct StreamStats {
    std::uint64_t packets = 0;  ///< delivered
    /// Dropped by the card because the ring was full. Without DevX, this counts all of the port's queues.
    std::uint64_t missed = 0;
    std::array<std::uint64_t, stream_fault_kinds> faults{};
    std::uint64_t bytes = 0;  ///< of the delivered packets' whole frames

    std::uint64_t dropped(StreamFault fault) const noexcept { return faults[static_cast<std::size_t>(fault)]; }
    std::uint64_t errors() const noexcept { return std::accumulate(faults.begin(), faults.end(), std::uint64_t{0}); }
};

namespace detail {
class StreamReader {
public:
    virtual StreamBatch read(unsigned least, unsigned most) noexcept = 0;
    virtual void release(std::uint64_t end) noexcept = 0;

protected:
    ~StreamReader() = default;
};
}  // namespace detail

/// One thread at a time reads, waits and releases. Others may use a batch's memory meanwhile, and ask for stats().
class StreamRing : public Attachment {
public:
    /// Throws what the constructor would for this configuration, and changes nothing.
    static StreamLayout plan(const Port& port, const StreamConfig& config);

    /// Nothing arrives before take() or join().
    StreamRing(const Port& port, const StreamConfig& config);

    const StreamLayout& layout() const noexcept;

    /// While on, the ring gets a copy of each frame that the port receives or sends, and the kernel and other programs
    /// keep theirs. Linux offers that to Verbs queues only, so the device needs dv_flow_en=0.
    void sniff(bool on);

    /// From `least` to `most` packets, or none yet. A batch has fewer than `least` only where the next packet cannot
    /// follow it in memory: at a fault, at the end of the ring, or where the card has left a gap.
    StreamBatch read(unsigned least, unsigned most) noexcept { return reader_->read(least, most); }
    /// Whatever has arrived, however little.
    StreamBatch flush(unsigned most) noexcept { return read(1, most); }
    /// Sleeps until read() has a batch. When the time is up or a signal is caught, it flushes.
    StreamBatch wait(unsigned least, unsigned most, std::chrono::nanoseconds patience) noexcept;
    /// Gives the card the memory of this batch and of all earlier ones.
    void release(const StreamBatch& batch) noexcept { reader_->release(batch.end); }

    /// For an event loop of the application's own, as in RxQueue.
    int fd() const noexcept;
    [[nodiscard]] bool arm() noexcept;

    /// While the port starts or stops, it gives those of the call before.
    StreamStats stats() const;

private:
    detail::StreamReader* reader_;
};

}  // namespace millrace
#pragma GCC visibility pop
