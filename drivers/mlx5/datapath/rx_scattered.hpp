// A receive ring for frames longer than a buffer. Each WQE has several buffers; a frame fills them in order and uses
// up the WQE, so those it did not reach stay where they are.
#pragma once

#include <vector>

#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

class ScatteredRing final : public RxRing {
public:
    static constexpr unsigned max_segments = 32;

    /// `segments` for each WQE is a power of two.
    ScatteredRing(const RxRingSetup& setup, unsigned segments);

    BurstFunction burst() const noexcept override { return receive; }
    const char* mode() const noexcept override { return "Scalar Scattered"; }
    std::uint32_t frame_room() const noexcept override { return segments_ * pool->buffer_bytes() - pool->headroom(); }
    bool post_buffers(QueueSlot& slot) noexcept override;

private:
    static unsigned receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    Mbuf* take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept;
    void free_buffers() noexcept override;

    prm::DataSegment* wqes_;
    std::vector<Mbuf*> buffers_;
    unsigned segments_;
};

}  // namespace millrace::mlx5
