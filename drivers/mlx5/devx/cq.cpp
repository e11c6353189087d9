#include "devx/cq.hpp"

#include <unistd.h>

#include <millrace/detail/cpu.hpp>

namespace millrace::mlx5::devx {

using prm::CqContext;

namespace {

std::size_t page_bytes() noexcept { return sysconf(_SC_PAGESIZE); }

CompletionRing preset_ring(const RingMemory& memory, unsigned entries) {
    const CompletionRing ring{reinterpret_cast<prm::Cqe*>(memory.ring()), memory.doorbell_record(), entries - 1};
    for (prm::Cqe& slot : std::span{ring.slots, entries}) {
        slot.lap = prm::Cqe::no_lap;
        slot.op_own = prm::Cqe::invalid;
    }
    return ring;
}

void ask_for_compression(prm::View<CqContext> cq, const Compression& compression) {
    using Format = prm::MiniCqeFormat;
    cq.set(CqContext::cqe_comp_en, true);
    if (compression.enhanced) cq.set(CqContext::cqe_comp_layout, prm::CompressionLayout::enhanced);
    switch (compression.format) {
        case MiniFormat::hash: return cq.set(CqContext::mini_cqe_res_format, Format::hash);
        case MiniFormat::checksum: return cq.set(CqContext::mini_cqe_res_format, Format::checksum_and_stride);
        case MiniFormat::tag: return cq.set(CqContext::mini_cqe_res_format, Format::tag_and_stride);
        case MiniFormat::headers: return cq.set(CqContext::mini_cqe_res_format_ext, 1);
    }
}

Object create_cq(const Domain& domain, const RingMemory& memory, unsigned entries,
                 const std::optional<Compression>& compression) {
    const auto create = command<prm::CreateCq>(prm::Opcode::create_cq);
    create.set(prm::CreateCq::cq_umem_valid, true);
    create.set(prm::CreateCq::cq_umem_id, memory.id());
    const auto cq = create.at(prm::CreateCq::context);
    cq.set(CqContext::log_cq_size, std::countr_zero(entries));
    cq.set(CqContext::log_page_size, RingMemory::log_page_size());
    cq.set(CqContext::uar_page, domain.cq_uar.page->page_id);
    cq.set(CqContext::c_eqn, domain.event_queue);
    cq.set(CqContext::dbr_umem_valid, true);
    cq.set(CqContext::dbr_umem_id, memory.id());
    cq.set(CqContext::dbr_addr, memory.doorbell_record_offset());
    if (compression) ask_for_compression(cq, *compression);
    return {domain.context, "a completion queue", create.bytes()};
}

}  // namespace

// The doorbell record has a cache line to itself, since another core's records may be next door.
RingMemory::RingMemory(const Domain& domain, std::size_t ring_bytes)
    : doorbell_record_offset_{detail::align_up(ring_bytes, detail::cache_line)},
      memory_{std::make_unique<Memory>(domain.environment.allocate_near(doorbell_record_offset_ + detail::cache_line,
                                                                        page_bytes(), domain.context.socket()))},
      umem_{mlx5dv_devx_umem_reg(domain.context.get(), ring(), memory_->size(), IBV_ACCESS_LOCAL_WRITE)} {
    if (umem_ == nullptr) throw domain.context.pinning_failure(errno, memory_->size());
}

RingMemory::~RingMemory() {
    // Memory that the card may still write must never be handed out again.
    if (!destroy<mlx5dv_devx_umem_dereg>(umem_)) std::ignore = memory_.release();
}

unsigned RingMemory::log_page_size() noexcept { return std::countr_zero(page_bytes()) - prm::log_adapter_page; }

CompletionQueue::CompletionQueue(const Domain& domain, unsigned entries, const std::optional<Compression>& compression)
    : memory{domain, entries * sizeof(prm::Cqe)},
      ring{preset_ring(memory, entries)},
      object{create_cq(domain, memory, entries, compression)} {}

EventChannel::EventChannel(const Context& context, const Object& completion_queue) {
    const auto create = MILLRACE_LATER_CALL(context, mlx5dv_devx_create_event_channel, "waitable queues with DevX", 25);
    const auto subscribe =
        MILLRACE_LATER_CALL(context, mlx5dv_devx_subscribe_devx_event, "waitable queues with DevX", 25);
    const auto destroy_channel =
        MILLRACE_LATER_CALL(context, mlx5dv_devx_destroy_event_channel, "waitable queues with DevX", 25);
    channel_ = {context.require(create(context.get(), MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA),
                                "creating an event channel"),
                destroy_channel};
    make_nonblocking(fd());
    std::uint16_t completion_event = 0;
    context.require_zero(
        subscribe(channel_.get(), completion_queue.get(), sizeof completion_event, &completion_event, 0),
        "subscribing to completion events");
}

unsigned EventChannel::take_events() const noexcept {
    unsigned count = 0;
    for (std::uint64_t cookie = 0; read(fd(), &cookie, sizeof cookie) > 0;) ++count;
    return count;
}

}  // namespace millrace::mlx5::devx
