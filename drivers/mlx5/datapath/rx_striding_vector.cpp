// The striding ring's vector path, in two stages: headers from completions, and then each frame to its header.
#include "datapath/rx_striding.hpp"
#include "datapath/rx_vector.hpp"

namespace millrace::mlx5 {

using prm::Cqe;

// Each header's pkt_len is still its completion's whole byte count. Fillers' headers go back to the pool.
MILLRACE_VECTOR_INLINE std::size_t StridingRing::place_frames(QueueSlot& slot, std::span<Mbuf*> headers,
                                                              std::uint64_t& bytes) noexcept {
    constexpr std::uint32_t line = 64;  // a stride is a whole number of these
    const std::size_t distance = pool->buffer_offset() + pool->headroom();
    const std::uint32_t quick_limit = std::min(copy_limit_, copy_room_ / line * line);
    const std::uint32_t stride_bytes = 1U << log_stride_bytes_;
    const std::byte* strides = current()->strides;
    std::uint32_t offset = offset_;
    Mbuf** kept = headers.data();
    for (Mbuf* packet : headers) {
        const std::uint32_t word = packet->pkt_len;
        const std::uint32_t length = word & Cqe::length_mask;
        // A filler stands for the strides at the end of a WQE that the next frame did not fit.
        const bool is_filler = (word & Cqe::filler) != 0;
        std::uint32_t end = offset + (word >> Cqe::strides_shift) * stride_bytes;
        packet->pkt_len = length;
        if (length <= quick_limit && !is_filler) [[likely]] {
            std::byte* const data = reinterpret_cast<std::byte*>(packet) + distance;
            std::size_t done = 0;
            do {
                detail::copy_chunk<32>(data + done, strides + offset + done);
                detail::copy_chunk<32>(data + done + 32, strides + offset + done + 32);
            } while ((done += line) < length);
            bytes += length;
            *kept++ = packet;
        } else if (is_filler) {
            end = wqe_bytes_;
            pool->put(packet);
        } else {
            offset_ = offset;
            if (place(*packet, length, end)) {
                bytes += length;
                *kept++ = packet;
            } else {
                // Only a frame past the MTU that the queue was started with can fail to be placed.
                slot.count_drop(DropReason::too_long);
                pool->put(packet);
            }
        }
        offset = end;
        if (end >= wqe_bytes_) [[unlikely]] {
            next_wqe();
            strides = current()->strides;
            offset = 0;
        }
    }
    offset_ = offset;
    return kept - headers.data();
}

MILLRACE_VECTOR unsigned StridingRing::receive_ready(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    // How many frames there are is known only afterwards, so headers are taken for all that there is room for.
    const std::size_t headers = pool->get_burst(std::span{packets, count});
    if (headers == 0) slot.no_buffers.add(count);
    const std::size_t distance = pool->buffer_offset() + pool->headroom();
    std::size_t filled = 0;
    std::size_t taken = 1;
    for (std::uint64_t unused = 0; filled < headers && taken != 0 && completions.ready(); filled += taken) {
        taken = simd::take_run(*this, {packets + filled, headers - filled, distance}, unused);
    }
    pool->put_bulk(std::span<Mbuf* const>{packets + filled, headers - filled});

    const std::uint32_t posted_before = posted;
    std::uint64_t bytes = 0;
    const std::size_t received = place_frames(slot, {packets, filled}, bytes);
    finish(slot, received, bytes);
    if (posted != posted_before) publish();
    if (taken == 0) fail();
    return received;
}

unsigned StridingRing::receive_vector(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = of<StridingRing>(slot);
    unsigned received = 0;
    // A filler takes a place in the burst too, so go round again if there was one.
    while (received < count && ring.has_work(slot)) {
        const std::uint32_t index_before = ring.completions.ring.index;
        const unsigned more = ring.receive_ready(slot, packets + received, count - received);
        received += more;
        if (ring.health.failed() || ring.completions.ring.index - index_before == more) break;
    }
    return received;
}

}  // namespace millrace::mlx5
