#include "report/statistics.hpp"

#include <fcntl.h>

#include "output.hpp"
#include "report/losses.hpp"

namespace millrace::testpmd {

namespace {

using Counters = std::vector<NamedCounter>;

FILE* json_output = stdout;

/// Counters' names are plain identifiers, so nothing needs escaping.
std::string json_members(const Counters& counters) {
    std::string text;
    for (const auto& [name, value] : counters) text += format("{}\"{}\":{}", text.empty() ? "" : ",", name, value);
    return text;
}

void print_json(const char* type, unsigned port, const std::string& members) {
    const std::chrono::duration<double> time = std::chrono::system_clock::now().time_since_epoch();
    const std::string line = format(R"({{"type":"{}","time":{:.6f},"port":{},{}}})", type, time.count(), port, members);
    write_text(line + '\n', json_output);
}

std::string json_queues(std::span<const QueueStats> queues) {
    std::string text;
    for (const QueueStats& queue : queues) {
        text += format("{}{{{}}}", text.empty() ? "" : ",",
                       json_members({{"packets", queue.packets}, {"bytes", queue.bytes}, {"errors", queue.errors()}}));
    }
    return text;
}

Counters chosen_xstats(const Port& port, std::span<const std::string> names) {
    const Counters all = names.empty() ? Counters{} : port.xstats();
    Counters chosen;
    for (const std::string& name : names) {
        const auto found = std::ranges::find(all, name, &NamedCounter::name);
        if (found != all.end() && std::ranges::count(chosen, name, &NamedCounter::name) == 0) chosen.push_back(*found);
    }
    return chosen;
}

void print_chosen_xstats(const Counters& now, const Counters& before, double seconds) {
    if (!now.empty()) print("\n{:31}{:17}Rate (since last show)", "", "Value");
    for (const auto& [name, value] : now) {
        const auto earlier = std::ranges::find(before, name, &NamedCounter::name);
        const auto risen = static_cast<double>(earlier != before.end() ? rise(value, earlier->value) : 0);
        print("  {:<25}{:>12} {:>15}", name, value, static_cast<std::uint64_t>(risen / seconds));
    }
}

/// The commonest sizes: empty bursts first, then two more.
void print_bursts(const char* direction, std::span<const std::uint64_t> by_size) {
    const std::uint64_t total = std::reduce(by_size.begin(), by_size.end());
    if (total == 0) return;
    std::vector<unsigned> sizes(by_size.size());
    std::iota(sizes.begin(), sizes.end(), 0);
    std::stable_sort(sizes.begin() + 1, sizes.end(), [&](unsigned a, unsigned b) { return by_size[a] > by_size[b]; });
    std::string text;
    std::uint64_t left = total, percent_left = 100;
    for (const unsigned size : std::span{sizes}.first(3)) {
        left -= by_size[size];
        const std::uint64_t percent = left == 0 ? percent_left : by_size[size] * 100 / total;
        percent_left -= percent;
        text += format("{}% of {} pkts{}", percent, size, left == 0 ? "" : " + ");
        if (left == 0) break;
    }
    if (left != 0) text += format("{}% of other", percent_left);
    print("  {}-bursts : {} [{}]", direction, total, text);
}

/// What one port, or all, did since forwarding started.
struct Totals {
    std::uint64_t received = 0, missed = 0, rx_errors = 0, no_buffers = 0, sent = 0, tx_dropped = 0;
    std::array<std::uint64_t, Stream::kinds> on_receive{};
    std::array<std::uint64_t, Stream::largest_burst + 1> rx_bursts{}, tx_bursts{};

    void add(const TestPort& port, const PortStats& now, const Forwarding& forwarding) {
        const PortStats& start = port.at_start;
        received += rise(now.rx.packets, start.rx.packets);
        missed += rise(now.rx_missed, start.rx_missed);
        rx_errors += rise(now.rx.errors(), start.rx.errors());
        no_buffers += rise(now.rx.no_buffers, start.rx.no_buffers);
        sent += rise(now.tx.packets, start.tx.packets);
        tx_dropped += rise(now.tx.errors(), start.tx.errors());
        const auto add_all = [](auto& into, const auto& counters) {
            for (std::size_t i = 0; i < into.size(); ++i) into[i] += counters[i].get();
        };
        for (const Stream& stream : forwarding.streams()) {
            if (stream.from.port == port.id()) {
                add_all(on_receive, stream.counts);
                add_all(rx_bursts, stream.rx_bursts);
            }
            if (stream.to.port == port.id()) add_all(tx_bursts, stream.tx_bursts);
        }
    }

    void print_received() const {
        print("  RX-packets: {:<14} RX-dropped: {:<14}RX-total: {}", received, missed, received + missed);
    }
    void print_sent() const {
        print("  TX-packets: {:<14} TX-dropped: {:<14}TX-total: {}", sent, tx_dropped, sent + tx_dropped);
    }

    void print_block(unsigned port, bool with_checksums) const {
        print("\n  {0:-<22} Forward statistics for port {1:<2} {0:-<22}", "", port);
        print_received();
        if (with_checksums) {
            print("  Bad-ipcsum: {:<14} Bad-l4csum: {:<14}Bad-outer-l4csum: {:<14}\n  Bad-outer-ipcsum: {:<14}",
                  on_receive[Stream::bad_ip], on_receive[Stream::bad_l4], on_receive[Stream::bad_outer_l4],
                  on_receive[Stream::bad_outer_ip]);
        }
        if (rx_errors + no_buffers != 0) print("  RX-error: {}\n  RX-nombufs: {:<14}", rx_errors, no_buffers);
        print_sent();
        print_bursts("RX", rx_bursts);
        print_bursts("TX", tx_bursts);
        print("  {:-<76}", "");
    }

    Counters counters() const {
        return {{"rx_packets", received},
                {"rx_dropped", missed},
                {"rx_errors", rx_errors},
                {"rx_nombuf", no_buffers},
                {"tx_packets", sent},
                {"tx_dropped", tx_dropped},
                {"bad_ipcsum", on_receive[Stream::bad_ip]},
                {"bad_l4csum", on_receive[Stream::bad_l4]}};
    }
};

/// A queue, or a port, does not know whose packets it dropped, so streams are charged in proportion to what they sent.
struct SharedDrops {
    std::uint64_t dropped = 0, offered = 0;

    std::uint64_t charge(std::uint64_t packets) {
        const std::uint64_t share = packets >= offered ? dropped : __uint128_t{dropped} * packets / offered;
        dropped -= share;
        offered = rise(offered, packets);
        return share;
    }
};

void print_streams(const Forwarding& forwarding, Ports& ports) {
    if (forwarding.streams().size() <= forwarding.port_ids().size()) return;
    std::map<unsigned, SharedDrops> of_port;
    std::map<std::pair<unsigned, unsigned>, SharedDrops> of_queue;
    for (const TestPort* port : ports.all()) {
        const PortStats now = port->stats();
        const auto& start = port->at_start.tx_queues;
        std::uint64_t rest = rise(now.tx.errors(), port->at_start.tx.errors());
        for (unsigned i = 0; i < now.tx_queues.size(); ++i) {
            const std::uint64_t dropped = rise(now.tx_queues[i].errors(), i < start.size() ? start[i].errors() : 0);
            of_queue[{port->id(), i}].dropped = dropped;
            rest = rise(rest, dropped);
        }
        of_port[port->id()].dropped = rest;
    }
    const auto offered_by = [](const Stream& stream) {
        return stream.counts[Stream::sent].get() + stream.counts[Stream::unsent].get();
    };
    for (const Stream& stream : forwarding.streams()) {
        of_port[stream.to.port].offered += offered_by(stream);
        of_queue[{stream.to.port, stream.to.queue}].offered += offered_by(stream);
    }
    for (const Stream& stream : forwarding.streams()) {
        const auto count = [&](Stream::Count kind) { return stream.counts[kind].get(); };
        const std::uint64_t offered = offered_by(stream);
        if (count(Stream::received) + offered == 0) continue;
        const std::uint64_t dropped =
            of_port[stream.to.port].charge(offered) + of_queue[{stream.to.port, stream.to.queue}].charge(offered);
        print("\n  ------- Forward Stats for RX Port={:2}/Queue={:2} -> TX Port={:2}/Queue={:2} -------",
              stream.from.port, stream.from.queue, stream.to.port, stream.to.queue);
        const std::string bad = format(
            "  RX- bad IP checksum: {:<14}  Rx- bad L4 checksum: {:<14} Rx- bad outer L4 checksum: {:<14}\n"
            " RX- bad outer IP checksum: {:<14}",
            count(Stream::bad_ip), count(Stream::bad_l4), count(Stream::bad_outer_l4), count(Stream::bad_outer_ip));
        print("  RX-packets: {:<14} TX-packets: {:<14} TX-dropped: {:<14}{}", count(Stream::received),
              rise(offered, dropped), dropped, &forwarding.mode() == &csum_mode ? bad : "");
    }
}

void print_cycles(const Forwarding& forwarding, const Totals& all) {
    const std::uint64_t packets = forwarding.mode().sends == Mode::Sends::generated ? all.sent : all.received;
    std::uint64_t cycles = 0;
    for (const Forwarding::Core& core : forwarding.cores()) cycles += core.busy.get();
    if (packets == 0) return;
    print("\n  CPU cycles/packet={:.2f} (total cycles={} / total {} packets={}) at {} MHz Clock",
          static_cast<double>(cycles) / static_cast<double>(packets), cycles, forwarding.mode().name, packets,
          ticks_per_second() / 1'000'000);
}

}  // namespace

void keep_standard_output_for_json() {
    json_output = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    if (json_output == nullptr) throw Error::from_errno(errno, "cannot write JSON to standard output");
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

void print_port_statistics(TestPort& port, const ReportOptions& options) {
    const PortSample now{port.stats(), chosen_xstats(port, options.periodic_xstats), Clock::now()};
    const PortSample before = std::exchange(port.last_shown, now).value_or(now);
    const double seconds = std::max(std::chrono::duration<double>{now.time - before.time}.count(), 1e-9);
    const auto rate = [&](QueueStats PortStats::*direction, std::uint64_t QueueStats::*count) {
        const auto risen = static_cast<double>(rise(now.stats.*direction.*count, before.stats.*direction.*count));
        return static_cast<std::uint64_t>(risen / seconds);
    };
    const auto rx_pps = rate(&PortStats::rx, &QueueStats::packets),
               rx_bps = 8 * rate(&PortStats::rx, &QueueStats::bytes);
    const auto tx_pps = rate(&PortStats::tx, &QueueStats::packets),
               tx_bps = 8 * rate(&PortStats::tx, &QueueStats::bytes);
    const QueueStats& rx = now.stats.rx;
    const QueueStats& tx = now.stats.tx;
    if (options.json) {
        const Counters counters{{"rx_packets", rx.packets},   {"rx_missed", now.stats.rx_missed},
                                {"rx_bytes", rx.bytes},       {"rx_errors", rx.errors()},
                                {"rx_nombuf", rx.no_buffers}, {"tx_packets", tx.packets},
                                {"tx_errors", tx.errors()},   {"tx_bytes", tx.bytes},
                                {"rx_pps", rx_pps},           {"rx_bps", rx_bps},
                                {"tx_pps", tx_pps},           {"tx_bps", tx_bps}};
        return print_json(
            "port_stats", port.id(),
            format(R"({},"rx_queues":[{}],"tx_queues":[{}],"xstats":{{{}}})", json_members(counters),
                   json_queues(now.stats.rx_queues), json_queues(now.stats.tx_queues), json_members(now.extended)));
    }
    print("\n  {0:#<24} NIC statistics for port {1:<2} {0:#<24}", "", port.id());
    print("  RX-packets: {:<10} RX-missed: {:<10} RX-bytes:  {}", rx.packets, now.stats.rx_missed, rx.bytes);
    print("  RX-errors: {}\n  RX-nombuf:  {:<10}", rx.errors(), rx.no_buffers);
    print("  TX-packets: {:<10} TX-errors: {:<10} TX-bytes:  {}", tx.packets, tx.errors(), tx.bytes);
    print("\n  Throughput (since last show)");
    print("  Rx-pps: {:>12}          Rx-bps: {:>12}", rx_pps, rx_bps);
    print("  Tx-pps: {:>12}          Tx-bps: {:>12}", tx_pps, tx_bps);
    print_chosen_xstats(now.extended, before.extended, seconds);
    print("  {:#<76}", "");
}

void print_extended_statistics(const Port& port, const ReportOptions& options) {
    Counters counters = port.xstats();
    if (options.hide_zero_xstats) std::erase_if(counters, [](const NamedCounter& each) { return each.value == 0; });
    if (options.json) return print_json("xstats", port.id(), format(R"("xstats":{{{}}})", json_members(counters)));
    print("###### NIC extended statistics for port {:<2}", port.id());
    for (const auto& [name, value] : counters) print("{}: {}", name, value);
}

void print_periodic_statistics(Testpmd& testpmd) {
    const Options& options = testpmd.options;
    if (!options.report.json) {
        if (!options.interactive && isatty(STDOUT_FILENO) != 0) write_text("\033[2J\033[1;1H");
        print("\nPort statistics ====================================");
    }
    for (TestPort* port : testpmd.ports.all()) {
        if (!port->removed()) print_port_statistics(*port, options.report);
    }
}

void print_forward_statistics(Testpmd& testpmd) {
    const Forwarding& forwarding = testpmd.forwarding;
    print_streams(forwarding, testpmd.ports);
    Totals all;
    for (const TestPort* port : testpmd.ports.all()) {
        const auto ids = forwarding.port_ids();
        if (!ids.empty() && std::ranges::count(ids, port->id()) == 0) continue;
        const PortStats now = port->stats();
        Totals own;
        own.add(*port, now, forwarding);
        all.add(*port, now, forwarding);
        own.print_block(port->id(), &forwarding.mode() == &csum_mode);
        if (!testpmd.options.report.json) continue;
        Counters losses = losses_of(*port);
        std::ranges::move(losses_of(forwarding, port->id()), std::back_inserter(losses));
        print_json("forward_stats", port->id(),
                   format(R"({},"losses":{{{}}})", json_members(own.counters()), json_members(losses)));
    }
    print("\n  {0:+<15} Accumulated forward statistics for all ports{0:+<15}", "");
    all.print_received();
    all.print_sent();
    if (all.no_buffers != 0) print("  RX-nombufs: {:<14}", all.no_buffers);
    print("  {:+<76}", "");
    if (testpmd.options.forward.record_cycles) print_cycles(forwarding, all);
}

}  // namespace millrace::testpmd
