// Completion queues, their events, and the memory of any ring.
#pragma once

#include "devx/domain.hpp"

namespace millrace::mlx5::devx {

/// A ring and its doorbell record, registered with the card as one "umem".
class RingMemory {
public:
    RingMemory(const Domain& domain, std::size_t ring_bytes);
    RingMemory(const RingMemory&) = delete;
    RingMemory& operator=(const RingMemory&) = delete;
    ~RingMemory();

    std::byte* ring() const noexcept { return memory_->data(); }
    be32* doorbell_record() const noexcept { return reinterpret_cast<be32*>(ring() + doorbell_record_offset_); }
    std::uint64_t doorbell_record_offset() const noexcept { return doorbell_record_offset_; }
    std::uint32_t id() const noexcept { return umem_->umem_id; }
    /// As contexts encode it.
    static unsigned log_page_size() noexcept;

private:
    std::size_t doorbell_record_offset_;
    std::unique_ptr<Memory> memory_;
    mlx5dv_devx_umem* umem_;
};

struct CompletionQueue {
    CompletionQueue(const Domain& domain, unsigned entries, const std::optional<Compression>& compression);

    RingMemory memory;
    CompletionRing ring;
    Object object;
};

/// Becomes readable once for each arming of a completion queue.
class EventChannel {
public:
    EventChannel(const Context& context, const Object& completion_queue);

    int fd() const noexcept { return channel_->fd; }
    unsigned take_events() const noexcept;

private:
    std::unique_ptr<mlx5dv_devx_event_channel, void (*)(mlx5dv_devx_event_channel*)> channel_{nullptr, nullptr};
};

}  // namespace millrace::mlx5::devx
