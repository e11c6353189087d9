// The control side of a send queue.
#pragma once

#include "datapath/tx_timer.hpp"
#include "queues/queue.hpp"

namespace millrace::mlx5 {

/// How much of each frame the card must find within its descriptor.
unsigned inline_bytes_for(prm::InlineMode mode);

/// The longest chain that fits a WQE beside the longest inlined headers.
unsigned longest_chain(const Capabilities& capabilities, const Arguments& arguments) noexcept;

class TxQueue final : public detail::TxQueueDriver, public Queue {
public:
    TxQueue(const QueueParts& parts, const detail::QueueSetup& setup, MistimedPackets& mistimed);

    BurstFunction start() override;
    void stop() noexcept override;
    std::string mode() const override;
    std::optional<QueueError> last_error() const override { return decode_last_error(); }
    std::optional<QueueError> untold_failure() const override { return decode_untold_failure(); }
    Prepared prepare(std::span<Mbuf* const> packets) const noexcept override;
    void reclaim() noexcept override;
    /// The packets of a failed queue are no longer the poller's concern.
    unsigned in_flight() const noexcept override { return health().failed() ? 0 : ring_->held(); }
    bool failed() const noexcept override { return health().failed(); }
    void set_rate(std::uint64_t bits_per_second) override { queue_->set_rate(bits_per_second, arguments_); }
    unsigned take_send_times(std::span<SendTime> times) noexcept override {
        return timer_ ? timer_->take_send_times(times) : 0;
    }
    bool holds_packets_of(const PacketPool& pool) const noexcept override { return ring_->holds_packets_of(pool); }

    /// As RxQueue::abandon().
    void abandon() noexcept {
        if (may_hold_buffers()) ring_->discard(DropReason::queue_stopped);
    }
    void set_longest_frame(std::uint32_t bytes) noexcept { ring_->longest_frame = bytes; }
    void add_sent_to(QueueStats& total) const noexcept {
        total.packets += slot_.packets.get() - sent_earlier_.packets;
        total.bytes += slot_.bytes.get() - sent_earlier_.bytes;
    }

private:
    TxQueue(const QueueParts& parts, const detail::QueueSetup& setup, const TxRules& rules, MistimedPackets& mistimed);

    WorkQueue& work_queue() const noexcept override { return *queue_; }
    QueueHealth& health() const noexcept override { return ring_->health; }
    void clear(DropReason reason) noexcept override;

    const Arguments& arguments_;
    std::unique_ptr<SendQueue> queue_;
    std::unique_ptr<TxRing> ring_;
    bool vector_;
    std::optional<TxTimer> timer_;
    const QueueStats sent_earlier_{slot_.packets.get(), slot_.bytes.get()};  // a slot outlasts its queues
};

}  // namespace millrace::mlx5
