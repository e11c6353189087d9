// The usual receive ring: one buffer for each frame.
#pragma once

#include <vector>

#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

class PlainRing final : public RxRing {
public:
    enum class Step : std::uint8_t { delivered, dropped, empty, failed };

    PlainRing(const RxRingSetup& setup, bool may_vectorise);

    BurstFunction burst() const noexcept override;
    const char* mode() const noexcept override { return vector ? MILLRACE_VECTOR_MODE : "Scalar"; }
    std::uint32_t frame_room() const noexcept override { return pool->buffer_bytes() - pool->headroom(); }
    bool post_buffers(QueueSlot& slot) noexcept override;

    /// Takes one completion. The vector path calls it for errors.
    Step step(QueueSlot& slot, Mbuf*& packet) noexcept {
        const prm::Cqe* const cqe = completions.peek();
        if (cqe == nullptr) return Step::empty;
        Mbuf* const buffer = buffers[consumed & wqe_mask];
        if (cqe->opcode() != prm::CqeOpcode::received) [[unlikely]] {
            if (!skip_error(slot, *cqe)) return Step::failed;
            ++consumed;
            pool->put(buffer);
            return Step::dropped;
        }
        if (fields.fill(*buffer, *cqe, cqe->byte_count)) add_extras(cqe, &buffer, 1);
        completions.pop();
        ++consumed;
        packet = buffer;
        return Step::delivered;
    }

    std::uint32_t empty_wqes() const noexcept { return wqe_mask + 1 - (posted - consumed); }
    bool wants_refill() const noexcept { return empty_wqes() >= refill_batch_; }

    /// Fills the empty WQEs in whole batches. `Write` points WQEs at buffers.
    template <auto Write>
    [[gnu::always_inline]] void refill(QueueSlot& slot) noexcept {
        if (!wants_refill()) return;
        std::uint32_t empty = empty_wqes() & ~(refill_batch_ - 1);
        do {
            const std::uint32_t first = posted & wqe_mask;
            const std::uint32_t wanted = std::min(empty, wqe_mask + 1 - first);
            const std::uint32_t got = pool->get_burst(std::span{&buffers[first], wanted});
            Write(*this, &wqes[first], &buffers[first], got);
            look_up(&wqes[first], &buffers[first], got);
            posted += got;
            empty -= got;
            if (got < wanted) [[unlikely]] {
                slot.no_buffers.add(empty);
                break;
            }
        } while (empty != 0);
        publish();
    }

    /// A free buffer is at a fixed distance from its header, which therefore need not be read.
    static void write_wqes(const PlainRing& ring, prm::DataSegment* wqes, Mbuf* const* buffers,
                           std::size_t count) noexcept {
        const std::uint64_t distance = ring.data_distance;
        for (std::size_t i = 0; i < count; ++i)
            wqes[i].address = reinterpret_cast<std::uintptr_t>(buffers[i]) + distance;
    }

    prm::DataSegment* wqes;
    std::vector<Mbuf*> buffers;
    std::uint64_t data_distance;

private:
    void free_buffers() noexcept override;

    std::uint32_t refill_batch_;
};

unsigned receive_vector(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;

}  // namespace millrace::mlx5
