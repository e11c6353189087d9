#include "datapath/rx_scattered.hpp"

namespace millrace::mlx5 {

namespace {
std::uintptr_t address_of(const Mbuf* header) noexcept { return reinterpret_cast<std::uintptr_t>(header); }
}  // namespace

ScatteredRing::ScatteredRing(const RxRingSetup& setup, unsigned segments)
    : RxRing{setup, false},
      wqes_{static_cast<prm::DataSegment*>(setup.wqes)},
      buffers_(setup.wqe_count * segments),
      segments_{segments} {}

bool ScatteredRing::post_buffers(QueueSlot& slot) noexcept {
    if (!pool->get_bulk(std::span{buffers_})) {
        slot.no_buffers.add(buffers_.size());
        return false;
    }
    for (unsigned place = 0; place < buffers_.size(); ++place) {
        const unsigned headroom =
            place % segments_ == 0 ? pool->headroom() : 0;  // only a frame's first buffer keeps any
        wqes_[place] = {pool->buffer_bytes() - headroom, key,
                        address_of(buffers_[place]) + pool->buffer_offset() + headroom};
    }
    look_up(wqes_, buffers_.data(), buffers_.size());
    posted = wqe_mask + 1;
    publish();
    return true;
}

void ScatteredRing::free_buffers() noexcept {
    if (!starved()) pool->put_bulk(std::span<Mbuf* const>{buffers_});
}

// The replacements are taken first. Without them the frame waits in the ring, whole.
[[gnu::always_inline]] inline Mbuf* ScatteredRing::take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept {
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
    Mbuf** const buffers = &buffers_[first];
    prm::DataSegment* const wqe = &wqes_[first];
    const std::size_t buffer_offset = pool->buffer_offset();
    Mbuf* const head = std::exchange(buffers[0], fresh[0]);
    wqe[0].address = address_of(fresh[0]) + buffer_offset + pool->headroom();
    const bool has_extras = fields.fill(*head, cqe, length);
    head->data_len = head_bytes;
    head->nb_segs = used;
    const RxFields::Start start{.data_off = 0, .port = head->port};
    Mbuf* last = head;
    for (std::uint32_t i = 1, rest = length - head_bytes; i < used; ++i, rest -= buffer_bytes) {
        last = last->next = std::exchange(buffers[i], fresh[i]);
        wqe[i].address = address_of(fresh[i]) + buffer_offset;
        std::memcpy(&last->data_off, &start, sizeof start);
        last->ol_flags = PacketPool::always_regular ? 0 : fields.flag_mask & buffer_flag::mask;
        last->pkt_len = last->data_len = std::min(rest, buffer_bytes);
    }
    look_up(wqe, buffers, used);
    if (has_extras) add_extras(&cqe, &head, 1);
    completions.pop();
    return head;
}

BurstFunction ScatteredRing::burst() const noexcept { return receive_chains<ScatteredRing>; }

}  // namespace millrace::mlx5
