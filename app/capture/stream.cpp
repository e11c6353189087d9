#include "stream.hpp"

#include <millrace/log.hpp>

namespace millrace::capture {

namespace {

constexpr std::size_t megabyte = 1 << 20;
constexpr std::size_t least_ring_bytes = 4 * megabyte, usual_ring_bytes = 128 * megabyte,
                      bytes_for_all_rings = 512 * megabyte;
constexpr unsigned most_batches_at_once = 256;
constexpr std::chrono::seconds wait_for_late_payloads{1};

template <typename Ip>
Ip addresses_of(const Subscription& wanted) {
    Ip ip;
    if (!wanted.address.empty()) ip.destination = wanted.address;
    if (!wanted.source.empty()) ip.source = wanted.source;
    return ip;
}

// Without an address, both IP versions are taken, so that a stream of the other one is reported and not just absent.
flow::Id take(StreamRing& ring, const Options& options, const Subscription& wanted) {
    if (wanted.multicast && !options.vlan) return ring.join({wanted.address, wanted.udp_port, wanted.source});
    if (wanted.multicast) {
        log::user.notice(
            "only the VLAN's own interface can join a group on it: ip address add {} dev INTERFACE autojoin",
            wanted.address);
    }
    flow::Pattern pattern;
    if (options.vlan) pattern.emplace_back(flow::Vlan{.id = *options.vlan});
    if (options.ipv6) {
        pattern.emplace_back(addresses_of<flow::Ipv6>(wanted));
    } else if (!wanted.address.empty() || !wanted.source.empty()) {
        pattern.emplace_back(addresses_of<flow::Ipv4>(wanted));
    }
    pattern.emplace_back(flow::Udp{.destination_port = wanted.udp_port});
    return ring.take(pattern);
}

}  // namespace

StreamConfig ring_for(const Options& options, const Eal& eal, const Port& port, std::size_t streams) {
    constexpr unsigned ip_and_udp = sizeof(Ipv4Header) + sizeof(UdpHeader);
    StreamConfig config{.mode = options.any_length() ? StreamMode::padded : static_cast<StreamMode>(options.mode),
                        .payload_bytes = options.payload_bytes.value_or(port.mtu() - ip_and_udp),
                        .header_bytes = options.payload_bytes ? options.header_bytes : 0,
                        .vlan = options.vlan.has_value(),
                        .ipv6 = options.ipv6 && options.payload_bytes,
                        .timestamps = options.mode == Mode::pcap,
                        .checksums = options.checksums && options.mode != Mode::pcap,
                        .any_length = options.any_length()};
    // Only the network headers tell senders apart.
    if (config.mode == StreamMode::strip && options.sequence && options.sequence->scope != SequenceScope::capture) {
        config.mode = StreamMode::separate;
        config.strip_vlan = true;
    }
    // The completion queue needs room too, within the EAL's -m.
    const std::size_t limit = eal.config().memory_limit;
    std::size_t bytes = std::clamp(bytes_for_all_rings / streams, least_ring_bytes, usual_ring_bytes);
    if (limit != 0) bytes = std::min(bytes, limit / 4 / streams);
    if (options.ring_megabytes) bytes = *options.ring_megabytes * megabyte;
    const StreamLayout layout = StreamRing::plan(port, config);
    const std::size_t each = std::max<std::size_t>(layout.payload_pitch + layout.header_pitch, 64);
    config.packets = std::clamp<std::size_t>(bytes / each, 1, StreamConfig::max_packets);
    return config;
}

Stream::Stream(const Options& options, StreamChoice wanted, const Port& port, const StreamConfig& config,
               const std::optional<PortClock>& clock)
    : choice{std::move(wanted)},
      ring{port, config},
      options_{options},
      records_{options, choice.out, clock},
      wanted_{options.fill ? UINT64_MAX : options.count} {}

void Stream::subscribe() {
    for (const Subscription& wanted : choice.subscriptions) rules_.push_back(take(ring, options_, wanted));
    if (options_.whole_port()) ring.sniff(true);
}

void Stream::begin(Eal& eal) {
    records_.begin();
    writer_.emplace(eal, records_, ring.layout().payload_memory_bytes);
}

bool Stream::carry() {
    progress = writer_->progress();
    ring.release(progress.done);
    // Only the first packet of a batch has a time.
    const std::uint64_t most = options_.mode == Mode::pcap ? 1 : std::max<std::size_t>(ring.layout().packets / 64, 1);
    batches_.clear();
    unsigned reads = 0;
    for (; reads < most_batches_at_once && wanted_ != 0; ++reads) {
        StreamBatch batch = ring.flush(std::min(most, wanted_));
        if (!batch) break;
        if (batch.count == 0) continue;
        // One that is left out still goes to the writer, behind which memory is released.
        if (options_.mode == Mode::pcap && !options_.filter.passes(batch.payloads.first(batch.frame_bytes)))
            filtered_out += std::exchange(batch.count, 0);
        batches_.push_back(batch);
        wanted_ -= batch.count;
    }
    if (!batches_.empty()) writer_->submit(batches_);
    progress.busy |= !batches_.empty();
    return reads != 0;
}

bool Stream::is_satisfied() {
    const FillCounts& fill = progress.written.fill;
    if (!fill.reached_end) return wanted_ == 0;
    const auto now = std::chrono::steady_clock::now();
    if (!reached_end_at_) reached_end_at_ = now;
    return fill.empty == 0 || now - *reached_end_at_ > wait_for_late_payloads;
}

void Stream::unsubscribe() {
    for (const flow::Id rule : std::exchange(rules_, {})) ring.leave(rule);
    ring.sniff(false);
    while (carry()) continue;
    final_stats = ring.stats();
}

}  // namespace millrace::capture
