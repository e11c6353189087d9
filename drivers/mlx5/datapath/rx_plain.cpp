#include "datapath/rx_plain.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::uint32_t largest_refill_batch = 32;

unsigned receive_scalar(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = RxRing::of<PlainRing>(slot);
    if (ring.health.failed()) return 0;
    unsigned received = 0;
    std::uint64_t bytes = 0;
    auto step = PlainRing::Step::empty;
    while (received < count) {
        step = ring.step(slot, packets[received]);
        if (step >= PlainRing::Step::empty) break;
        if (step == PlainRing::Step::delivered) bytes += packets[received++]->pkt_len;
    }
    ring.finish_scalar(slot, received, bytes);
    ring.refill<PlainRing::write_wqes>(slot);
    if (step == PlainRing::Step::failed) ring.health.fail();
    return received;
}

}  // namespace

PlainRing::PlainRing(const RxRingSetup& setup, bool may_vectorise)
    : RxRing{setup, may_vectorise},
      wqes{static_cast<prm::DataSegment*>(setup.wqes)},
      buffers(setup.wqe_count),
      data_distance{pool->buffer_offset() + pool->headroom()},
      refill_batch_{std::clamp(setup.wqe_count / 4, 1U, largest_refill_batch)} {
    std::fill_n(wqes, setup.wqe_count, prm::DataSegment{frame_room(), key, 0});
}

BurstFunction PlainRing::burst() const noexcept { return vector ? receive_vector : receive_scalar; }

bool PlainRing::post_buffers(QueueSlot& slot) noexcept {
    refill<write_wqes>(slot);
    return posted == buffers.size();
}

void PlainRing::free_buffers() noexcept {
    for (; consumed != posted; ++consumed) pool->put(buffers[consumed & wqe_mask]);
}

}  // namespace millrace::mlx5
