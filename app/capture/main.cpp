// millrace-capture: writes UDP streams, or all that a port carries, to files.
#include <poll.h>

#include <millrace/millrace.hpp>

#include "common/interrupt.hpp"
#include "common/lanes.hpp"
#include "common/words.hpp"
#include "report.hpp"

namespace millrace::capture {

namespace {

// Memory that the writer has finished with is released only when the lane looks.
constexpr int milliseconds_while_writing = 1, milliseconds_while_idle = 20;

// The sniffer rule needs a Verbs queue.
Port open_for_sniffing(Devices& devices, unsigned id) {
    const DeviceInfo info = devices.info(id);
    if (info.driver != "mlx5_pci" || info.arguments.find("dv_flow_en=0") != std::string::npos) return devices.open(id);
    const auto request = DeviceRequest::parse(
        format("{},{}{}dv_flow_en=0", info.name, info.arguments, info.arguments.empty() ? "" : ","));
    return devices.open(devices.attach(request, builtin_drivers()));
}

/// Does what the whole port needs, and says what to use if that cannot be.
auto or_else_dump(const Options& options, const auto& action) try { return action(); } catch (const Error& error) {
    const int number = error.code().value();
    if (!options.whole_port() || (number != ENOTSUP && number != EINVAL && number != EBUSY && number != ENOENT)) throw;
    throw Error{number, format("port {} has no sniffer rule to give: {}", options.port, error.cause()),
                "record an application's packets with millrace-dump, and the kernel's with tcpdump"};
}

void sleep_on(std::span<Stream* const> streams) {
    std::vector<pollfd> sources;
    int milliseconds = milliseconds_while_idle;
    for (Stream* stream : streams) {
        if (!stream->ring.arm()) milliseconds = std::min(milliseconds, stream->carry() ? 0 : 1);
        if (stream->progress.busy) milliseconds = std::min(milliseconds, milliseconds_while_writing);
        sources.push_back({stream->ring.fd(), POLLIN});
    }
    poll(sources.data(), sources.size(), milliseconds);
}

void run_lane(std::vector<Stream*> streams, const std::function<bool()>& must_end, std::atomic<bool>& failed) {
    while (!streams.empty() && !must_end()) {
        bool had_packets = false;
        std::erase_if(streams, [&](Stream* stream) {
            had_packets |= stream->carry();
            if (stream->progress.failure) failed = true;
            if (!stream->is_satisfied()) return false;
            stream->unsubscribe();
            return true;
        });
        if (!had_packets && !streams.empty()) sleep_on(streams);
    }
    for (Stream* stream : streams) stream->unsubscribe();
}

void capture(Eal& eal, const Options& options) {
    Devices devices{eal, builtin_drivers()};
    devices.info(options.port);
    const Port port = or_else_dump(options, [&] {
        return options.whole_port() ? open_for_sniffing(devices, options.port) : devices.open(options.port);
    });
    const std::vector<StreamChoice> choices = options.streams();
    if (options.whole_port()) or_else_dump(options, [&] { return StreamRing::plan(port, {.payload_bytes = 1}); });
    const StreamConfig config = ring_for(options, eal, port, choices.size());
    const auto clock = options.mode == Mode::pcap ? std::optional{port.clock()} : std::nullopt;
    std::deque<Stream> streams;
    for (const StreamChoice& choice : choices) streams.emplace_back(options, choice, port, config, clock);
    app::catch_signals();
    for (Stream& stream : streams) or_else_dump(options, [&] { stream.subscribe(); });
    for (Stream& stream : streams) stream.begin(eal);

    const unsigned lanes = std::min<std::size_t>(eal.worker_count(), streams.size());
    Report report{options, port, streams, lanes};
    std::atomic<bool> failed{false};
    const auto run = [&](unsigned lane, const std::stop_token& stop) {
        std::vector<Stream*> own;
        for (std::size_t i = lane; i < streams.size(); i += lanes) own.push_back(&streams[i]);
        const auto must_end = [&] {
            return app::interrupted() || failed || stop.stop_requested() || port.removed() ||
                   (options.seconds && report.elapsed() >= *options.seconds);
        };
        run_lane(own, must_end, failed);
    };
    app::run_lanes(eal, lanes, run, [&] { report.show_rate(); });
    for (Stream& stream : streams) stream.finish();
    report.summarise();
    for (const Stream& stream : streams) {
        if (stream.progress.failure) throw Error{*stream.progress.failure};
    }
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
        app::print(capture::options_help());
        return 0;
    }
    Eal eal{config};
    capture::capture(eal, options);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
