// The large buffers of a striding queue. They can outlive it, in packets that the application still holds.
#pragma once

#include <vector>

#include <millrace/dma_memory.hpp>
#include <millrace/mbuf.hpp>
#include <millrace/memory.hpp>
#include <millrace/ring.hpp>

namespace millrace::mlx5 {

class StrideBuffers {
public:
    /// Lies before each buffer's first stride, as its first packet's headroom.
    static constexpr std::size_t lead_bytes = Mbuf::default_headroom;

    struct alignas(64) Buffer {
        ExternalBuffer shared;
        std::byte* strides;
        StrideBuffers* owner;
    };

    /// Divides `memory` into `count` buffers of lead_bytes + `bytes`.
    StrideBuffers(Memory memory, unsigned count, std::size_t bytes)
        : memory_{std::move(memory)}, dma_{{memory_.data(), memory_.size()}}, buffers_(count), free_{count} {
        std::byte* next = memory_.data();
        for (Buffer& buffer : buffers_) {
            buffer = {{last_packet_freed, &buffer, 0}, next + lead_bytes, this};
            next += lead_bytes + bytes;
            put(&buffer);
        }
    }

    /// For the queue's thread only. Null if all are in use.
    Buffer* get() noexcept {
        Buffer* buffer = nullptr;
        return free_.dequeue_bulk({&buffer, 1}) != 0 ? buffer : nullptr;
    }
    void put(Buffer* buffer) noexcept { std::ignore = free_.enqueue_bulk({&buffer, 1}); }  // it has room for all

    std::size_t available() const noexcept { return free_.size(); }
    bool all_returned() const noexcept { return available() == buffers_.size(); }
    std::span<const std::byte> range() const noexcept { return dma_.range(); }

private:
    static void last_packet_freed(void* /*address*/, void* opaque) {
        auto* const buffer = static_cast<Buffer*>(opaque);
        buffer->owner->put(buffer);
    }

    Memory memory_;
    DmaMemory dma_;
    std::vector<Buffer> buffers_;
    Ring<Buffer*, Producers::multi, Consumers::single> free_;
};

}  // namespace millrace::mlx5
