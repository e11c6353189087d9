// Where a receive queue's packets come from: a ring of buffers with its completions, and the code that reads them.
#pragma once

#include "queues/queue.hpp"

namespace millrace::mlx5 {

/// The RxFields::flag_mask of such a queue.
std::uint64_t rx_flags_for(const detail::QueueSetup& setup);

class RxSource {
public:
    RxSource(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape,
             Sharer* sharers = nullptr);
    RxSource(const RxSource&) = delete;
    RxSource& operator=(const RxSource&) = delete;
    ~RxSource();

    ReceiveQueue& queue() const noexcept { return *queue_; }
    RxRing& ring() const noexcept { return *ring_; }
    /// For a start. False if a pool has too few.
    bool post_buffers(QueueSlot& slot) const noexcept { return ring_->post_buffers(slot) || stride_buffers_; }
    Error shortage(const Context& context) const;

private:
    std::shared_ptr<StrideBuffers> stride_buffers_;
    std::unique_ptr<ReceiveQueue> queue_;
    std::unique_ptr<RxRing> ring_;
    std::map<const PacketPool*, unsigned> needs_;  // of buffers
};

}  // namespace millrace::mlx5
