// The control side of a receive queue.
#pragma once

#include "queues/rx_source.hpp"

namespace millrace::mlx5 {

class RxQueue : public detail::RxQueueDriver, public Queue {
public:
    /// Called after a reset, with the queue if it is known to hold no frame.
    using AfterOutage = std::function<void(const RxQueue* emptied)>;

    RxQueue(const PortParts& parts, const detail::QueueSetup& setup, std::shared_ptr<RxSource> source,
            AfterOutage after_outage);

    BurstFunction start() override;
    void stop() noexcept override;
    std::string mode() const override { return ring().mode(); }
    std::optional<QueueError> last_error() const override { return decode_last_error(); }
    std::optional<QueueError> untold_failure() const override { return decode_untold_failure(); }
    unsigned waiting() const noexcept override { return ring().health.failed() ? 0 : ring().completions.waiting(); }
    int fd() const noexcept override { return source_->queue().event_fd; }
    bool arm() noexcept override;

    /// Frees what a refused stop has left. The card must have lost its keys, and the queue must go next.
    virtual void abandon() noexcept {
        if (may_hold_buffers()) ring().discard(slot_, DropReason::queue_stopped);
    }

    WorkQueue& work_queue() const noexcept override { return source_->queue(); }
    std::uint32_t frame_room() const noexcept { return ring().frame_room(); }
    /// Frames that this queue has delivered, or counted as dropped.
    std::uint64_t taken() const noexcept;
    /// The most that can have arrived and not be among those: a full queue, and as many in a burst under way.
    std::uint64_t most_unread() const noexcept;
    bool has_failed_before() const noexcept;

protected:
    RxRing& ring() const noexcept { return source_->ring(); }

    const AfterOutage after_outage_;

private:
    QueueHealth& health() const noexcept override { return ring().health; }
    void clear(DropReason reason) noexcept override { ring().clear(slot_, reason); }
    void restock() noexcept override;

    const std::shared_ptr<RxSource> source_;
    // A slot outlasts its queues.
    const std::uint64_t taken_earlier_;
    const std::uint64_t errors_earlier_;
};

}  // namespace millrace::mlx5
