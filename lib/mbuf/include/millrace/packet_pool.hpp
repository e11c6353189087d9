#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include <millrace/dma_memory.hpp>
#include <millrace/mbuf.hpp>
#include <millrace/mempool.hpp>
#include <millrace/pool_ref.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct PacketPoolConfig {
    std::size_t packets = 8192;
    /// Headroom included, 65535 at most. DPDK calls this the data room.
    std::size_t buffer_bytes = Mbuf::default_headroom + 2048;
    unsigned cache_size = 256;
    /// The application's own bytes behind each header; rounded up to a cache line.
    std::size_t private_bytes = 0;
    int socket = any_socket;
    std::string name = "packet pool";
    /// The most packets that it may grow to, as in MempoolConfig. Every adapter learns of the new memory first.
    std::size_t grow_to = 0;
    /// Where the buffers lie, if not behind their headers. It must outlive the pool, and have buffer_bytes for each
    /// packet. That must be a multiple of 64, and no less than a header with its private bytes.
    std::optional<DeviceMemory> buffers{};
};

/// Each element is a header, the private area and the buffer, in that order. A free one has one reference and one
/// segment, and shows its own buffer. The pool must outlive the packets that the application holds.
class PacketPool : public Mempool {
public:
    PacketPool(Eal& eal, const PacketPoolConfig& config);
    /// First stops any port that receives into the pool or still holds its packets, with a warning.
    ~PacketPool();

    /// An empty packet with headroom; no packet when the pool is empty.
    [[nodiscard]] Packet allocate() noexcept {
        Mbuf* packet = nullptr;
        return Packet{allocate(std::span{&packet, 1}) ? packet : nullptr};
    }

    /// Fills all of `packets`, or takes none and returns false.
    [[nodiscard]] bool allocate(std::span<Mbuf*> packets) noexcept {
        if (!get_bulk(packets)) return false;
        const Piece start = start_;
#pragma GCC unroll 8
        for (Mbuf* packet : packets) {
            *reinterpret_cast<Piece*>(&packet->data_off) = start;
            *reinterpret_cast<Piece*>(&packet->pkt_len) = Piece{};
        }
        return true;
    }

    /// Adds `count` packets to the burst, or none if it or the pool has too few places.
    template <unsigned N>
    [[nodiscard]] bool allocate(Burst<N>& burst, unsigned count) noexcept {
        if (count > N - burst.size() || !allocate(burst.space().first(count))) return false;
        burst.adopt(count);
        return true;
    }

    /// A packet holding a copy of `bytes`, chained if need be. Empty if the pool runs out, or is in device memory.
    [[nodiscard]] Packet copy(std::span<const std::uint8_t> bytes) noexcept;

    /// New headers over the same bytes, which stay until both packets are freed. Empty if the pool runs out.
    [[nodiscard]] Packet clone(Mbuf& packet) noexcept;

    std::uint16_t buffer_bytes() const noexcept { return buffer_bytes_; }
    std::uint16_t headroom() const noexcept { return start_[0]; }
    /// From a header to its own buffer, modulo 2^64.
    std::size_t buffer_offset() const noexcept { return buffer_offset_; }
    /// Whether the CPU must keep off its buffers.
    bool in_device_memory() const noexcept { return !dma_.memory().cpu_may_touch; }

    // For drivers.

    /// A regular buffer lies at buffer_offset(). Here all do, and in no other pool's memory.
    static constexpr bool always_regular = true;
    static constexpr bool has_regular_buffers() noexcept { return true; }
    /// One range that has all its buffers, if they are regular and it will not change; otherwise empty.
    std::span<const std::byte> regular_range() const noexcept {
        return size() < max_size() ? std::span<std::byte>{} : dma_.range();
    }
    /// Those of buffer_flag that a free packet has.
    static constexpr std::uint64_t buffer_flags() noexcept { return 0; }
    /// Whether any segment of the packet, or the buffer of one, is this pool's.
    bool has_part_of(const Mbuf& packet) const noexcept;

    /// For a driver that attaches its own memory to these packets and stops while some are out: `all_returned`, and
    /// whatever it has captured, is kept until it returns true to release_kept(), or the pool ends.
    void keep_until(std::function<bool()> all_returned);
    void release_kept() noexcept;

private:
    friend PoolRef;
    std::weak_ptr<void> lifetime() const noexcept { return lifetime_; }

    using Piece [[gnu::vector_size(16), gnu::may_alias]] = std::uint16_t;

    Piece start_;  // of a new packet, from data_off to ol_flags
    std::uint16_t buffer_bytes_;
    std::size_t buffer_offset_;
    DmaMemory dma_;
    std::mutex kept_mutex_;
    std::vector<std::function<bool()>> kept_;
    std::shared_ptr<void> lifetime_ = std::make_shared<char>();
};

}  // namespace millrace
#pragma GCC visibility pop
