#include "datapath/rx_striding.hpp"

namespace millrace::mlx5 {

using prm::Cqe;

namespace {
constexpr std::int32_t full_headroom = StrideBuffers::lead_bytes;
}

StridingRing::StridingRing(const RxRingSetup& setup, StrideShape shape, unsigned copy_limit, StrideBuffers& buffers,
                           bool may_vectorise)
    : RxRing{setup, may_vectorise},
      wqe_bytes_(shape.wqe_bytes()),
      log_stride_bytes_{shape.log_stride_bytes},
      copy_room_(pool->buffer_bytes() - pool->headroom()),
      copy_limit_{std::min(copy_limit, copy_room_)},
      charge_((1U << shape.log_strides) + 1),
      wqes_{static_cast<prm::StridingWqe*>(setup.wqes)},
      buffers_{buffers},
      posted_buffers_(setup.wqe_count) {}

BurstFunction StridingRing::burst() const noexcept { return vector ? receive_vector : receive; }

std::uint32_t StridingRing::frame_room() const noexcept {
    return vector ? copy_room_ : std::min<std::uint32_t>(wqe_bytes_, INT16_MAX);
}

// A posted buffer is charged for as many packets as it could hold, so that attaching one needs no locked instruction.
void StridingRing::post(std::uint32_t place) noexcept {
    StrideBuffers::Buffer& buffer = *posted_buffers_[place];
    buffer.shared.refcnt = charge_;
    wqes_[place] = {{}, {wqe_bytes_, key, reinterpret_cast<std::uintptr_t>(buffer.strides)}};
    ++posted;
}

bool StridingRing::post_buffers(QueueSlot& slot) noexcept {
    if (buffers_.available() < posted_buffers_.size()) {
        slot.no_buffers.add(posted_buffers_.size());
        return false;
    }
    for (std::uint32_t place = 0; place <= wqe_mask; ++place) {
        posted_buffers_[place] = buffers_.get();
        post(place);
    }
    leave_current();
    publish();
    return true;
}

// Refunds the unused charge. If packets still show the buffer, the last of them returns it and the spare takes over.
void StridingRing::leave_current() noexcept {
    if (attached_ != 0) {
        const std::uint16_t refund = charge_ - attached_;
        if (std::atomic_ref{current()->shared.refcnt}.fetch_sub(refund, std::memory_order_acq_rel) != refund) {
            current() = std::exchange(spare_, nullptr);
        }
    }
    offset_ = attached_ = 0;
    unclaimed_from_ = -full_headroom;
}

void StridingRing::next_wqe() noexcept {
    leave_current();
    post(consumed++ & wqe_mask);
}

void StridingRing::free_buffers() noexcept {
    if (starved()) return;
    leave_current();
    for (StrideBuffers::Buffer* buffer : posted_buffers_) buffers_.put(buffer);
    if (spare_ != nullptr) buffers_.put(std::exchange(spare_, nullptr));
}

// The card leaves no headroom, so a packet gets what its neighbour left over. With too little, a copy is better.
[[gnu::always_inline]] inline bool StridingRing::attach(Mbuf& packet, std::uint32_t length,
                                                        std::uint32_t end) noexcept {
    const std::int32_t headroom = std::min(static_cast<std::int32_t>(offset_) - unclaimed_from_, full_headroom);
    if (headroom < pool->headroom() && length <= copy_room_) return false;
    if (spare_ == nullptr && (spare_ = buffers_.get()) == nullptr) return false;
    unclaimed_from_ = std::max<std::int32_t>(offset_ + length, static_cast<std::int32_t>(end) - full_headroom);
    detail::set_buffer(packet, current()->strides + offset_ - headroom);
    packet.buf_len = unclaimed_from_ - offset_ + headroom;
    packet.data_off = headroom;
    packet.shinfo = &current()->shared;
    packet.ol_flags |= buffer_flag::external;
    ++attached_;
    return true;
}

// False if the frame is too long to copy, and there is no spare buffer.
bool StridingRing::place(Mbuf& packet, std::uint32_t length, std::uint32_t end) noexcept {
    if (length > copy_limit_ && attach(packet, length, end)) return true;
    if (length <= copy_room_) std::memcpy(packet.data(), current()->strides + offset_, length);
    return length <= copy_room_;
}

[[gnu::noinline]] bool StridingRing::copy_to_chain(Mbuf& head, std::uint32_t length) noexcept {
    const std::span frame{reinterpret_cast<const std::uint8_t*>(current()->strides) + offset_, length};
    Packet rest = pool->copy(frame.subspan(copy_room_));
    if (!rest) return false;
    std::memcpy(head.data(), frame.data(), copy_room_);
    head.pkt_len = head.data_len = copy_room_;
    return chain(head, std::move(rest));
}

// A frame waits for the pool, but never for a stride buffer: a few packets can hold them all, and may be in a send
// queue that frees them only when more follow.
[[gnu::always_inline]] inline StridingRing::Outcome StridingRing::take_frame(QueueSlot& slot, const Cqe& cqe,
                                                                             std::uint32_t end,
                                                                             Mbuf*& packet) noexcept {
    const std::uint32_t length = cqe.byte_count & Cqe::length_mask;
    if (auto* const head = static_cast<Mbuf*>(pool->get())) {
        fields.fill(*head, cqe, length);
        __builtin_prefetch(current()->strides + offset_);
        if (place(*head, length, end) || (may_chain_ && copy_to_chain(*head, length))) {
            packet = head;
            return Outcome::delivered;
        }
        pool->put(head);
        if (!may_chain_) {
            slot.count_drop(DropReason::too_long);
            return Outcome::dropped;
        }
    }
    slot.no_buffers.add(1);
    return Outcome::waits;
}

// An error does not say how many strides it took, so even a length error needs a reset.
void StridingRing::fail() noexcept {
    health.note(*completions.peek());
    health.fail();
}

unsigned StridingRing::receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = of<StridingRing>(slot);
    if (!ring.has_work(slot)) return 0;
    const std::uint32_t posted_before = ring.posted;
    unsigned received = 0;
    std::uint64_t bytes = 0;
    bool failed = false;
    // Extras follow for a run of completions at once, so that the cache misses of its frames overlap.
    const Cqe* run = nullptr;
    unsigned run_start = 0;
    const auto end_run = [&] {
        if ((ring.fields.flag_mask & RxFields::extras) != 0)
            ring.add_extras(run, packets + run_start, received - run_start);
        run_start = received;
    };
    for (const Cqe* cqe = nullptr; received < count && (cqe = ring.completions.peek()) != nullptr;) {
        failed = cqe->opcode() != prm::CqeOpcode::received;
        if (failed) break;
        if (cqe != run + (received - run_start)) [[unlikely]] {
            end_run();
            run = cqe;
        }
        const std::uint32_t word = cqe->byte_count;
        std::uint32_t end = ring.wqe_bytes_;  // a filler takes all that is left
        if ((word & Cqe::filler) == 0) [[likely]] {
            end = ring.offset_ + ((word >> Cqe::strides_shift & Cqe::strides_mask) << ring.log_stride_bytes_);
            const Outcome outcome = ring.take_frame(slot, *cqe, end, packets[received]);
            if (outcome == Outcome::waits) break;
            if (outcome == Outcome::delivered) bytes += packets[received++]->pkt_len;
        }
        ring.completions.pop();
        ring.offset_ = end;
        if (end >= ring.wqe_bytes_) ring.next_wqe();
    }
    end_run();
    ring.finish_scalar(slot, received, bytes);
    if (ring.posted != posted_before) ring.publish();
    if (failed) ring.fail();
    return received;
}

}  // namespace millrace::mlx5
