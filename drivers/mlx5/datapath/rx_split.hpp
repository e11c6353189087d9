// A receive ring that deals each frame out to several pools. It works as the scattered one does.
#pragma once

#include "datapath/rx_scattered.hpp"

namespace millrace::mlx5 {

/// One data segment of each WQE.
struct WqePart {
    PacketPool* pool;
    std::uint16_t data_off;
    std::uint16_t bytes;

    bool operator==(const WqePart&) const = default;
};

class SplitRing final : public RxRing {
public:
    /// There are a power of two of them. A pool's key is 0 if it must be looked up for each buffer.
    SplitRing(const RxRingSetup& setup, std::span<const WqePart> parts, std::span<const be32> keys);

    BurstFunction burst() const noexcept override;
    const char* mode() const noexcept override { return "Scalar Split"; }
    std::uint32_t frame_room() const noexcept override { return parts_.back().end; }
    bool post_buffers(QueueSlot& slot) noexcept override;
    Mbuf* take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept;

private:
    struct Part {
        PacketPool* pool;
        std::uint64_t data_distance;
        RxFields::Start start;
        std::uint64_t flags;
        std::uint32_t bytes;
        std::uint32_t end;  // within the frame
        be32 key;
    };

    /// Gives the segment a buffer, and returns the one that it had.
    Mbuf* replace(const Part& part, std::size_t place, Mbuf* buffer) noexcept;
    void give_back(std::span<Mbuf* const> buffers) const noexcept;
    void free_buffers() noexcept override;

    std::vector<Part> parts_;
    std::size_t segments_;
    prm::DataSegment* wqes_;
    std::vector<Mbuf*> buffers_;
};

}  // namespace millrace::mlx5
