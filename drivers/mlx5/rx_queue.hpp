// The control side of a receive queue.
#pragma once

#include "queue.hpp"

namespace millrace::mlx5 {

class RxQueue final : public detail::RxQueueDriver, public Queue {
public:
    RxQueue(const QueueParts& parts, const PortConfig& config, const ReceiveShape& shape, unsigned port, unsigned index,
            QueueSlot& slot);
    ~RxQueue() override;

    BurstFunction start() override;
    void stop() noexcept override { renew_for_stop(); }
    std::string mode() const override { return ring_->mode(); }
    std::optional<QueueError> last_error() const override { return decode_last_error(); }
    unsigned waiting() const noexcept override { return health().failed() ? 0 : ring_->completions.waiting(); }
    int fd() const noexcept override { return queue_->event_fd; }
    bool arm() noexcept override;

    ReceiveQueue& work_queue() const noexcept override { return *queue_; }
    std::uint32_t frame_room() const noexcept { return ring_->frame_room(); }

private:
    QueueHealth& health() const noexcept override { return ring_->health; }
    void clear(DropReason reason) noexcept override { ring_->clear(slot_, reason); }
    void restock() noexcept override { ring_->post_buffers(slot_); }

    std::shared_ptr<StrideBuffers> stride_buffers_;
    std::unique_ptr<ReceiveQueue> queue_;
    std::unique_ptr<RxRing> ring_;
    unsigned descriptors_;
};

}  // namespace millrace::mlx5
