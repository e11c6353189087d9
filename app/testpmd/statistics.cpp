#include "statistics.hpp"

#include <unistd.h>

namespace millrace::testpmd {

namespace {

struct Totals {
    std::uint64_t received = 0, missed = 0, rx_errors = 0, no_buffers = 0, sent = 0, tx_dropped = 0;

    void add(const PortStats& stats, std::uint64_t unsent) {
        received += stats.rx.packets;
        missed += stats.rx_missed;
        rx_errors += stats.rx.errors();
        no_buffers += stats.rx.no_buffers;
        sent += stats.tx.packets;
        tx_dropped += stats.tx.errors() + unsent;
    }

    void print_lines() const {
        print("  RX-packets: {:<14} RX-dropped: {:<14}RX-total: {}", received, missed, received + missed);
        if (rx_errors + no_buffers != 0) print("  RX-error: {}\n  RX-nombufs: {:<14}", rx_errors, no_buffers);
        print("  TX-packets: {:<14} TX-dropped: {:<14}TX-total: {}", sent, tx_dropped, sent + tx_dropped);
    }
};

constexpr std::pair<std::string_view, std::string_view> hints[] = {
    {"rx_missed_errors", "the receive ring was empty; add queues and cores (--rxq, --nb-cores) or descriptors (--rxd)"},
    {"rx_mbuf_allocation_errors", "the pool was empty; raise --total-num-mbufs"},
    {"rx_dropped_too_long", "frames were longer than a buffer; add --enable-scatter or raise --mbuf-size"},
    {"rx_phy_oversize_packets", "frames were longer than the MTU; raise --max-pkt-len"},
    {"rx_phy_discard_packets", "the card could not keep up; check the PCIe link with millrace-devbind --check"},
    {"rx_phy_crc_errors", "frames arrived damaged; check the cable"},
    {"rx_dropped_queue_stopped", "frames arrived after forwarding had stopped"},
    {"rx_dropped_queue_error", "a queue failed and was reset; see the warning above"},
    {"tx_dropped_queue_error", "a queue failed and was reset; see the warning above"},
    {"tx_dropped_queue_stopped", "packets were still unsent at the end; check the link and pause frames"},
    {"tx_dropped_too_long", "packets were longer than the MTU; raise --max-pkt-len"},
    {"tx_dropped_too_many_segments", "chains were too long; raise --mbuf-size"},
    {"rx_pause_frames",
     "the peer slowed the link with pause frames; turn them off with: ethtool -A INTERFACE rx off tx off"},
    {"tx_pause_frames",
     "the card slowed the peer with pause frames; turn them off with: ethtool -A INTERFACE rx off tx off"},
};

}  // namespace

void PortStatistics::print_all(std::span<const Port> ports) {
    last_.resize(ports.size());
    if (isatty(STDOUT_FILENO) != 0) std::fputs("\033[2J\033[1;1H", stdout);
    print("\nPort statistics ====================================");
    for (const Port& port : ports) {
        const Sample now{port.stats(), std::chrono::steady_clock::now()};
        const Sample before = std::exchange(last_[port.id()], now).value_or(now);
        const double seconds = std::chrono::duration<double>{now.time - before.time}.count();
        const auto rate = [&](std::uint64_t count, std::uint64_t earlier) {
            return count > earlier ? static_cast<std::uint64_t>(static_cast<double>(count - earlier) / seconds) : 0;
        };
        const QueueStats& rx = now.stats.rx;
        const QueueStats& tx = now.stats.tx;
        print("  {0:#<24} NIC statistics for port {1:<2} {0:#<24}", "", port.id());
        print("  RX-packets: {:<10} RX-missed: {:<10} RX-bytes:  {}", rx.packets, now.stats.rx_missed, rx.bytes);
        print("  RX-errors: {}\n  RX-nombuf:  {:<10}", rx.errors(), rx.no_buffers);
        print("  TX-packets: {:<10} TX-errors: {:<10} TX-bytes:  {}", tx.packets, tx.errors(), tx.bytes);
        print("\n  Throughput (since last show)");
        print("  Rx-pps: {:>12}          Rx-bps: {:>12}", rate(rx.packets, before.stats.rx.packets),
              8 * rate(rx.bytes, before.stats.rx.bytes));
        print("  Tx-pps: {:>12}          Tx-bps: {:>12}", rate(tx.packets, before.stats.tx.packets),
              8 * rate(tx.bytes, before.stats.tx.bytes));
        print("  {:#<76}\n", "");
    }
}

void print_forward_statistics(std::span<const Port> ports, const std::deque<Stream>& streams) {
    std::vector<std::uint64_t> unsent(ports.size());
    for (const Stream& stream : streams) {
        unsent[stream.to.port] += stream.dropped;
        if (streams.size() == ports.size() || stream.received + stream.sent + stream.dropped == 0) continue;
        print("\n  ------- Forward Stats for RX Port={:2}/Queue={:2} -> TX Port={:2}/Queue={:2} -------",
              stream.from.port, stream.from.queue, stream.to.port, stream.to.queue);
        print("  RX-packets: {:<14} TX-packets: {:<14} TX-dropped: {:<14}", stream.received, stream.sent,
              stream.dropped);
    }
    Totals all;
    for (const Port& port : ports) {
        const PortStats stats = port.stats();
        Totals own;
        own.add(stats, unsent[port.id()]);
        all.add(stats, unsent[port.id()]);
        print("\n  {0:-<22} Forward statistics for port {1:<2} {0:-<22}", "", port.id());
        own.print_lines();
        print("  {:-<76}", "");
    }
    print("\n  {0:+<15} Accumulated forward statistics for all ports{0:+<15}", "");
    all.print_lines();
    print("  {:+<76}", "");
}

void print_losses(const Port& port) {
    for (const NamedCounter& counter : port.xstats()) {
        for (const auto& [name, hint] : hints) {
            if (counter.name == name && counter.value != 0)
                print("Port {}: {} = {}: {}", port.id(), name, counter.value, hint);
        }
    }
}

}  // namespace millrace::testpmd
