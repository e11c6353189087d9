#include "report.hpp"

#include <numeric>

#include <millrace/detail/text.hpp>

#include "common/counters.hpp"

namespace millrace::capture {

namespace {

// With more senders than this, only those with something amiss get a line.
constexpr std::size_t most_senders_listed = 16;

template <typename Item>
std::string list_of(const std::vector<Item>& items) {
    if (items.size() > 4) return format("{}, {} and {} more", items[0], items[1], items.size() - 2);
    std::string text;
    for (const Item& item : items) text += format("{}{}", text.empty() ? "" : ", ", item);
    return text;
}

std::string describe(const SequenceCounts& counts) {
    return format("{} gaps, {} missing, {} late, {} repeated, {} restarts{}", counts.gaps, counts.missing, counts.late,
                  counts.repeated, counts.restarts, counts.stray != 0 ? format(", {} stray", counts.stray) : "");
}

void add_to(Written& sum, const Written& more) {
    sum.packets += more.packets;
    sum.bytes += more.bytes;
    sum.sequence += more.sequence;
    sum.fill.empty += more.fill.empty;
    sum.fill.left_out += more.fill.left_out;
}

std::uint64_t unwritten_in(const Stream& stream) {
    const Written& written = stream.progress.written;
    return stream.final_stats.packets - stream.filtered_out - written.packets - written.fill.left_out;
}

std::uint64_t dropped_by(const Stream& stream) {
    return stream.final_stats.missed + stream.final_stats.errors() + unwritten_in(stream);
}

// The port drops these before any rule sees them, so they may be another's.
std::uint64_t oversize_frames(const Port& port) { return app::counter_of(port, "rx_phy_oversize_packets"); }

const char* cure_for(StreamFault fault) noexcept {
    switch (fault) {
        case StreamFault::too_short: return "check --payload-bytes and --header-bytes";
        case StreamFault::too_long: return "check --payload-bytes, --header-bytes and --vlan";
        case StreamFault::bad_checksum: return "--no-checksums keeps them";
        case StreamFault::wrong_headers: return "fragments, IP options or the other IP version: see --ipv6";
        default: return "the card restarted the queue, and did not count what came meanwhile";
    }
}

}  // namespace

Report::Report(const Options& options, const Port& port, const std::deque<Stream>& streams, unsigned lanes)
    : out_{app::names_standard_output(options.out) ? stderr : stdout},
      options_{options},
      port_{port},
      streams_{streams},
      oversize_before_{oversize_frames(port)} {
    const StreamLayout& layout = streams.front().ring.layout();
    const std::string wanted = options.whole_port()
                                   ? "all frames"
                                   : format("UDP port {}{}{}", list_of(options.udp_ports),
                                            options.addresses.empty() ? "" : " of ", list_of(options.addresses));
    const std::string file = out_ == stderr ? "standard output" : detail::printable(streams.front().choice.out);
    print(format("Listening on {} for {}; writing {}{}{}; {} ring holds {} packets", port.info().name, wanted, file,
                 streams.size() > 1 ? format(" and {} more, on {} lcores", streams.size() - 1, lanes) : "",
                 options.any_length() ? "" : format(", {} bytes for each packet", layout.payload_pitch),
                 streams.size() > 1 ? "each" : "the", layout.packets));
}

// The data matters more than its report, so the capture goes on.
void Report::print(const std::string& line) noexcept {
    if (std::fprintf(out_, "%s\n", line.c_str()) < 0 || std::fflush(out_) != 0) print_error_ = errno;
}

void Report::show_rate() {
    const std::chrono::duration<double> period = Clock::now() - last_line_;
    if (period < std::chrono::seconds{1}) return;
    Written written;
    std::uint64_t dropped = 0;
    for (const Stream& stream : streams_) {
        add_to(written, stream.written());
        dropped += stream.ring.stats().errors();
    }
    print(format(
        "{:6.0f} s  {} packets  {:.0f} packets/s  {:.1f} MB/s  {} dropped{}", elapsed().count(), written.packets,
        (written.packets - last_written_.packets) / period.count(),
        (written.bytes - last_written_.bytes) / period.count() / 1e6, dropped + port_.stats().rx_missed,
        options_.sequence ? format("  {} gaps  {} missing", written.sequence.gaps, written.sequence.missing) : ""));
    last_line_ = Clock::now();
    last_written_ = written;
}

void Report::summarise_stream(const Stream& stream) {
    const Written& written = stream.progress.written;
    print(format("{}: {} packets in {}, {} dropped{}", stream.choice.name, written.packets,
                 detail::printable(stream.choice.out), dropped_by(stream),
                 options_.sequence ? "; " + describe(written.sequence) : ""));
}

// The total of the sequences comes last, for scripts.
void Report::summarise() {
    Written written;
    StreamStats stats;
    std::uint64_t unwritten = 0, filtered_out = 0;
    for (const Stream& stream : streams_) {
        if (streams_.size() > 1) summarise_stream(stream);
        add_to(written, stream.progress.written);
        std::ranges::transform(stats.faults, stream.final_stats.faults, stats.faults.begin(), std::plus{});
        stats.missed += stream.final_stats.missed;
        unwritten += unwritten_in(stream);
        filtered_out += stream.filtered_out;
    }
    stats.missed = std::min(stats.missed, port_.stats().rx_missed);  // without DevX, each ring has the count of all
    print(format("Captured {} packets, {} bytes, in {:.1f} s", written.packets, written.bytes, elapsed().count()));
    if (filtered_out != 0) print(format("The filter left out {} packets", filtered_out));
    print(format("Dropped {} packets", stats.missed + stats.errors() + unwritten));
    const auto explain = [this](std::uint64_t count, const char* reason, const char* cure) {
        if (count != 0) print(format("  {}: {} ({})", reason, count, cure));
    };
    explain(stats.missed, "missed", "the ring was full: raise --ring-mb, or write to a faster disk");
    for (unsigned kind = 1; kind < stream_fault_kinds; ++kind) {
        const auto fault = static_cast<StreamFault>(kind);
        explain(stats.dropped(fault), to_string(fault), cure_for(fault));
    }
    explain(unwritten, "unwritten", "received, but writing had failed");
    const std::uint64_t oversize = oversize_frames(port_) - oversize_before_;
    if (oversize != 0) {
        print(format("The port also dropped {} frames longer than its MTU; --payload-bytes raises that", oversize));
    }
    lost_all_ = written.packets == 0 && stats.missed + stats.errors() + oversize != 0;
    if (!options_.sequence) return;
    for (const Stream& stream : streams_) summarise_senders(*stream.senders());
    if (options_.fill) {
        print(format("Filled {} places with zeros, as listed in {}.gaps; left out {} packets that had no place",
                     written.fill.empty, streams_.size() > 1 ? "each FILE" : detail::printable(options_.out),
                     written.fill.left_out));
    }
    print(format("Sequence: {}", describe(written.sequence)));
}

void Report::summarise_senders(const Senders& senders) {
    const std::size_t count = senders.each().size();
    if (count > 1) print(format("{} senders were followed apart (see --sequence-per)", count));
    std::uint64_t common_rise = 0;
    for (const auto& [sender, sequence] : senders.each()) {
        common_rise = std::gcd(common_rise, sequence.common_rise());
        if (count == 1 || (count > most_senders_listed && sequence.counts() == SequenceCounts{})) continue;
        print(format("  {}: {}", sender.to_string(), describe(sequence.counts())));
    }
    if (senders.unfollowed() != 0) {
        print(format("{} packets were not followed, as they came from senders past the first {}", senders.unfollowed(),
                     Senders::most));
    }
    if (senders.unnumbered() != 0) {
        print(format("{} packets were too short to hold a number; check --sequence-offset", senders.unnumbered()));
    }
    if (common_rise > 1) {
        print(format("The numbers rose only by multiples of {0}; if they are meant to, give --sequence-step {0}",
                     common_rise * options_.sequence->step));
    }
}

void Report::check() const {
    if (lost_all_) throw Error{EIO, "every packet was dropped", "the summary gives the reason and the cure"};
    if (print_error_ != 0) throw Error::from_errno(print_error_, "writing the report", "the capture itself is whole");
}

}  // namespace millrace::capture
