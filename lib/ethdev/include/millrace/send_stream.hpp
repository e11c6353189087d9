// Send stream rings: payloads that lie end to end in memory leave as a UDP stream. The driver adds the headers.
//
//     SendStream stream{port, {.source = "10.0.0.1", .destination = "239.1.1.1", .port = 9999, .payload_bytes = 1024}};
//     const std::span<std::byte> room = stream.wait(64, 1024, 10ms);
//     fill(room);
//     stream.commit(room);
#pragma once

#include <millrace/attachment.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// A datagram holds `sequence_bytes` and then `payload_bytes`. The card fills in its checksums.
struct SendStreamConfig {
    /// Both IPv4, or both IPv6.
    std::string source{};
    std::string destination{};
    std::uint16_t port = 0;
    unsigned payload_bytes = 0;
    /// Up to 8, of a big-endian number that counts the datagrams.
    unsigned sequence_bytes = 0;
    std::uint64_t first_sequence = 0;
    /// How many payloads the ring holds; rounded up to a power of two.
    unsigned packets = 4096;
    /// The bits of frames in a second, which the card paces; 0 for as fast as it can.
    std::uint64_t rate = 0;

    /// A multicast or broadcast destination has its own.
    std::optional<MacAddress> destination_mac{};
    /// Without one, it is `port`.
    std::optional<std::uint16_t> source_port{};
    std::optional<std::uint16_t> vlan_tci{};
    std::uint8_t traffic_class = 0;
    std::uint8_t hop_limit = 64;

    /// The application's own, with room for all the payloads, and outliving the ring. Without it, the EAL gives huge
    /// pages on the card's NUMA node.
    std::optional<DeviceMemory> memory{};
};

namespace detail {
class StreamWriter {
public:
    virtual std::span<std::byte> reserve(unsigned most) noexcept = 0;
    virtual bool commit(std::span<const std::byte> filled) noexcept = 0;
    virtual unsigned in_flight() noexcept = 0;

protected:
    ~StreamWriter() = default;
};
}  // namespace detail

/// One thread at a time reserves, commits, waits and flushes. The port need only be open. While the link is down or the
/// queue is being repaired, payloads wait in the ring, and a later one of those calls sends them.
class SendStream : private Attachment {
public:
    SendStream(const Port& port, const SendStreamConfig& config);

    /// How many payloads the ring holds.
    unsigned packets() const noexcept { return packets_; }

    /// The room for the next payloads: up to `most`, as far as the card has sent the earlier ones, and the ring's end.
    std::span<std::byte> reserve(unsigned most) noexcept { return writer_->reserve(most); }
    /// The same, but sleeps until `least` are free, the time is up, or a signal is caught.
    std::span<std::byte> wait(unsigned least, unsigned most, std::chrono::nanoseconds patience) noexcept;
    /// Sends the start of that room. A short last payload is sent as it is, and the next one starts at a whole place.
    /// False, with nothing sent, for any other memory.
    bool commit(std::span<const std::byte> filled) noexcept { return writer_->commit(filled); }
    /// Sleeps until all has left. False if the time is up or a signal is caught. Destruction waits only briefly.
    bool flush(std::chrono::nanoseconds patience) noexcept;

    /// Any thread may make these two calls.
    void set_rate(std::uint64_t bits_per_second);
    /// What has been committed, and what of that was lost. Port::stats() includes it.
    QueueStats stats() const noexcept;

private:
    /// Until no more than `most` are in flight.
    bool sleep_until(unsigned most, std::chrono::nanoseconds patience) noexcept;

    detail::StreamWriter* writer_;
    unsigned packets_;
};

}  // namespace millrace
#pragma GCC visibility pop
