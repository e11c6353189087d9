#include "stream/plan.hpp"

#include <millrace/detail/cpu.hpp>

namespace millrace::mlx5 {

namespace {

using detail::align_up;

constexpr unsigned ethernet_bytes = 14, tag_bytes = 4, ipv4_bytes = 20, ipv6_bytes = 40, udp_bytes = 8;
constexpr unsigned shortest_frame = 60;
constexpr std::size_t array_alignment = 4096;

// Small enough to waste little of a jumbo frame's last stride; large enough to need few completion slots.
constexpr unsigned log_jumbo_stride_bytes = 11;
// Memory goes back to the card a descriptor at a time, so a ring should have many.
constexpr unsigned wanted_wqes = 16;
constexpr unsigned most_log_strides = 12;
// Holds the longest frame that any port takes, so that no sender can cause an error.
constexpr unsigned least_log_wqe_bytes = 14;
constexpr unsigned fewest_wqes = 2;
constexpr unsigned fewest_scatter_lists = 4;  // rdma-core makes no smaller ring

unsigned log_ceiling(std::uint64_t value) noexcept { return std::bit_width(value - 1); }

StreamMethod choose_method(const StreamConfig& config, const Capabilities& card, bool can_split, unsigned frame) {
    if (!card.striding) return StreamMethod::scatter;
    if (config.mode == StreamMode::padded) return StreamMethod::strides;
    return can_split && frame <= 1U << card.max_log_stride_bytes ? StreamMethod::split_strides : StreamMethod::scatter;
}

const char* describe(StreamMethod method) {
    if (method == StreamMethod::scatter) return "a scatter list for each packet";
    return method == StreamMethod::strides ? "strides" : "strides split by an indirect key";
}

}  // namespace

StreamPlan::StreamPlan(const StreamConfig& config, const Capabilities& card, bool can_split, bool compress) {
    // With the tag gone, tagged and untagged packets land alike.
    shape.strip_vlan =
        (config.mode == StreamMode::strip || config.strip_vlan) && has(card.rx_offloads, RxOffload::vlan_strip);
    shape.waitable = true;
    shape.own_counter = true;
    // Compressed completions share one timestamp.
    if (compress && card.compression && !config.timestamps) shape.compression = {MiniFormat::hash, false};

    const unsigned tag = config.vlan && !shape.strip_vlan ? tag_bytes : 0;
    const unsigned before_payload = (config.ipv6 ? ipv6_bytes : ipv4_bytes) + udp_bytes + config.header_bytes;
    layout.mtu = before_payload + config.payload_bytes;
    layout.frame_bytes = ethernet_bytes + tag + layout.mtu;
    layout.network_bytes = layout.frame_bytes - config.header_bytes - config.payload_bytes;
    longest_frame = std::max(layout.frame_bytes, shortest_frame + tag);

    method = choose_method(config, card, can_split, longest_frame);
    layout.method = describe(method);
    method == StreamMethod::scatter ? choose_descriptors(config, card) : choose_strides(config, card);
    lay_out(config);
}

void StreamPlan::choose_strides(const StreamConfig& config, const Capabilities& card) {
    unsigned log_bytes = std::max(log_ceiling(longest_frame), card.min_log_stride_bytes);
    if (log_bytes > card.max_log_stride_bytes) log_bytes = std::min(log_jumbo_stride_bytes, card.max_log_stride_bytes);
    shape.striding = {log_bytes};
    const unsigned each = slots_for(longest_frame);

    const unsigned log_least_wqe = std::max(card.min_log_striding_wqe, least_log_wqe_bytes);
    // Several strides to a packet leave a tail in each descriptor, which must be small beside the rest.
    const unsigned least = std::max({card.min_log_strides, log_least_wqe - log_bytes, log_ceiling(each * 8)});
    const unsigned wanted = std::bit_width(config.packets * each / wanted_wqes / 2);
    const unsigned log_strides = std::max(least, std::min({wanted, most_log_strides, card.max_log_strides}));
    shape.striding->log_strides = log_strides;
    slots_in_wqe = 1U << log_strides;

    const unsigned packets_in_wqe = slots_in_wqe / each;
    const std::uint64_t wqes = std::max<std::uint64_t>((config.packets - 1) / packets_in_wqe + 1, fewest_wqes);
    const unsigned most_posted = std::min(card.max_rx_wqes, std::bit_floor(card.max_completions) >> log_strides);
    shape.wqes = std::min<std::uint64_t>(std::bit_ceil(wqes), most_posted);
    slots = wqes * slots_in_wqe;
    layout.packets = wqes * packets_in_wqe;
    layout.unread_packets = std::min<std::uint64_t>(wqes, shape.wqes) * packets_in_wqe;
}

void StreamPlan::choose_descriptors(const StreamConfig& config, const Capabilities& card) {
    slots = layout.packets = std::max<std::uint64_t>(config.packets, fewest_scatter_lists);
    const unsigned most_posted = std::min(card.max_rx_wqes, std::bit_floor(card.max_completions));
    shape.wqes = std::min<std::uint64_t>(std::bit_ceil(slots), most_posted);
    layout.unread_packets = std::min<std::uint64_t>(slots, shape.wqes);
}

void StreamPlan::lay_out(const StreamConfig& config) {
    const bool whole = config.mode == StreamMode::raw || config.mode == StreamMode::padded;
    const unsigned stride = shape.striding ? 1U << shape.striding->log_stride_bytes : 0;
    payload_slot_bytes = whole ? layout.frame_bytes : config.payload_bytes;
    if (config.mode == StreamMode::padded) {
        payload_slot_bytes = stride != 0 ? stride : align_up(longest_frame, detail::cache_line);
    }
    layout.payload_pitch = payload_slot_bytes * slots_for(longest_frame);
    if (!whole) layout.header_pitch = config.header_bytes;
    if (config.mode == StreamMode::separate) layout.header_pitch += layout.network_bytes;

    layout.payload_memory_bytes = slots * payload_slot_bytes;
    headers_offset = config.payload_memory ? 0 : align_up(layout.payload_memory_bytes, array_alignment);
    const std::size_t scratch = align_up(headers_offset + slots * layout.header_pitch, detail::cache_line);
    layout.memory_bytes = scratch + (method == StreamMethod::scatter || scratch == 0 ? scratch_bytes : 0);

    const auto add = [&](unsigned bytes, std::size_t offset, unsigned pitch, bool is_payload = false) {
        if (bytes != 0) pieces.push_back({bytes, offset, pitch, is_payload});
    };
    if (config.mode == StreamMode::strip) add(layout.network_bytes, scratch, 0);
    add(layout.header_pitch, headers_offset, layout.header_pitch);
    add(payload_slot_bytes, 0, payload_slot_bytes, true);
    if (method == StreamMethod::split_strides) add(stride - layout.frame_bytes, scratch, 0);
    if (method != StreamMethod::scatter) return;
    // Room for Ethernet's padding, and a list's length is a power of two.
    if (longest_frame != layout.frame_bytes) add(scratch_bytes, scratch, 0);
    if (!std::has_single_bit(pieces.size())) add(scratch_bytes, scratch, 0);
    shape.segments = pieces.size();
}

}  // namespace millrace::mlx5
