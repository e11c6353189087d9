// The plain ring's vector path.
#include "datapath/rx_plain.hpp"
#include "datapath/rx_vector.hpp"

namespace millrace::mlx5 {

namespace {

MILLRACE_VECTOR inline void write_wqes(const PlainRing& ring, prm::DataSegment* wqes, Mbuf* const* buffers,
                                       std::size_t count) noexcept {
    const simd::WqeWriter writer{*wqes, ring.data_distance};
    for (; count >= 8; count -= 8, wqes += 8, buffers += 8) {
        writer.write_four(wqes, buffers);
        writer.write_four(wqes + 4, buffers + 4);
    }
    PlainRing::write_wqes(ring, wqes, buffers, count);
}

[[gnu::noinline, gnu::cold]] bool take_error(PlainRing& ring, QueueSlot& slot) noexcept {
    Mbuf* none = nullptr;
    return ring.step(slot, none) != PlainRing::Step::failed;
}

[[gnu::noinline]] MILLRACE_VECTOR unsigned refill(QueueSlot& slot, unsigned received) noexcept {
    RxRing::of<PlainRing>(slot).refill<write_wqes>(slot);
    return received;
}

[[gnu::noinline]] MILLRACE_VECTOR unsigned receive_ready(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = RxRing::of<PlainRing>(slot);
    std::size_t received = 0;
    std::uint64_t bytes = 0;
    do {
        const std::uint32_t first = ring.consumed & ring.wqe_mask;
        Mbuf* const* const buffers = &ring.buffers[first];
        const std::size_t room = std::min<std::size_t>(count - received, ring.wqe_mask + 1 - first);
        const std::size_t taken = simd::take_run(ring, {buffers, room, ring.data_distance}, bytes);
        detail::copy_pointers(packets + received, buffers, taken);
        ring.consumed += taken;
        received += taken;
        if (taken == 0 && !take_error(ring, slot)) [[unlikely]] {
            ring.finish(slot, received, bytes);
            ring.health.fail();
            return received;
        }
    } while (received < count && ring.completions.ready());
    ring.finish(slot, received, bytes);
    return ring.wants_refill() ? refill(slot, received) : received;
}

}  // namespace

// Kept apart from the work, so that an empty poll saves no registers.
unsigned receive_vector(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    const auto& ring = RxRing::of<PlainRing>(slot);
    if (ring.health.failed()) return 0;
    if (ring.completions.ready() && count != 0) return receive_ready(slot, packets, count);
    return ring.wants_refill() ? refill(slot, 0) : 0;
}

}  // namespace millrace::mlx5
