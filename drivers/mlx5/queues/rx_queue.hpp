// The control side of a receive queue.
#pragma once

#include "queues/queue.hpp"

namespace millrace::mlx5 {

class RxQueue final : public detail::RxQueueDriver, public Queue {
public:
    /// Called after a reset, with the queue if it is known to hold no frame.
    using AfterOutage = std::function<void(const RxQueue* emptied)>;

    RxQueue(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape,
            AfterOutage after_outage);
    ~RxQueue() override;

    BurstFunction start() override;
    void stop() noexcept override;
    std::string mode() const override { return ring_->mode(); }
    std::optional<QueueError> last_error() const override { return decode_last_error(); }
    std::optional<QueueError> untold_failure() const override { return decode_untold_failure(); }
    unsigned waiting() const noexcept override { return health().failed() ? 0 : ring_->completions.waiting(); }
    int fd() const noexcept override { return queue_->event_fd; }
    bool arm() noexcept override;

    /// Frees what a refused stop has left. The card must have lost its keys, and the queue must go next.
    void abandon() noexcept {
        if (may_hold_buffers()) ring_->discard(slot_, DropReason::queue_stopped);
    }

    ReceiveQueue& work_queue() const noexcept override { return *queue_; }
    std::uint32_t frame_room() const noexcept { return ring_->frame_room(); }
    /// Frames that this queue has delivered, or counted as dropped.
    std::uint64_t taken() const noexcept;
    /// The most that can have arrived and not be among those: a full queue, and as many in a burst under way.
    std::uint64_t most_unread() const noexcept { return 2 * (std::uint64_t{queue_->completions.mask} + 1); }
    bool has_failed_before() const noexcept;

private:
    QueueHealth& health() const noexcept override { return ring_->health; }
    void clear(DropReason reason) noexcept override { ring_->clear(slot_, reason); }
    void restock() noexcept override;

    std::shared_ptr<StrideBuffers> stride_buffers_;
    std::unique_ptr<ReceiveQueue> queue_;
    std::unique_ptr<RxRing> ring_;
    unsigned descriptors_;
    AfterOutage after_outage_;
    // A slot outlasts its queues.
    const std::uint64_t taken_earlier_;
    const std::uint64_t errors_earlier_;
};

}  // namespace millrace::mlx5
