#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#pragma GCC visibility push(default)
namespace millrace {

class PacketPool;

/// Memory that the card reaches and the CPU may not, such as a GPU's.
struct DeviceMemory {
    /// Finds out whether the CPU can read it.
    static DeviceMemory at(std::span<std::byte> range) noexcept;

    /// The addresses by which packets name it. Without a dma-buf, the device's driver must know them (nvidia-peermem).
    std::span<std::byte> range{};
    /// It must stay open for as long as the memory is in use. The range is its bytes from `offset` on, and must start
    /// at the same place in a page.
    int dma_buf = -1;
    std::uint64_t offset = 0;
    /// For ordinary memory. Otherwise Millrace never reads or writes it.
    bool cpu_may_touch = false;
};

/// Lets every port, open now or later, read and write a range of the application's memory, for as long as this lives.
/// The range is pinned once for each adapter. Packet pools do this for themselves.
class DmaMemory {
public:
    /// Ranges alive at once, counting one for each packet pool and each striding receive queue.
    static constexpr std::size_t max_ranges = 4096;

    explicit DmaMemory(std::span<std::byte> range) : DmaMemory{DeviceMemory::at(range), nullptr} {}
    /// A template, so that {pointer, size} means a span.
    explicit DmaMemory(const std::same_as<DeviceMemory> auto& memory) : DmaMemory{memory, nullptr} {}
    DmaMemory(const DmaMemory&) = delete;
    DmaMemory& operator=(const DmaMemory&) = delete;
    /// Sends from the range must have completed.
    ~DmaMemory();

    std::span<std::byte> range() const noexcept { return memory_.range; }
    const DeviceMemory& memory() const noexcept { return memory_; }
    /// The pool whose buffers these are, or null.
    PacketPool* pool() const noexcept { return pool_; }

private:
    friend PacketPool;
    DmaMemory(const DeviceMemory& memory, PacketPool* pool);
    void grow(std::size_t bytes);

    DeviceMemory memory_;
    PacketPool* pool_;
};

}  // namespace millrace
#pragma GCC visibility pop
