// What a driver implements to offer stream rings, direct queues and hairpins. ethdev serialises these with the port's
// calls.
#pragma once

#include <millrace/direct.hpp>
#include <millrace/hairpin.hpp>
#include <millrace/send_stream.hpp>
#include <millrace/stream.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

class AttachmentDriver {
public:
    virtual ~AttachmentDriver() = default;

    /// Called every few milliseconds on the port's own thread.
    virtual void service() {}
    /// Comes before its last counts are taken.
    virtual void close() noexcept {}
    /// Adds to the totals what the port's own queues and Device::missed() know nothing of.
    virtual void add_counts_to(PortStats& /*totals*/) noexcept {}
};

class StreamDriver : public AttachmentDriver {
public:
    enum class Armed : std::uint8_t { yes, work_waits, under_repair };

    virtual const StreamLayout& layout() const noexcept = 0;
    virtual StreamStats stats() = 0;
    virtual void sniff(bool on) = 0;

    // The reading thread calls these, without the port's lock.
    virtual StreamReader& reader() noexcept = 0;
    virtual int fd() const noexcept = 0;
    virtual Armed arm() noexcept = 0;
};

/// What comes before each payload of a send stream, up to its sequence number, with no lengths or checksums.
struct DatagramHeaders {
    static constexpr unsigned udp_bytes = 8;

    /// Copies them, for a datagram with so many bytes behind its UDP header.
    void write(std::byte* to, unsigned content_bytes) const noexcept;

    std::vector<std::uint8_t> bytes;
    unsigned ip_offset;
    bool ipv6;
};

class SendStreamDriver : public AttachmentDriver {
public:
    virtual StreamWriter& writer() noexcept = 0;
    virtual unsigned packets() const noexcept = 0;
    virtual void set_rate(std::uint64_t bits_per_second) = 0;
    virtual QueueStats stats() const noexcept = 0;
};

class DirectDriver : public AttachmentDriver {
public:
    virtual const DirectDescriptors& descriptors() const noexcept = 0;
    virtual std::uint32_t register_memory(std::span<std::byte> memory) = 0;
    virtual void up() = 0;
    virtual void drain() = 0;
    virtual void down() = 0;
};

/// The receive or the send queue of a hairpin.
class HairpinDriver : public AttachmentDriver {
public:
    struct Address {
        std::uint64_t card;
        std::uint32_t function;
        std::uint32_t queue;
    };

    virtual Address address() const noexcept = 0;
    /// The send queue first.
    virtual void connect(const Address& peer) = 0;
    /// Of the receive queue: whether the rules that name it are in force.
    virtual void set_up(bool up) = 0;
};

/// ethdev has checked each configuration as far as DeviceInfo allows. Rules name the new receive queue as `queue`.
class AttachmentMaker {
public:
    virtual ~AttachmentMaker() = default;

    virtual StreamLayout plan_stream(const StreamConfig& config) = 0;
    virtual std::unique_ptr<StreamDriver> open_stream(const StreamConfig& config, unsigned queue) = 0;
    virtual std::unique_ptr<SendStreamDriver> open_send_stream(const SendStreamConfig& config,
                                                               const DatagramHeaders& headers) = 0;
    virtual std::unique_ptr<DirectDriver> open_direct(const DirectConfig& config, unsigned queue) = 0;
    virtual std::unique_ptr<HairpinDriver> open_hairpin(Direction end, const HairpinConfig& config, unsigned queue) = 0;
};

}  // namespace millrace::detail
#pragma GCC visibility pop
