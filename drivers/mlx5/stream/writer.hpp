// A send stream's data path. Each payload has a WQE of two blocks: the headers inlined, and a pointer. These stay as
// they are from lap to lap, but for their index and sequence number.
//
// Positions count payloads from the ring's opening and never wrap:  done <= posted <= committed.
#pragma once

#include <millrace/detail/attachment_driver.hpp>

#include "queues/backend.hpp"

namespace millrace::mlx5 {

class StreamWriter final : public detail::StreamWriter {
public:
    static constexpr unsigned blocks_per_packet = 2;

    StreamWriter(const SendStreamConfig& config, detail::DatagramHeaders headers, const SendQueue& queue,
                 std::byte* memory, be32 key);

    std::span<std::byte> reserve(unsigned most) noexcept override;
    bool commit(std::span<const std::byte> filled) noexcept override;
    unsigned in_flight() noexcept override;

    /// Once the card has reset the queue.
    void clear() noexcept;
    /// Counts all that is in flight as lost to a stop.
    void give_up() noexcept;
    /// Any thread may ask.
    QueueStats stats() const noexcept;

    QueueHealth health;
    /// As TxRing's. Payloads wait while it is too small for them.
    std::atomic<std::uint32_t> longest_frame{0};

private:
    static constexpr unsigned wqe_bytes = blocks_per_packet * prm::block_bytes;

    std::uint32_t room() const noexcept {
        return size_ - std::max<std::uint32_t>(committed_ - done_, committed_ & mask_);
    }
    std::byte* payload_at(std::uint64_t position) const noexcept {
        return memory_ + (position & mask_) * payload_bytes_;
    }
    std::byte* wqe_at(std::uint64_t position) const noexcept {
        return wqes_ + ((position - first_wqe_) & mask_) * wqe_bytes;
    }
    std::uint32_t block_at(std::uint64_t position) const noexcept {
        return (position - first_wqe_) * blocks_per_packet;
    }

    void catch_up() noexcept;
    bool resume() noexcept;
    void fail(const prm::Cqe& cqe) noexcept;
    void lose_next(DropReason reason) noexcept;
    void note_lengths(std::uint32_t count, std::uint32_t last_bytes) noexcept;
    void post() noexcept;
    void rebuild(std::uint64_t position) const noexcept;
    template <bool Numbered>
    prm::ControlSegment* renumber(std::uint32_t count) noexcept;

    std::uint64_t done_ = 0, posted_ = 0, committed_ = 0;
    std::uint64_t first_wqe_ = 0;  // the position at the queue's latest reset
    /// The WQEs of earlier positions must be built anew: they are the first since a reset, or short, or follow a short
    /// one.
    std::uint64_t rebuild_until_;
    bool down_ = false;
    CompletionRing completions_;
    detail::Counter packets_, bytes_;

    const std::uint32_t size_, mask_, payload_bytes_;
    const std::uint32_t header_bytes_;  // with the sequence number
    const std::uint32_t segments_;
    const be32 queue_and_segments_, key_;
    const std::uint64_t first_sequence_, sequence_mask_;
    std::byte* const memory_;
    std::byte* const wqes_;
    be32* const doorbell_record_;
    void* const doorbell_;
    const bool write_combining_;
    const detail::DatagramHeaders headers_;
    /// A sequence number is stored as the last eight bytes of the headers. These are the rest of them.
    std::uint64_t before_sequence_ = 0;
    std::vector<std::uint16_t> lengths_;  // of the payloads
    detail::Counter drops_[drop_reasons];
};

}  // namespace millrace::mlx5
