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
      vector{may_vectorise && simd::available() && completions.format == MiniFormat::hash},
      own_slot_{setup.slot},
      sharers_{setup.sharers} {}

// The card refuses a buffer that lies past the end of its key. A pool that grows gets a longer key before it gives out
// any such buffer.
void RxRing::write_keys(const PacketPool& from, prm::DataSegment* wqes, Mbuf* const* buffers,
                        std::size_t count) const noexcept {
    Region region{};
    for (std::size_t i = 0; i < count; ++i) {
        prm::DataSegment& wqe = wqes[i];
        if constexpr (!PacketPool::always_regular) {
            const std::uintptr_t regular = reinterpret_cast<std::uintptr_t>(buffers[i]) + from.buffer_offset();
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

// Any sender can cause a length error. It uses up one WQE, and the queue carries on. A shared ring outlives any
// error, which fails only the RQ that met it.
bool RxRing::skip_error(QueueSlot& slot, const prm::Cqe& cqe) noexcept {
    const bool too_long = cqe.syndrome() == prm::Syndrome::length;
    if (sharers_ != nullptr) {
        Sharer& sharer = sharer_of(cqe);
        sharer.health.note(cqe);
        sharer.slot->count_drop(too_long ? DropReason::too_long : DropReason::queue_error);
        if (!too_long) sharer.health.fail();
    } else {
        health.note(cqe);
        if (!too_long) return false;
        slot.count_drop(DropReason::too_long);
    }
    completions.pop();
    return true;
}

void RxRing::discard(QueueSlot& slot, DropReason reason) noexcept {
    for (const prm::Cqe* cqe = nullptr; (cqe = completions.peek()) != nullptr; completions.pop()) {
        QueueSlot& owner = sharers_ != nullptr ? *sharer_of(*cqe).slot : slot;
        if (cqe->opcode() == prm::CqeOpcode::received) {
            if ((cqe->byte_count & prm::Cqe::filler) == 0) owner.count_drop(reason, cqe->frames());
        } else if (cqe->syndrome() != prm::Syndrome::flushed) {
            health.note(*cqe);
            owner.count_drop(cqe->syndrome() == prm::Syndrome::length ? DropReason::too_long : DropReason::queue_error);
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
