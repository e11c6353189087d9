#include "datapath/rx_split.hpp"

namespace millrace::mlx5 {

SplitRing::SplitRing(const RxRingSetup& setup, std::span<const WqePart> parts, std::span<const be32> keys)
    : RxRing{setup, false},
      segments_{parts.size()},
      wqes_{static_cast<prm::DataSegment*>(setup.wqes)},
      buffers_(setup.wqe_count * segments_) {
    std::uint32_t end = 0;
    for (const auto& [from, data_off, bytes] : parts) {
        parts_.push_back({from,
                          from->buffer_offset() + data_off,
                          {.data_off = data_off, .port = fields.start.port},
                          from->buffer_flags(),
                          bytes,
                          end += bytes,
                          keys[parts_.size()]});
    }
    fields.start = parts_.front().start;
}

[[gnu::always_inline]] inline Mbuf* SplitRing::replace(const Part& part, std::size_t place, Mbuf* buffer) noexcept {
    wqes_[place].address = reinterpret_cast<std::uintptr_t>(buffer) + part.data_distance;
    Mbuf* const filled = std::exchange(buffers_[place], buffer);
    if (part.key.raw() == 0) [[unlikely]] {
        write_keys(*part.pool, &wqes_[place], &buffers_[place], 1);
    }
    return filled;
}

void SplitRing::give_back(std::span<Mbuf* const> buffers) const noexcept {
    for (std::size_t place = 0; place < buffers.size(); ++place) parts_[place % segments_].pool->put(buffers[place]);
}

bool SplitRing::post_buffers(QueueSlot& slot) noexcept {
    for (std::size_t place = 0; place < buffers_.size(); ++place) {
        const Part& part = parts_[place % segments_];
        auto* const buffer = static_cast<Mbuf*>(part.pool->get());
        if (buffer == nullptr) {
            give_back({buffers_.data(), place});
            slot.no_buffers.add(buffers_.size());
            return false;
        }
        wqes_[place] = {part.bytes, part.key, 0};
        replace(part, place, buffer);
    }
    posted = wqe_mask + 1;
    publish();
    return true;
}

void SplitRing::free_buffers() noexcept {
    if (!starved()) give_back(buffers_);
}

// The replacements are taken first. Without them the frame waits in the ring, whole.
[[gnu::always_inline]] inline Mbuf* SplitRing::take_chain(QueueSlot& slot, const prm::Cqe& cqe) noexcept {
    const std::uint32_t length = cqe.byte_count;
    const Part* const parts = parts_.data();
    Mbuf* fresh[ScatteredRing::max_segments];
    unsigned used = 0;
    do {
        fresh[used] = static_cast<Mbuf*>(parts[used].pool->get());
        if (fresh[used] == nullptr) [[unlikely]] {
            give_back({fresh, used});
            slot.no_buffers.add(1);
            return nullptr;
        }
    } while (parts[used++].end < length);

    const std::size_t first = (consumed & wqe_mask) * segments_;
    Mbuf* const head = replace(parts[0], first, fresh[0]);
    const bool has_extras = fields.fill(*head, cqe, length);
    head->data_len = std::min(length, parts[0].bytes);
    head->nb_segs = used;
    Mbuf* last = head;
    for (unsigned i = 1; i < used; ++i) {
        last = last->next = replace(parts[i], first + i, fresh[i]);
        std::memcpy(&last->data_off, &parts[i].start, sizeof parts[i].start);
        last->ol_flags = parts[i].flags;
        last->pkt_len = last->data_len = std::min(length - parts[i - 1].end, parts[i].bytes);
    }
    if (has_extras) add_extras(&cqe, &head, 1);
    completions.pop();
    return head;
}

BurstFunction SplitRing::burst() const noexcept { return receive_chains<SplitRing>; }

}  // namespace millrace::mlx5
