#include "report.hpp"

#include <cstdio>

#include <millrace/detail/text.hpp>

namespace millrace::capture {

namespace {

void print(const std::string& line) {
    std::puts(line.c_str());
    std::fflush(stdout);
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
    : options_{options}, port_{port}, ring_{ring}, oversize_before_{oversize_frames(port)} {
    const StreamLayout& layout = ring.layout();
    const std::string records = options.any_length() ? "" : format(", {} bytes for each packet", layout.payload_pitch);
    print(format("Listening on {} for UDP port {}{}{}; writing {}{}; the ring holds {} packets", port.info().name,
                 options.udp_port, options.address.empty() ? "" : " of ", options.address,
                 detail::printable(options.out), records, layout.packets));
}

void Report::show_rate(const Written& written) {
    const std::chrono::duration<double> period = Clock::now() - last_line_;
    if (period < std::chrono::seconds{1}) return;
    const StreamStats stats = ring_.stats();
    print(format("{:6.0f} s  {} packets  {:.0f} packets/s  {:.1f} MB/s  {} dropped{}", elapsed().count(),
                 written.packets, (written.packets - last_written_.packets) / period.count(),
                 (written.bytes - last_written_.bytes) / period.count() / 1e6, stats.missed + stats.errors(),
                 options_.sequence ? format("  {} gaps", written.sequence.gaps) : ""));
    last_line_ = Clock::now();
    last_written_ = written;
}

void Report::summarise(const Written& written, const StreamStats& stats) const {
    const std::uint64_t unwritten = stats.packets - written.packets;
    print(format("Captured {} packets, {} bytes, in {:.1f} s", written.packets, written.bytes, elapsed().count()));
    print(format("Dropped {} packets", stats.missed + stats.errors() + unwritten));
    const auto explain = [](std::uint64_t count, const char* reason, const char* cure) {
        if (count != 0) print(format("  {}: {} ({})", reason, count, cure));
    };
    explain(stats.missed, "missed", "the ring was full: raise --ring-mb, or write to a faster disk");
    for (unsigned kind = 1; kind < stream_fault_kinds; ++kind) {
        const auto fault = static_cast<StreamFault>(kind);
        explain(stats.dropped(fault), to_string(fault), cure_for(fault));
    }
    explain(unwritten, "unwritten", "received, but writing had failed");
    if (const std::uint64_t oversize = oversize_frames(port_) - oversize_before_; oversize != 0) {
        print(format("The port also dropped {} frames longer than its MTU; --payload-bytes raises that", oversize));
    }
    if (!options_.sequence) return;
    const SequenceCounts& sequence = written.sequence;
    print(format("Sequence: {} gaps, {} missing, {} late or repeated, {} restarts", sequence.gaps, sequence.missing,
                 sequence.late, sequence.restarts));
}

}  // namespace millrace::capture
