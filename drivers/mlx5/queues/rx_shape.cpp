#include "queues/rx_shape.hpp"

#include "datapath/rx_scattered.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned usual_log_stride_bytes = 11;
constexpr unsigned usual_log_strides = 6;
// A buffer's count of users has 16 bits, and clones need some of them.
constexpr unsigned most_log_strides = 15;
// With one, the card would have nothing to fill while it is being given back.
constexpr unsigned fewest_striding_wqes = 2;

[[noreturn]] void refuse(const QueueParts& parts, const char* feature, const char* argument) {
    throw Error{ENOTSUP,
                format("{} does not offer {}{}", parts.context.name(), feature,
                       parts.context.has_devx() ? "" : " without DevX"),
                format("leave out {}", argument)};
}

unsigned within(const QueueParts& parts, const char* key, std::optional<unsigned> asked, unsigned usual, unsigned least,
                unsigned most) {
    const unsigned chosen = std::clamp(asked.value_or(usual), least, most);
    if (asked && chosen != *asked) {
        driver_log.warning("{}: {} must be {} to {} here; using {}", parts.context.name(), key, least, most, chosen);
    }
    return chosen;
}

std::optional<StrideShape> choose_strides(const QueueParts& parts, const detail::QueueSetup& setup) {
    const Arguments& arguments = parts.arguments;
    const Capabilities& card = parts.capabilities;
    if (arguments.mprq_en == 0U) return std::nullopt;
    if (!card.striding) refuse(parts, "striding receive queues", "mprq_en");
    if (*setup.config.rx_queues < *arguments.rxqs_min_mprq) {
        driver_log.notice("{}: mprq_en takes effect from {} receive queues; add rxqs_min_mprq=1 to use it now",
                          parts.context.name(), *arguments.rxqs_min_mprq);
        return std::nullopt;
    }
    if (setup.shared || !setup.split.empty()) {
        driver_log.notice("{}: mprq_en has no effect on a queue that is shared or split", parts.context.name());
        return std::nullopt;
    }
    if (!setup.pool->has_regular_buffers() || setup.pool->in_device_memory()) {
        driver_log.notice("{}: mprq_en has no effect, as the buffers of {} lie apart from their headers",
                          parts.context.name(), setup.pool->name());
        return std::nullopt;
    }
    const unsigned log_bytes = within(parts, "mprq_log_stride_size", arguments.mprq_log_stride_size,
                                      usual_log_stride_bytes, card.min_log_stride_bytes, card.max_log_stride_bytes);
    const unsigned least = std::max(card.min_log_strides + log_bytes, card.min_log_striding_wqe) - log_bytes;
    return StrideShape{log_bytes, within(parts, "mprq_log_stride_num", arguments.mprq_log_stride_num, usual_log_strides,
                                         least, std::min(card.max_log_strides, most_log_strides))};
}

MiniFormat choose_format(const QueueParts& parts, unsigned asked, bool striding) {
    const Capabilities& card = parts.capabilities;
    if (asked <= 1) return MiniFormat::hash;
    if (asked == 2 && striding) {
        // That format's tag lies over the count of strides and the filler bit.
        driver_log.notice("{}: striding queues take rxq_cqe_comp_en=2 as 1", parts.context.name());
        return MiniFormat::hash;
    }
    if (!(asked == 2 ? card.minis_with_tag : asked == 3 ? card.minis_with_checksum : card.minis_with_headers)) {
        refuse(parts, "this format of compressed completions", "rxq_cqe_comp_en");
    }
    return asked == 2 ? MiniFormat::tag : asked == 3 ? MiniFormat::checksum : MiniFormat::headers;
}

std::optional<Compression> choose_compression(const QueueParts& parts, const detail::QueueSetup& setup, bool striding) {
    const Capabilities& card = parts.capabilities;
    const unsigned asked = parts.arguments.rxq_cqe_comp_en.value_or(card.compression ? 1 : 0);
    if (asked == 0) return std::nullopt;
    if (!card.compression) refuse(parts, "compressed completions", "rxq_cqe_comp_en");
    // Compressed completions share one timestamp, checksum and user index.
    const char* const reason = has(setup.rx_offloads, RxOffload::timestamp) ? "timestamps"
                               : has(setup.rx_offloads, RxOffload::tcp_lro) ? "merged packets"
                               : setup.shared                               ? "shared queues"
                                                                            : nullptr;
    if (reason != nullptr) {
        if (parts.arguments.rxq_cqe_comp_en)
            driver_log.notice("{}: {} turn rxq_cqe_comp_en off", parts.context.name(), reason);
        return std::nullopt;
    }
    const bool enhanced = (asked & Arguments::enhanced_layout) != 0;
    if (enhanced && !card.enhanced_compression)
        refuse(parts, "the enhanced layout of completions", "0x80 in rxq_cqe_comp_en");
    return Compression{choose_format(parts, asked & ~Arguments::enhanced_layout, striding), enhanced};
}

unsigned most_segments(const QueueParts& parts, const detail::QueueSetup& setup) {
    return std::min({parts.capabilities.max_rx_segments, ScatteredRing::max_segments, setup.descriptors});
}

unsigned choose_segments(const QueueParts& parts, const detail::QueueSetup& setup, unsigned mtu) {
    const PacketPool& pool = *setup.pool;
    const unsigned needed = mtu + frame_overhead + pool.headroom();
    if (needed <= pool.buffer_bytes()) return 1;
    const std::string cause = format("{}: with an MTU of {}, frames do not fit buffers of {} bytes",
                                     parts.context.name(), mtu, pool.buffer_bytes());
    if (pool.buffer_bytes() <= pool.headroom()) throw Error{EINVAL, cause, "make them larger than their headroom"};
    if (!has(setup.rx_offloads, RxOffload::scatter | RxOffload::tcp_lro)) {
        const std::string remedy =
            format("enable the scatter offload (--enable-scatter), or use buffers of {} bytes (--mbuf-size)", needed);
        if (setup.config.mtu) throw Error{EINVAL, cause, remedy};
        driver_log.warning("{}, and the longer ones will be dropped; {}", cause, remedy);
        return 1;
    }
    const unsigned most = most_segments(parts, setup);
    const unsigned segments = std::bit_ceil((needed - 1) / pool.buffer_bytes() + 1);
    if (segments <= most) return segments;
    throw Error{EINVAL, format("{}, even {} to a frame", cause, most),
                format("use buffers of {} bytes or more (--mbuf-size)", (needed - 1) / most + 1)};
}

// As in DPDK, a part that the longest frame would end in takes all of its buffer.
std::vector<WqePart> choose_split(const QueueParts& parts, const detail::QueueSetup& setup, unsigned longest_frame,
                                  unsigned longest_merged) {
    std::vector<WqePart> split;
    const unsigned most = most_segments(parts, setup), wanted = std::max(longest_frame, longest_merged);
    unsigned room = 0;
    while (split.size() < most && (room < wanted || !std::has_single_bit(split.size()))) {
        const SplitPart part =
            split.size() < setup.split.size() ? setup.split[split.size()] : SplitPart{setup.split.back().pool};
        PacketPool& pool = part.pool;
        const std::uint64_t start = std::uint64_t{part.offset} + (split.empty() ? pool.headroom() : 0);
        if (start + std::max(part.bytes, 1U) > pool.buffer_bytes()) {
            throw Error{
                EINVAL,
                format("{}: {} bytes at offset {} do not fit the buffers of {}", parts.context.name(), part.bytes,
                       start, pool.name()),
                format("keep that part within {} bytes, or use larger buffers (--mbuf-size)", pool.buffer_bytes())};
        }
        const unsigned bytes =
            part.bytes != 0 && room + part.bytes <= wanted ? part.bytes : pool.buffer_bytes() - start;
        split.push_back({&pool, static_cast<std::uint16_t>(start), static_cast<std::uint16_t>(bytes)});
        room += bytes;
    }
    if (room >= longest_frame) return split;
    throw Error{
        EINVAL,
        format("{}: {} parts hold only {} bytes of a frame of {}", parts.context.name(), most, room, longest_frame),
        "use larger buffers for the last part (--mbuf-size)"};
}

// The driver rewrites a merged packet's headers, so they must lie in one piece that it can reach.
Lro choose_lro(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape) {
    constexpr unsigned longest_headers = 122;
    const PacketPool& pool = *setup.pool;
    const unsigned first = shape.split.empty() ? pool.buffer_bytes() - pool.headroom() : shape.split.front().bytes;
    if (first < longest_headers || pool.in_device_memory()) {
        throw Error{ENOTSUP,
                    format("{}: LRO needs the first {} bytes of a packet in one buffer of the host's",
                           parts.context.name(), longest_headers),
                    "make the first buffer or part that large, or leave LRO out"};
    }
    std::size_t room = shape.split.empty() ? first + (shape.segments - 1) * pool.buffer_bytes() : 0;
    for (const WqePart& part : shape.split) room += part.bytes;
    if (shape.striding) room = std::min<std::size_t>(shape.striding->wqe_bytes(), INT16_MAX);
    const unsigned timeout = parts.arguments.lro_timeout_usec.value_or(0);
    return {static_cast<unsigned>(std::min<std::size_t>(room, setup.config.max_lro_bytes)),
            timeout != 0 ? timeout : parts.capabilities.lro_timeout};
}

}  // namespace

ReceiveShape choose_receive_shape(const QueueParts& parts, const detail::QueueSetup& setup, unsigned mtu) {
    ReceiveShape shape{.striding = choose_strides(parts, setup),
                       .strip_vlan = has(setup.rx_offloads, RxOffload::vlan_strip),
                       .pad_frames = parts.arguments.rxq_pkt_pad_en == 1U,
                       .waitable = setup.config.waitable,
                       .shared = setup.shared.has_value()};
    const unsigned longest_merged = has(setup.rx_offloads, RxOffload::tcp_lro) ? setup.config.max_lro_bytes : 0;
    if (shape.pad_frames && !parts.capabilities.end_padding)
        refuse(parts, "padding of received frames", "rxq_pkt_pad_en");
    shape.compression = choose_compression(parts, setup, shape.striding.has_value());
    if (shape.striding) {
        shape.frames_fit_buffers = mtu + frame_overhead + setup.pool->headroom() <= setup.pool->buffer_bytes();
        shape.wqes = std::max(setup.descriptors >> shape.striding->log_strides, fewest_striding_wqes);
    } else if (!setup.split.empty()) {
        shape.split = choose_split(parts, setup, mtu + frame_overhead, longest_merged);
        shape.segments = shape.split.size();
    } else {
        const unsigned for_lro =
            (longest_merged + setup.pool->headroom() - 1) / std::max<unsigned>(setup.pool->buffer_bytes(), 1) + 1;
        shape.segments = choose_segments(parts, setup, mtu);
        if (longest_merged != 0)
            shape.segments = std::clamp(std::bit_ceil(for_lro), shape.segments, most_segments(parts, setup));
    }
    if (!shape.striding) shape.wqes = setup.descriptors / shape.segments;
    if (longest_merged != 0) shape.lro = choose_lro(parts, setup, shape);
    return shape;
}

}  // namespace millrace::mlx5
