#pragma once

#include <cstddef>
#include <span>

#pragma GCC visibility push(default)
namespace millrace {

class PacketPool;

/// Lets every port, open now or later, read and write a range of the application's memory, for as long as this lives.
/// The range is pinned once for each adapter. Packet pools do this for themselves.
class DmaMemory {
public:
    /// Ranges alive at once, counting one for each packet pool and each striding receive queue.
    static constexpr std::size_t max_ranges = 4096;

    explicit DmaMemory(std::span<std::byte> range) : DmaMemory{range, nullptr} {}
    DmaMemory(const DmaMemory&) = delete;
    DmaMemory& operator=(const DmaMemory&) = delete;
    /// Sends from the range must have completed.
    ~DmaMemory();

    std::span<std::byte> range() const noexcept { return range_; }
    /// The pool whose arena this is, or null.
    PacketPool* pool() const noexcept { return pool_; }

private:
    friend PacketPool;
    DmaMemory(std::span<std::byte> range, PacketPool* pool);
    void grow(std::size_t bytes);

    std::span<std::byte> range_;
    PacketPool* pool_;
};

}  // namespace millrace
#pragma GCC visibility pop
