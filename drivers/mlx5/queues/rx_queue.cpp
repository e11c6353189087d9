#include "queues/rx_queue.hpp"

#include "datapath/rx_plain.hpp"
#include "datapath/rx_scattered.hpp"
#include "flow/default_rules.hpp"

namespace millrace::mlx5 {

namespace {

std::uint64_t rx_flags_for(const detail::QueueSetup& setup) {
    const auto when = [&](RxOffload offload, std::uint64_t flags) {
        return has(setup.rx_offloads, offload) ? flags : 0;
    };
    return when(RxOffload::checksums, rx_flag::ip_checksum_good | rx_flag::ip_checksum_bad | rx_flag::l4_checksum_good |
                                          rx_flag::l4_checksum_bad) |
           when(RxOffload::vlan_strip, rx_flag::vlan | rx_flag::vlan_stripped) |
           when(RxOffload::timestamp, detail::timestamp_flag()) | (uses_hash(setup.config) ? rx_flag::rss_hash : 0) |
           setup.pool->buffer_flags() | (setup.config.metadata ? setup.config.metadata->flag : 0);
}

// As many again as are posted can be out with the application. Beyond that, frames are copied.
std::shared_ptr<StrideBuffers> make_stride_buffers(const QueueParts& parts, const ReceiveShape& shape) {
    if (!shape.striding) return nullptr;
    const unsigned count = 2 * shape.wqes + 1;
    const std::size_t bytes = shape.striding->wqe_bytes();
    return std::make_shared<StrideBuffers>(
        parts.environment.allocate_for_packets(count * (StrideBuffers::lead_bytes + bytes), 4096,
                                               parts.context.socket()),
        count, bytes);
}

std::uint64_t frames_counted_in(const QueueSlot& slot) noexcept {
    std::uint64_t frames = slot.packets.get();
    for (const detail::Counter& dropped : slot.drops) frames += dropped.get();
    return frames;
}

std::uint64_t errors_counted_in(const QueueSlot& slot) noexcept {
    return slot.drops[static_cast<std::size_t>(DropReason::queue_error)].get();
}

}  // namespace

RxQueue::RxQueue(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape,
                 AfterOutage after_outage)
    : Queue{parts, setup.slot, Direction::rx, setup.index},
      stride_buffers_{make_stride_buffers(parts, shape)},
      queue_{parts.backend.create_receive_queue(shape)},
      descriptors_{setup.descriptors},
      after_outage_{std::move(after_outage)},
      taken_earlier_{frames_counted_in(slot_)},
      errors_earlier_{errors_counted_in(slot_)} {
    PacketPool& pool = *setup.pool;
    const std::span<const std::byte> range = stride_buffers_ ? stride_buffers_->range() : pool.regular_range();
    const Compression compression = shape.compression.value_or(Compression{MiniFormat::hash, false});
    const RxRingSetup ring_setup{
        .completions = {queue_->completions, compression.enhanced, compression.format},
        .fields = {{.data_off = pool.headroom(), .port = static_cast<std::uint16_t>(setup.port)},
                   rx_flags_for(setup),
                   parts.capabilities.rx_clock == prm::TimestampFormat::real_time,
                   0,
                   setup.config.metadata.value_or(MetadataField{0})},
        .wqes = queue_->wqes,
        .doorbell_record = queue_->doorbell_record,
        .wqe_count = queue_->entries,
        .pool = &pool,
        .key = range.empty() ? be32{0} : parts.keys.key_of(range),
        .regions = range.empty() ? &parts.keys.regions() : nullptr};
    const bool vector = parts.arguments.rx_vec_en == 1U && !setup.config.metadata;
    if (shape.striding) {
        auto striding =
            std::make_unique<StridingRing>(ring_setup, *shape.striding, *parts.arguments.mprq_max_memcpy_len,
                                           *stride_buffers_, vector && shape.frames_fit_buffers);
        if (has(setup.rx_offloads, RxOffload::scatter)) striding->allow_chains();
        ring_ = std::move(striding);
    } else if (shape.segments > 1) {
        ring_ = std::make_unique<ScatteredRing>(ring_setup, shape.segments);
    } else {
        ring_ = std::make_unique<PlainRing>(ring_setup, vector);
    }
    // Arranged now, as it takes memory and a stop cannot fail.
    if (stride_buffers_) {
        pool.keep_until([buffers = stride_buffers_] { return buffers.use_count() == 1 && buffers->all_returned(); });
    }
}

RxQueue::~RxQueue() {
    queue_.reset();
    stride_buffers_.reset();
    ring_->pool->release_kept();
}

// A stopped queue stays ready with no buffers, so that the card counts the frames that come for it.
BurstFunction RxQueue::start() {
    renew_for_start();
    if (!ring_->post_buffers(slot_) && !stride_buffers_) {
        renew_for_stop();
        throw Error{ENOBUFS,
                    format("{}: a receive queue needs {} buffers, and {} has only {} to give", context_.name(),
                           descriptors_, ring_->pool->name(), ring_->pool->available()),
                    "make the pool larger, or use fewer descriptors"};
    }
    slot_.state = ring_.get();
    return ring_->confirming_burst();
}

void RxQueue::stop() noexcept {
    renew_for_stop();
    after_outage_(may_hold_buffers() ? nullptr : this);
}

void RxQueue::restock() noexcept {
    after_outage_(this);
    ring_->post_buffers(slot_);
}

std::uint64_t RxQueue::taken() const noexcept { return frames_counted_in(slot_) - taken_earlier_; }

bool RxQueue::has_failed_before() const noexcept { return errors_counted_in(slot_) != errors_earlier_; }

bool RxQueue::arm() noexcept {
    if (health().failed()) return false;
    queue_->arm(ring_->completions.ring);
    return !ring_->completions.ready() && !ring_->starved();
}

}  // namespace millrace::mlx5
