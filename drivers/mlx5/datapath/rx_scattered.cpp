#include "datapath/rx_scattered.hpp"

namespace millrace::mlx5 {

ScatteredRing::ScatteredRing(const RxRingSetup& setup, unsigned segments)
    : RxRing{setup},
      wqes_{static_cast<prm::DataSegment*>(setup.wqes)},
      buffers_(setup.wqe_count * segments),
      segments_{segments} {}

// Only a frame's first buffer keeps headroom.
void ScatteredRing::point(unsigned place, Mbuf* buffer) noexcept {
    const unsigned headroom = (place & (segments_ - 1)) == 0 ? pool->headroom() : 0;
    buffers_[place] = buffer;
    wqes_[place] = {pool->buffer_bytes() - headroom, key,
                    reinterpret_cast<std::uintptr_t>(buffer) + pool->buffer_offset() + headroom};
}

bool ScatteredRing::post_buffers(QueueSlot& slot) noexcept {
    if (!pool->get_bulk(std::span{buffers_})) {
        slot.no_buffers.add(buffers_.size());
        return false;
    }
    for (unsigned place = 0; place < buffers_.size(); ++place) point(place, buffers_[place]);
    posted = wqe_mask + 1;
    publish();
    return true;
}

void ScatteredRing::free_buffers() noexcept {
    if (!starved()) pool->put_bulk(std::span<Mbuf* const>{buffers_});
}

// The replacements are taken first. Without them the frame waits in the ring, whole.
Mbuf* ScatteredRing::take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept {
    const std::uint32_t length = cqe.byte_count;
    const std::uint32_t buffer_bytes = pool->buffer_bytes();
    const std::uint32_t head_bytes = std::min(length, buffer_bytes - pool->headroom());
    const unsigned used = length == head_bytes ? 1 : 2 + (length - head_bytes - 1) / buffer_bytes;
    Mbuf* fresh[max_segments];
    if (!pool->get_bulk(std::span{fresh, used})) {
        slot.no_buffers.add(used);
        return nullptr;
    }
    const unsigned first = (consumed & wqe_mask) * segments_;
    Mbuf* const head = buffers_[first];
    fields.fill(*head, cqe, length);
    head->data_len = head_bytes;
    head->nb_segs = used;
    std::uint32_t rest = length - head_bytes;
    for (unsigned i = 1; i < used; ++i) {
        Mbuf* const segment = buffers_[first + i - 1]->next = buffers_[first + i];
        segment->data_off = 0;
        segment->ol_flags = 0;
        segment->port = head->port;
        segment->pkt_len = segment->data_len = std::min(rest, buffer_bytes);
        rest -= segment->data_len;
    }
    for (unsigned i = 0; i < used; ++i) point(first + i, fresh[i]);
    completions.pop();
    return head;
}

unsigned ScatteredRing::receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    auto& ring = of<ScatteredRing>(slot);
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
    ring.finish(slot, received, bytes);
    ring.publish();
    if (failed) ring.health.set_failed(true);
    return received;
}

}  // namespace millrace::mlx5
