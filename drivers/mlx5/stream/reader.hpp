// A stream ring's data path. The card has put every byte in place, so all that is left is to see that each completion
// is like the last good one. Any other takes the slow way, through examine().
//
// Positions count slots from the ring's opening and never wrap:  released <= start <= the card's <= posted.
#pragma once

#include <millrace/detail/queue_slot.hpp>

#include "datapath/rx_completions.hpp"
#include "stream/plan.hpp"

namespace millrace::mlx5 {

class StreamReader final : public detail::StreamReader {
public:
    /// `key` is for strides: that of the payloads, or with StreamMethod::split_strides the indirect one.
    StreamReader(const StreamConfig& config, const StreamPlan& plan, const WorkQueue& queue,
                 const StreamMemories& memories, be32 key, bool real_time);

    StreamBatch read(unsigned least, unsigned most) noexcept override;
    void release(std::uint64_t end) noexcept override;
    /// Gives the card every descriptor that is free.
    void post() noexcept;

    /// Whether the queue is with the thread that repairs it, or has come back and not been read since.
    bool down() const noexcept { return down_; }
    /// Once the card has reset the queue.
    void clear() noexcept;
    /// All but `missed`. Any thread may ask.
    StreamStats stats() const noexcept;

    QueueHealth health;
    RxCompletions completions;

private:
    /// What the completions of good packets have in common, as it lies in memory.
    struct Likeness {
        std::uint32_t byte_count = 0;
        std::uint16_t checks_and_headers = 0;
    };

    unsigned take_alike(unsigned room) noexcept;
    unsigned take_full(unsigned room) noexcept;
    unsigned take_minis(unsigned room) noexcept;
    void hand_out(StreamBatch& batch, unsigned count) noexcept;
    void advance(std::uint64_t slots) noexcept;

    bool examine(const prm::Cqe& cqe, StreamBatch& batch) noexcept;
    StreamFault judge(const prm::Cqe& cqe, unsigned length) const noexcept;
    bool accept(const prm::Cqe& cqe, unsigned length, unsigned slots, StreamBatch& batch) noexcept;
    void reject(StreamFault fault, unsigned slots, StreamBatch& batch) noexcept;
    void fail(const prm::Cqe& cqe, StreamBatch& batch) noexcept;
    void skip(std::uint64_t slots) noexcept;
    void write_wqe(std::byte* wqe) const noexcept;

    // The span that is being gathered.
    std::uint64_t start_ = 0;
    std::uint64_t place_ = 0;  // of its start, within the ring
    unsigned gathered_ = 0;
    unsigned room_ = 0;  // in packets
    unsigned step_;      // slots to a packet
    unsigned frame_bytes_;
    Likeness good_;
    bool down_ = false;

    std::uint64_t handed_out_ = 0;  // the end of the latest batch
    std::uint64_t released_ = 0;
    std::uint64_t posted_ = 0;
    std::uint64_t post_place_ = 0;
    std::uint32_t wqes_posted_ = 0;  // since the queue's reset
    detail::Counter packets_;

    const StreamConfig config_;
    const StreamPlan plan_;
    /// How far the card can be ahead of the span's start. A ring may be larger than its queues.
    const std::uint64_t window_;
    const StreamMemories memories_;
    std::byte* const wqes_;
    be32* const doorbell_record_;
    const be32 key_;
    const bool real_time_;
    detail::Counter bytes_;
    detail::Counter faults_[stream_fault_kinds];
};

}  // namespace millrace::mlx5
