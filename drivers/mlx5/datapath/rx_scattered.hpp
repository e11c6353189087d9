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

    BurstFunction burst() const noexcept override;
    const char* mode() const noexcept override { return "Scalar Scattered"; }
    std::uint32_t frame_room() const noexcept override { return segments_ * pool->buffer_bytes() - pool->headroom(); }
    bool post_buffers(QueueSlot& slot) noexcept override;
    Mbuf* take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept;

private:
    void free_buffers() noexcept override;

    prm::DataSegment* wqes_;
    std::vector<Mbuf*> buffers_;
    unsigned segments_;
};

/// For a ring whose WQEs stay posted, with new buffers for those that `take_chain` took.
template <typename Ring>
unsigned receive_chains(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = RxRing::of<Ring>(slot);
    if (ring.health.failed() || (ring.starved() && !ring.post_buffers(slot)) || !ring.completions.ready()) return 0;
    unsigned received = 0;
    std::uint64_t bytes = 0;
    bool failed = false;
    for (const prm::Cqe* cqe = nullptr; received < count && (cqe = ring.completions.peek()) != nullptr;) {
        if (cqe->opcode() == prm::CqeOpcode::received) {
            Mbuf* const packet = ring.take_chain(slot, *cqe);
            if (packet == nullptr) break;
            bytes += packet->pkt_len;
            packets[received++] = packet;
        } else if (!ring.skip_error(slot, *cqe)) {
            failed = true;
            break;
        }
        ++ring.consumed;
        ++ring.posted;
    }
    ring.finish_scalar(slot, received, bytes);
    ring.publish();
    if (failed) ring.health.fail();
    return received;
}

}  // namespace millrace::mlx5
