// The plain ring's vector path.
#include "datapath/rx_avx2.hpp"
#include "datapath/rx_plain.hpp"

namespace millrace::mlx5 {

namespace {

[[gnu::target("avx2")]] inline void write_wqes(const PlainRing& ring, prm::DataSegment* wqes, Mbuf* const* buffers,
                                               std::size_t count) noexcept {
    const __m256i distance = _mm256_set1_epi64x(static_cast<long long>(ring.data_distance));
    const __m256i length_and_key = _mm256_broadcastq_epi64(avx2::load_at(wqes, 0));
    const __m256i swap = _mm256_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8,  //
                                          7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8);
    for (; count >= 8; count -= 8, wqes += 8, buffers += 8) {
#pragma GCC unroll 2
        for (unsigned i = 0; i < 8; i += 4) {
            // In the order 0, 2, 1, 3, as the unpacking works within halves.
            const __m256i four =
                _mm256_permute4x64_epi64(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(&buffers[i])), 0xd8);
            const __m256i addresses = _mm256_shuffle_epi8(_mm256_add_epi64(four, distance), swap);
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[i]), _mm256_unpacklo_epi64(length_and_key, addresses));
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[i + 2]),
                                _mm256_unpackhi_epi64(length_and_key, addresses));
        }
    }
    PlainRing::write_wqes(ring, wqes, buffers, count);
}

[[gnu::noinline, gnu::cold]] bool take_error(PlainRing& ring, QueueSlot& slot) noexcept {
    Mbuf* none = nullptr;
    return ring.step(slot, none) != PlainRing::Step::failed;
}

[[gnu::target("avx2"), gnu::noinline]] unsigned refill(QueueSlot& slot, unsigned received) noexcept {
    RxRing::of<PlainRing>(slot).refill<write_wqes>(slot);
    return received;
}

[[gnu::target("avx2"), gnu::noinline]] unsigned receive_ready(QueueSlot& slot, Mbuf** packets,
                                                              unsigned count) noexcept {
    auto& ring = RxRing::of<PlainRing>(slot);
    std::size_t received = 0;
    std::uint64_t bytes = 0;
    do {
        const std::uint32_t first = ring.consumed & ring.wqe_mask;
        Mbuf* const* const buffers = &ring.buffers[first];
        const std::size_t room = std::min<std::size_t>(count - received, ring.wqe_mask + 1 - first);
        const std::size_t taken = avx2::take_run(ring, {buffers, room, ring.data_distance}, bytes);
        detail::copy_pointers(packets + received, buffers, taken);
        ring.consumed += taken;
        received += taken;
        if (taken == 0 && !take_error(ring, slot)) [[unlikely]] {
            ring.finish(slot, received, bytes);
            ring.health.set_failed(true);
            return received;
        }
    } while (received < count && ring.completions.ready());
    ring.finish(slot, received, bytes);
    return ring.wants_refill() ? refill(slot, received) : received;
}

}  // namespace

// Kept apart from the work, so that an empty poll saves no registers.
unsigned receive_avx2(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    const auto& ring = RxRing::of<PlainRing>(slot);
    if (ring.health.failed()) return 0;
    if (ring.completions.ready() && count != 0) return receive_ready(slot, packets, count);
    return ring.wants_refill() ? refill(slot, 0) : 0;
}

}  // namespace millrace::mlx5
