// millrace-capture: writes a UDP stream to a file.
#include <csignal>

#include <millrace/millrace.hpp>

#include "report.hpp"
#include "writer.hpp"

namespace millrace::capture {

namespace {

using namespace std::chrono_literals;

constexpr std::size_t megabyte = 1 << 20;
constexpr std::size_t usual_ring_bytes = 128 * megabyte;
constexpr unsigned most_batches_at_once = 256;

std::atomic<std::time_t> interrupted_at{0};

// A later signal ends a capture whose file has stopped taking data. One Ctrl-C can arrive twice, so not at once.
void interrupt(int number) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    if (interrupted_at == 0) interrupted_at = now.tv_sec;
    if (now.tv_sec < interrupted_at + 3) return;
    std::signal(number, SIG_DFL);
    std::raise(number);
}

void catch_signals() {
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    if (std::signal(SIGHUP, interrupt) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // as under nohup
    // These come back as errors of the write.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
}

StreamConfig ring_for(const Options& options, const Eal& eal, const Port& port) {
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
    std::size_t bytes = limit == 0 ? usual_ring_bytes : std::min(usual_ring_bytes, limit / 4);
    if (options.ring_megabytes) bytes = *options.ring_megabytes * megabyte;
    const StreamLayout layout = StreamRing::plan(port, config);
    const std::size_t each = std::max<std::size_t>(layout.payload_pitch + layout.header_pitch, 64);
    config.packets = std::min(bytes / each, StreamConfig::max_packets);
    return config;
}

template <typename Ip>
Ip addresses_of(const Subscription& wanted) {
    Ip ip;
    if (!wanted.address.empty()) ip.destination = wanted.address;
    if (!wanted.source.empty()) ip.source = wanted.source;
    return ip;
}

// Without an address, both IP versions are taken, so that a stream of the other one is reported and not just absent.
flow::Id subscribe(StreamRing& ring, const Options& options, const Subscription& wanted) {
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

// Passes batches from the ring to the writer, and their memory back.
class Courier {
public:
    Courier(const Options& options, StreamRing& ring, Writer& writer)
        : ring_{ring},
          writer_{writer},
          wanted_{options.count},
          // Only the first packet of a batch has a time.
          most_(options.mode == Mode::pcap ? 1 : std::max<std::size_t>(ring.layout().packets / 64, 1)) {}

    bool satisfied() const noexcept { return wanted_ == 0; }

    /// False if the ring had nothing.
    bool carry(std::chrono::nanoseconds patience) {
        batches_.clear();
        unsigned reads = 0;
        for (; reads < most_batches_at_once && !satisfied(); ++reads) {
            const StreamBatch batch =
                ring_.wait(1, std::min<std::uint64_t>(most_, wanted_), reads == 0 ? patience : 0ns);
            if (!batch) break;
            if (batch.count != 0) batches_.push_back(batch);
            wanted_ -= batch.count;
        }
        if (!batches_.empty()) writer_.submit(batches_);
        return reads != 0;
    }

private:
    StreamRing& ring_;
    Writer& writer_;
    std::uint64_t wanted_;
    unsigned most_;
    std::vector<StreamBatch> batches_;
};

void capture(Eal& eal, const Options& options) {
    const Port port = Devices{eal, builtin_drivers()}.open(options.port);
    Records records{options, options.mode == Mode::pcap ? std::optional{port.clock()} : std::nullopt};
    catch_signals();
    StreamRing ring{port, ring_for(options, eal, port)};
    std::vector<flow::Id> rules;
    for (const Subscription& wanted : options.subscriptions()) rules.push_back(subscribe(ring, options, wanted));
    records.begin();
    Writer writer{eal, records};
    Courier courier{options, ring, writer};
    Report report{options, port, ring};

    eal.run_on_main([&] {
        const auto due = [&] { return options.seconds && report.elapsed() >= *options.seconds; };
        while (interrupted_at == 0 && !courier.satisfied() && !due() && !port.removed()) {
            const Writer::Progress progress = writer.progress();
            if (progress.failure) break;
            ring.release(progress.done);
            report.show_rate(progress.written);
            courier.carry(progress.busy ? 1ms : 20ms);
        }
    });
    for (const flow::Id rule : rules) ring.leave(rule);
    while (courier.carry(0ns)) {
    }
    const StreamStats stats = ring.stats();
    const Writer::Progress end = writer.finish();
    records.settle_sequences();
    report.summarise(records, stats);
    if (end.failure) throw Error{*end.failure};
    records.finish();
    if (port.removed()) throw Error{ENODEV, "the card was removed", "the file holds all that came before"};
    report.check();
}

}  // namespace

}  // namespace millrace::capture

int main(int argc, char** argv) try {
    using namespace millrace;
    const EalConfig config = EalConfig::parse(argc, argv, capture::options_help());
    const capture::Options options = capture::parse_options(config.app_arguments);
    if (options.help) {
        if (std::fputs(capture::options_help().c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return 0;
        throw Error::from_errno(errno, "writing standard output");
    }
    Eal eal{config};
    capture::capture(eal, options);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
