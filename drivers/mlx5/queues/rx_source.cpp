#include "queues/rx_source.hpp"

#include "datapath/rx_plain.hpp"
#include "flow/default_rules.hpp"

namespace millrace::mlx5 {

namespace {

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

// 0 for memory whose keys must be looked up.
be32 key_of(const QueueParts& parts, std::span<const std::byte> range) {
    return range.empty() ? be32{0} : parts.keys.key_of(range);
}

}  // namespace

// A checksum that the card finds fault with is called bad only if software agrees, which it cannot in device memory.
std::uint64_t rx_flags_for(const detail::QueueSetup& setup) {
    const auto when = [&](RxOffload offload, std::uint64_t flags) {
        return has(setup.rx_offloads, offload) ? flags : 0;
    };
    const bool unreadable =
        setup.pool->in_device_memory() ||
        std::ranges::any_of(setup.split, [](const SplitPart& part) { return part.pool->in_device_memory(); });
    return when(RxOffload::checksums, rx_flag::ip_checksum_good | rx_flag::l4_checksum_good) |
           when(RxOffload::checksums, unreadable ? 0 : rx_flag::ip_checksum_bad | rx_flag::l4_checksum_bad) |
           when(RxOffload::vlan_strip, rx_flag::vlan | rx_flag::vlan_stripped) |
           when(RxOffload::timestamp, detail::timestamp_flag()) | (uses_hash(setup.config) ? rx_flag::rss_hash : 0) |
           when(RxOffload::tcp_lro, RxFields::extras) | (setup.shared ? RxFields::extras : 0) |
           setup.pool->buffer_flags() | (setup.config.metadata ? setup.config.metadata->flag : 0);
}

RxSource::RxSource(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape, Sharer* sharers)
    : stride_buffers_{make_stride_buffers(parts, shape)}, queue_{parts.backend.create_receive_queue(shape)} {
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
        .key = key_of(parts, range),
        .regions = range.empty() || !shape.split.empty() ? &parts.keys.regions() : nullptr,
        .slot = &setup.slot,
        .sharers = sharers};
    for (const WqePart& part : shape.split) needs_[part.pool] += shape.wqes;
    if (needs_.empty()) needs_[&pool] = setup.descriptors;
    const bool merges = has(setup.rx_offloads, RxOffload::tcp_lro);
    const bool vector = parts.arguments.rx_vec_en == 1U && !setup.config.metadata;
    if (shape.striding) {
        auto striding =
            std::make_unique<StridingRing>(ring_setup, *shape.striding, *parts.arguments.mprq_max_memcpy_len,
                                           *stride_buffers_, vector && shape.frames_fit_buffers && !merges);
        if (merges || has(setup.rx_offloads, RxOffload::scatter)) striding->allow_chains();
        ring_ = std::move(striding);
    } else if (!shape.split.empty()) {
        std::vector<be32> keys(shape.split.size());
        std::ranges::transform(shape.split, keys.begin(),
                               [&](const WqePart& part) { return key_of(parts, part.pool->regular_range()); });
        ring_ = std::make_unique<SplitRing>(ring_setup, shape.split, keys);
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

RxSource::~RxSource() {
    queue_.reset();
    stride_buffers_.reset();
    ring_->pool->release_kept();
}

Error RxSource::shortage(const Context& context) const {
    const auto& [pool, needed] = *std::ranges::min_element(needs_, {}, [](const auto& need) {
        return static_cast<std::ptrdiff_t>(need.first->available() - need.second);
    });
    return {ENOBUFS,
            format("{}: a receive queue needs {} buffers, and {} has only {} to give", context.name(), needed,
                   pool->name(), pool->available()),
            "make the pool larger, or use fewer descriptors"};
}

}  // namespace millrace::mlx5
