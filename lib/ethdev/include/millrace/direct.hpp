// Direct queues: a ConnectX's send and receive rings, bare, for a data path of your own in software, an FPGA or a GPU.
// Millrace sets them up and takes them down, and never reads or writes a ring. <infiniband/mlx5dv.h> has the formats.
#pragma once

#include <millrace/attachment.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// Each is rounded up to a power of two.
struct DirectConfig {
    unsigned send_blocks = 1024;  ///< of 64 bytes
    unsigned receive_descriptors = 1024;
    unsigned receive_segments = 1;  ///< of 16 bytes, in each descriptor
};

/// A send, receive or completion queue.
struct DirectRing {
    std::byte* buffer;
    std::uint32_t count;   ///< entries
    std::uint32_t stride;  ///< bytes in each
    std::uint32_t number;  ///< by which the card knows it
    /// This ring's own word of its doorbell record, big-endian.
    volatile std::uint32_t* record;
};

/// Where the first 8 bytes of the last send descriptor go, in one store. The mapping cannot be read.
struct DirectDoorbell {
    std::byte* page;
    std::size_t page_bytes;
    std::size_t offset;             ///< of the register within the page
    std::uint32_t blueflame_bytes;  ///< the longest descriptor that may be written there whole; 0 for none
    bool write_combining;           ///< if so, a fence must follow the store too
};

struct DirectDescriptors {
    DirectRing send;
    DirectRing send_completions;
    DirectRing receive;
    DirectRing receive_completions;  ///< never compressed
    DirectDoorbell doorbell;
    /// How much of each frame the card must find within the send descriptor.
    std::uint32_t inline_bytes;
    /// Whether timestamps are seconds and nanoseconds, rather than the ticks of Port::clock().
    bool real_time_stamps;
};

/// They begin down, with every record at 0 and every completion invalid.
class DirectQueues : public Attachment {
public:
    DirectQueues(const Port& port, const DirectConfig& config = {});

    /// Constant for the life of the queues.
    const DirectDescriptors& descriptors() const noexcept;

    /// Pins memory, which must outlive the queues, and returns its key (lkey) in host order.
    std::uint32_t register_memory(std::span<std::byte> memory);

    /// From down: the card starts on both rings, at their first entries. Receive buffers may be posted before.
    void up();
    /// From up: the card stops, and soon completes all that is posted and unfinished as flushed.
    void drain();
    /// From any state, and the way out of an error: the card lets go of all buffers, and the records of the send and
    /// receive rings go back to 0. The completion queues carry on from where they are.
    void down();
};

}  // namespace millrace
#pragma GCC visibility pop
