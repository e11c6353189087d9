#include "queues/tx_queue.hpp"

#include <thread>

#include "datapath/simd.hpp"
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

using namespace std::chrono_literals;

// How long a stop waits for the card to send one more packet.
constexpr auto drain_patience = 250ms;
// Room for several of the largest WQEs.
constexpr unsigned fewest_blocks = 64;
// Around inlined bytes: the control and Ethernet segments, a VLAN tag and one pointer.
constexpr unsigned inline_overhead = 3 * prm::segment_bytes + 2;

std::uint64_t tx_flags_for(TxOffload offloads) {
    constexpr auto segmentation = TxOffload::tcp_segmentation | TxOffload::vxlan_segmentation |
                                  TxOffload::gre_segmentation | TxOffload::geneve_segmentation;
    std::uint64_t flags = has(offloads, TxOffload::vlan_insert) ? tx_flag::vlan : 0;
    if (has(offloads, segmentation)) flags |= tx_flag::tcp_segmentation;
    if (has(offloads, segmentation | TxOffload::checksums | TxOffload::outer_ipv4_checksum)) {
        flags |= tx_flag::ip_checksum | l4_checksum | tx_flag::outer_ip_checksum | tx_flag::tunnel_mask;
    }
    return flags;
}

unsigned blocks_for(const QueueParts& parts, const detail::QueueSetup& setup, const TxRules& rules) {
    const bool large = (rules.flag_mask & tx_flag::tcp_segmentation) != 0 ||
                       has(setup.tx_offloads, TxOffload::multi_segment | TxOffload::send_on_timestamp);
    const unsigned inlined = std::max({rules.must_inline, rules.inline_limit, rules.multi_inline_limit});
    const unsigned for_each =
        inlined <= TxRules::l2_header ? 1 : (inlined + inline_overhead - 1) / prm::block_bytes + 1;
    const unsigned wanted = std::bit_ceil(setup.descriptors * std::max(for_each, large ? 2U : 1U));
    return std::min(std::max(wanted, fewest_blocks), parts.capabilities.max_tx_blocks);
}

const char* explain(DropReason reason) noexcept {
    switch (reason) {
        case DropReason::too_long:
            return "the packet is longer than the MTU, or than TSO allows; raise the MTU or split it";
        case DropReason::link_down: return "the link is down; check the cable, and the interface with ip link";
        case DropReason::too_short: return "the packet is shorter than an Ethernet header; pad it to 18 bytes or more";
        case DropReason::too_many_segments: return "the chain is too long; keep within DeviceInfo::max_segments";
        case DropReason::bad_chain: return "the segments do not match nb_segs and pkt_len; join them with chain()";
        case DropReason::unregistered_memory:
            return "the packet lies in unregistered memory; cover it with a DmaMemory";
        case DropReason::device_memory:
            return "this card or offload needs the packet's headers copied; put them in a first segment in the host's "
                   "memory";
        default:
            return "TSO needs tso_segsz, true header lengths of 192 bytes at most, and its offload for this kind of "
                   "tunnel";
    }
}

}  // namespace

// The longest that the headers up to each layer can be, so that no packet need be parsed.
unsigned inline_bytes_for(prm::InlineMode mode) {
    constexpr unsigned longest_ip_or_tcp = 60;
    switch (mode) {
        case prm::InlineMode::none: return 0;
        case prm::InlineMode::l2: return TxRules::l2_header;
        case prm::InlineMode::ip: return TxRules::l2_header + 4 + longest_ip_or_tcp;
        case prm::InlineMode::tcp_udp: return TxRules::l2_header + 4 + 2 * longest_ip_or_tcp;
    }
    return TxRules::longest_tso_header;
}

unsigned longest_chain(const Capabilities& capabilities, const Arguments& arguments) noexcept {
    const unsigned inlined = std::max(TxRules::longest_tso_header, *arguments.txq_inline_min);
    return capabilities.max_tx_segments - prm::segments_for(prm::inline_offset + inlined + TxRules::tag_bytes);
}

// Inlining spares the card a read across the bus and costs the CPU a copy, so by default it is for many queues only.
static TxRules choose_send_rules(const QueueParts& parts, const detail::QueueSetup& setup) {
    const Arguments& arguments = parts.arguments;
    const Capabilities& card = parts.capabilities;
    const unsigned asked_least =
        *arguments.txq_inline_min == 0 ? 0 : std::max(*arguments.txq_inline_min, TxRules::l2_header);
    const unsigned must_inline = std::max(inline_bytes_for(card.inline_mode), asked_least);
    const bool multi_packet = card.multi_packet_send && must_inline == 0 && arguments.txq_mpw_en != 0U;
    if (arguments.txq_mpw_en == 1U && !multi_packet && setup.index == 0) {
        driver_log.notice("{}: txq_mpw_en has no effect, as each packet's headers must be inlined",
                          parts.context.name());
    }
    const unsigned most = *setup.config.tx_queues >= *arguments.txqs_min_inline
                              ? card.max_tx_segments * prm::segment_bytes - inline_overhead
                              : 0;
    const MetadataField metadata = setup.config.metadata.value_or(MetadataField{0});
    const auto bit = [&](TxOffload offload, std::uint64_t tunnel) {
        return has(setup.tx_offloads, offload) ? 1U << tunnel / tx_flag::tunnel_vxlan : 0;
    };
    return {
        .flag_mask = tx_flags_for(setup.tx_offloads) | metadata.flag,
        .longest_tso = card.longest_tso,
        .max_segments = static_cast<std::uint16_t>(card.max_tx_segments),
        .must_inline = static_cast<std::uint16_t>(must_inline),
        .inline_limit = static_cast<std::uint16_t>(std::min(*arguments.txq_inline_max, most)),
        .multi_inline_limit = static_cast<std::uint16_t>(multi_packet ? std::min(*arguments.txq_inline_mpw, most) : 0),
        .multi_packet = multi_packet,
        .card_inserts_vlan = card.inserts_vlan && must_inline == 0,
        .tunnels_with_tso = static_cast<std::uint8_t>(bit(TxOffload::tcp_segmentation, 0) |
                                                      bit(TxOffload::vxlan_segmentation, tx_flag::tunnel_vxlan) |
                                                      bit(TxOffload::gre_segmentation, tx_flag::tunnel_gre) |
                                                      bit(TxOffload::geneve_segmentation, tx_flag::tunnel_geneve)),
        .metadata_offset = static_cast<std::uint8_t>(metadata.offset)};
}

TxQueue::TxQueue(const QueueParts& parts, const detail::QueueSetup& setup, MistimedPackets& mistimed)
    : TxQueue{parts, setup, choose_send_rules(parts, setup), mistimed} {}

TxQueue::TxQueue(const QueueParts& parts, const detail::QueueSetup& setup, const TxRules& rules,
                 MistimedPackets& mistimed)
    : Queue{parts, setup.slot, Direction::tx, setup.index},
      arguments_{parts.arguments},
      queue_{parts.backend.create_send_queue(blocks_for(parts, setup, rules))},
      ring_{std::make_unique<TxRing>(
          TxRingSetup{queue_->completions, queue_->wqes, queue_->entries, setup.descriptors, queue_->number,
                      queue_->doorbell_record, queue_->doorbell, queue_->write_combining, &parts.keys.regions(), rules},
          setup.slot)},
      vector_{parts.arguments.tx_vec_en == 1U && simd::available() && !setup.config.metadata} {
    const std::uint64_t flags = (has(setup.tx_offloads, TxOffload::send_on_timestamp) ? detail::send_time_flag() : 0) |
                                (setup.config.send_timestamps ? tx_flag::report_time : 0);
    if (flags == 0) return;
    const bool real_time = parts.capabilities.tx_clock == prm::TimestampFormat::real_time;
    timer_.emplace(*ring_,
                   TxTimer::Setup{flags, real_time, real_time ? std::nano::den : parts.capabilities.clock_hertz,
                                  parts.arguments.tx_skew, vector_, queue_->entries, setup.descriptors},
                   mistimed);
}

void TxQueue::clear(DropReason reason) noexcept {
    ring_->clear(reason);
    if (timer_) timer_->forget();
}

BurstFunction TxQueue::start() {
    renew_for_start();
    if (timer_) {
        slot_.state = &*timer_;
        return TxTimer::send;
    }
    slot_.state = ring_.get();
    return vector_ ? vector_send_for(ring_->rules) : send_scalar;
}

void TxQueue::stop() noexcept {
    auto deadline = std::chrono::steady_clock::now() + drain_patience;
    const auto unsent = [this] { return health().failed() ? 0 : ring_->blocks_in_flight(); };
    for (unsigned left = unsent(); left != 0 && std::chrono::steady_clock::now() < deadline;) {
        reclaim();
        if (std::exchange(left, unsent()) > unsent()) deadline = std::chrono::steady_clock::now() + drain_patience;
        if (left != 0) std::this_thread::sleep_for(20us);
    }
    renew_for_stop();
}

void TxQueue::reclaim() noexcept {
    if (timer_ ? timer_->reclaim() : ring_->reclaim()) ring_->ask_for_the_rest();
}

std::string TxQueue::mode() const {
    const TxRules& rules = ring_->rules;
    const bool inlines =
        rules.must_inline != 0 || (rules.multi_packet ? rules.multi_inline_limit : rules.inline_limit) != 0;
    return format("{} {}{}{}", vector_ ? MILLRACE_VECTOR_MODE : "Scalar",
                  rules.multi_packet ? "Enhanced MPW" : "No MPW", inlines ? " + INLINE" : "", timer_ ? " + TXPP" : "");
}

Prepared TxQueue::prepare(std::span<Mbuf* const> packets) const noexcept {
    constexpr std::uint64_t requests = tx_flag::ip_checksum | l4_checksum | tx_flag::outer_ip_checksum | needs_own_wqe;
    const std::uint64_t unheeded_times =
        (detail::send_time_flag() | tx_flag::report_time) & ~(timer_ ? timer_->flags : 0);
    unsigned count = 0;
    for (const Mbuf* packet : packets) {
        if ((packet->ol_flags & unheeded_times) != 0) {
            return {
                count,
                "the packet has a flag for a time; enable TxOffload::send_on_timestamp or PortConfig::send_timestamps"};
        }
        if ((packet->ol_flags & requests & ~ring_->rules.flag_mask) != 0) {
            return {count, "the packet asks for an offload that is off; add it to PortConfig::tx_offloads"};
        }
        if (const auto refusal = refusal_of(*ring_, *packet)) return {count, explain(*refusal)};
        ++count;
    }
    return {count, nullptr};
}

}  // namespace millrace::mlx5
