#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

constinit const RxTables rx_tables = [] {
    RxTables tables{};
    for (unsigned headers = 0; headers < 256; ++headers) {
        for (unsigned tunnel = 0; tunnel < 4; ++tunnel) {
            tables.packet_types[tunnel][headers] = packet_type_for(tunnel, headers);
        }
        for (unsigned checks = 0; checks < 8; ++checks) tables.flags[checks][headers] = flags_for(checks, headers);
    }
    return tables;
}();

RxRing::RxRing(const RxRingSetup& setup, bool may_vectorise) noexcept
    : wqe_mask{setup.wqe_count - 1},
      key{setup.key},
      doorbell_record{setup.doorbell_record},
      pool{setup.pool},
      fields{setup.fields},
      completions{setup.completions},
      regions{setup.regions},
      vector{may_vectorise && simd::available() && completions.format == MiniFormat::hash} {}

// The card refuses a buffer that lies past the end of its key. A pool that grows gets a longer key before it gives out
// any such buffer.
void RxRing::write_keys(prm::DataSegment* wqes, Mbuf* const* buffers, std::size_t count) const noexcept {
    Region region{};
    for (std::size_t i = 0; i < count; ++i) {
        prm::DataSegment& wqe = wqes[i];
        if constexpr (!PacketPool::always_regular) {
            const std::uintptr_t regular = reinterpret_cast<std::uintptr_t>(buffers[i]) + pool->buffer_offset();
            wqe.address = wqe.address - regular + reinterpret_cast<std::uintptr_t>(buffers[i]->buf_addr);
        }
        const auto* const bytes = reinterpret_cast<const void*>(std::uint64_t{wqe.address});
        if (!region.holds(bytes, wqe.byte_count)) {
            const RegionTable::Entry* const found = regions->find(bytes, wqe.byte_count);
            region = found != nullptr ? found->read() : Region{};
        }
        wqe.key = region.key;
    }
}

// Any sender can cause a length error. It uses up one WQE, and the queue carries on.
bool RxRing::skip_error(QueueSlot& slot, const prm::Cqe& cqe) noexcept {
    health.note(cqe);
    if (cqe.syndrome() != prm::Syndrome::length) return false;
    slot.count_drop(DropReason::too_long);
    completions.pop();
    return true;
}

void RxRing::discard(QueueSlot& slot, DropReason reason) noexcept {
    for (const prm::Cqe* cqe = nullptr; (cqe = completions.peek()) != nullptr; completions.pop()) {
        if (cqe->opcode() == prm::CqeOpcode::received) {
            if ((cqe->byte_count & prm::Cqe::filler) == 0) slot.count_drop(reason);
        } else if (cqe->syndrome() != prm::Syndrome::flushed) {
            health.note(*cqe);
            slot.count_drop(cqe->syndrome() == prm::Syndrome::length ? DropReason::too_long : DropReason::queue_error);
        }
    }
    completions.ring.give_back();
    free_buffers();
}

void RxRing::clear(QueueSlot& slot, DropReason reason) noexcept {
    discard(slot, reason);
    posted = consumed = 0;
    publish();
}

}  // namespace millrace::mlx5
