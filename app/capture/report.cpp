#include "report.hpp"

#include <numeric>

#include <millrace/detail/text.hpp>

namespace millrace::capture {

namespace {

// With more senders than this, only those with something amiss get a line.
constexpr std::size_t most_senders_listed = 16;

template <typename Item>
std::string list_of(const std::vector<Item>& items) {
    std::string text;
    for (const Item& item : items) text += format("{}{}", text.empty() ? "" : ", ", item);
    return text;
}

std::string describe(const SequenceCounts& counts) {
    return format("{} gaps, {} missing, {} late, {} repeated, {} restarts{}", counts.gaps, counts.missing, counts.late,
                  counts.repeated, counts.restarts, counts.stray != 0 ? format(", {} stray", counts.stray) : "");
}

// The port drops these before any rule sees them, so they may be another's.
std::uint64_t oversize_frames(const Port& port) {
    for (const NamedCounter& counter : port.xstats()) {
        if (counter.name == "rx_phy_oversize_packets") return counter.value;
    }
    return 0;
}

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

Report::Report(const Options& options, const Port& port, const StreamRing& ring)
    : out_{names_standard_output(options.out) ? stderr : stdout},
      options_{options},
      port_{port},
      ring_{ring},
      oversize_before_{oversize_frames(port)} {
    const StreamLayout& layout = ring.layout();
    const std::string records = options.any_length() ? "" : format(", {} bytes for each packet", layout.payload_pitch);
    print(format("Listening on {} for UDP port {}{}{}; writing {}{}; the ring holds {} packets", port.info().name,
                 list_of(options.udp_ports), options.addresses.empty() ? "" : " of ", list_of(options.addresses),
                 out_ == stderr ? "standard output" : detail::printable(options.out), records, layout.packets));
}

// The data matters more than its report, so the capture goes on.
void Report::print(const std::string& line) noexcept {
    if (std::fprintf(out_, "%s\n", line.c_str()) < 0 || std::fflush(out_) != 0) print_error_ = errno;
}

void Report::show_rate(const Written& written) {
    const std::chrono::duration<double> period = Clock::now() - last_line_;
    if (period < std::chrono::seconds{1}) return;
    const StreamStats stats = ring_.stats();
    print(format(
        "{:6.0f} s  {} packets  {:.0f} packets/s  {:.1f} MB/s  {} dropped{}", elapsed().count(), written.packets,
        (written.packets - last_written_.packets) / period.count(),
        (written.bytes - last_written_.bytes) / period.count() / 1e6, stats.missed + stats.errors(),
        options_.sequence ? format("  {} gaps  {} missing", written.sequence.gaps, written.sequence.missing) : ""));
    last_line_ = Clock::now();
    last_written_ = written;
}

void Report::summarise(const Records& records, const StreamStats& stats) {
    const Written written = records.written();
    const std::uint64_t unwritten = stats.packets - written.packets;
    print(format("Captured {} packets, {} bytes, in {:.1f} s", written.packets, written.bytes, elapsed().count()));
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
    if (records.senders()) summarise_sequences(*records.senders());
}

// The total comes last, for scripts.
void Report::summarise_sequences(const Senders& senders) {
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
    print(format("Sequence: {}", describe(senders.total())));
}

void Report::check() const {
    if (lost_all_) throw Error{EIO, "every packet was dropped", "the summary gives the reason and the cure"};
    if (print_error_ != 0) throw Error::from_errno(print_error_, "writing the report", "the capture itself is whole");
}

}  // namespace millrace::capture
