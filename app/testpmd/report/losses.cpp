#include "report/losses.hpp"

#include "output.hpp"

namespace millrace::testpmd {

namespace {

constexpr std::pair<std::string_view, std::string_view> hints[] = {
    {"rx_missed_errors",
     "the receive ring was full; add queues and cores (--rxq, --nb-cores) or descriptors (--rxd), or start sooner"},
    {"rx_queue_down", "these of the missed frames came while their queue was being reset"},
    {"rx_mbuf_allocation_errors", "the pool was empty; raise --total-num-mbufs"},
    {"rx_dropped_too_long", "frames were longer than a buffer; give --max-pkt-len, or raise --mbuf-size"},
    {"rx_phy_oversize_packets", "frames were longer than the MTU; raise --max-pkt-len"},
    {"rx_phy_discard_packets", "the card could not keep up; check the PCIe link with millrace-devbind --check"},
    {"rx_phy_crc_errors", "frames arrived damaged; check the cable"},
    {"rx_dropped_queue_stopped", "frames arrived while nothing was reading the queue"},
    {"rx_dropped_queue_error", "the device failed to receive them"},
    {"tx_dropped_queue_error", "the device failed to send them"},
    {"tx_dropped_queue_full", "the send queue stayed full when forwarding stopped; check the link and pause frames"},
    {"tx_dropped_link_down", "the link was down; check the cable, and the interface with: ip link"},
    {"tx_dropped_queue_stopped", "packets were still unsent at the end; check the link and pause frames"},
    {"tx_dropped_too_long", "packets were longer than the interface's MTU; raise it with --max-pkt-len"},
    {"tx_dropped_too_short", "packets were shorter than their headers; check --txpkts"},
    {"tx_dropped_too_many_segments", "chains were too long; raise --mbuf-size, or give --txpkts fewer segments"},
    {"tx_dropped_bad_chain", "segments did not add up to their packet's length"},
    {"tx_dropped_bad_segmentation", "the card cannot cut these packets; lower the size given to tso set"},
    {"tx_dropped_unregistered_memory", "packets lay outside the pools"},
    {"tx_pp_timestamp_past_errors", "these packets left after their time; widen --txtimes"},
    {"tx_pp_timestamp_future_errors",
     "the card cannot wait that long, and sent these early; shorten --txtimes or --txd"},
    {"rx_pause_frames", "the peer slowed the link with pause frames; turn them off with: set flow_ctrl rx off PORT"},
    {"tx_pause_frames", "the card slowed the peer with pause frames; turn them off with: set flow_ctrl tx off PORT"},
    {"fwd_unanswered", "icmpecho answers only ARP, neighbour solicitations and whole pings to a unicast address"},
};

std::string_view hint_for(std::string_view name) {
    const auto* const found = std::ranges::find(hints, name, [](const auto& hint) { return hint.first; });
    if (found != std::end(hints)) return found->second;
    return name.starts_with("rx_dropped_") || name.starts_with("tx_dropped_") ? "the driver dropped them" : "";
}

void print_loss(unsigned port, std::string_view name, std::uint64_t count, std::string_view cause = {}) {
    print("Port {}: {} = {}: {}", port, name, count, cause.empty() ? hint_for(name) : cause);
}

std::vector<NamedCounter> only_losses(std::vector<NamedCounter> counters) {
    std::erase_if(counters, [](const NamedCounter& each) { return each.value == 0 || hint_for(each.name).empty(); });
    return counters;
}

}  // namespace

std::vector<NamedCounter> losses_of(const Port& port) { return only_losses(port.xstats()); }

std::vector<NamedCounter> losses_of(const Forwarding& forwarding, unsigned port) {
    NamedCounter unanswered{"fwd_unanswered", 0};
    for (const Stream& stream : forwarding.streams()) {
        if (stream.to.port == port) unanswered.value += stream.counts[Stream::unanswered].get();
    }
    return only_losses({unanswered});
}

void print_losses(TestPort& port) {
    port.note_queue_errors();
    for (const auto& [name, value] : losses_of(port)) {
        const std::uint64_t before = std::exchange(port.losses_reported[name], value);
        const std::string& error = port.queue_errors[name.starts_with("rx") ? Direction::rx : Direction::tx];
        if (value > before) print_loss(port.id(), name, value - before, name.ends_with("queue_error") ? error : "");
    }
}

void print_losses(const Forwarding& forwarding) {
    for (const unsigned port : forwarding.port_ids()) {
        for (const auto& [name, value] : losses_of(forwarding, port)) print_loss(port, name, value);
    }
}

}  // namespace millrace::testpmd
