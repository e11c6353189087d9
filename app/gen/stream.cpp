// A file's bytes as a UDP stream. They are read straight into the ring that the card sends from.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cmath>

#include <millrace/detail/text.hpp>
#include <millrace/send_stream.hpp>

#include "commands.hpp"
#include "common/interrupt.hpp"
#include "common/lanes.hpp"
#include "neighbour.hpp"
#include "sender.hpp"
#include "sending_port.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

using namespace std::chrono_literals;

constexpr unsigned most_payloads_at_once = 256;
// A send stream has no timestamps, so its end is known only when the CPU sees it.
constexpr double completion_error = 0.02;

class Input {
public:
    explicit Input(const std::string& path)
        : name_{path == "-" ? "standard input" : detail::printable(path)},
          file_{path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC)} {
        struct stat status {};
        if (!file_ || fstat(file_.get(), &status) != 0)
            throw Error::from_errno(errno, "opening " + name_, "check the path");
        if (S_ISDIR(status.st_mode)) throw Error{EISDIR, name_ + " is a folder", "give a file, or pipe tar into -"};
        size_ = S_ISREG(status.st_mode) ? status.st_size : 0;
    }

    /// Returns how many bytes came within a short while.
    std::size_t read(std::span<std::byte> room) {
        pollfd source{file_.get(), POLLIN};
        if (size_ == 0 && poll(&source, 1, 20) <= 0) return 0;
        const ssize_t count = ::read(file_.get(), room.data(), room.size());
        if (count < 0 && errno != EINTR && errno != EAGAIN) failure = Error::from_errno(errno, "reading " + name_);
        ended = count == 0 || failure;
        done_.add(std::max<ssize_t>(count, 0));
        return std::max<ssize_t>(count, 0);
    }

    double share_done() const { return size_ != 0 ? static_cast<double>(done_.get()) / size_ : -1; }
    const std::string& name() const noexcept { return name_; }

    bool ended = false;
    std::optional<Error> failure;

private:
    const std::string name_;
    const detail::FileDescriptor file_;
    std::uint64_t size_;
    detail::Counter done_;
};

/// Returns when the first payload was committed. `cpu_rate` is in frames a second, or 0.
double pump(Input& input, SendStream& ring, const Port& port, unsigned payload_bytes, double cpu_rate) {
    double start = 0;
    std::uint64_t payloads = 0;
    std::size_t filled = 0;  // and not yet committed
    while ((!input.ended || filled != 0) && !app::interrupted() && !port.removed()) {
        const std::span room =
            ring.wait(std::min(most_payloads_at_once, ring.packets() / 8), most_payloads_at_once, 20ms);
        if (!input.ended && filled < payload_bytes && !room.empty()) filled += input.read(room.subspan(filled));
        std::size_t bytes = input.ended ? filled : filled - filled % payload_bytes;
        if (bytes == 0) continue;
        if (start == 0) start = now();
        if (cpu_rate != 0) {
            rest_for(start + payloads / cpu_rate - now());
            bytes = std::min<double>(
                bytes, std::max(0.0, std::floor((now() - start) * cpu_rate + 1) - payloads) * payload_bytes);
        }
        ring.commit(room.first(bytes));
        filled -= bytes;
        payloads += bytes / payload_bytes;
    }
    return start != 0 ? start : now();
}

}  // namespace

void stream(Eal& eal, Devices& devices, const Options& options, Report& report) {
    Input input{options.file};
    Port port = devices.open(options.port);
    if (!port.link().up) port.set_link(true);
    const Link link = wait_for_link(port);
    Addresses addresses = complete_addresses(options, port, nobody);
    if (!options.has_source_port) addresses.source_port = addresses.destination_port;
    const unsigned size = size_of(addresses.header_bytes() + options.sequence_bytes + options.payload_bytes);
    const double rate = options.rate.value_or(Rate{}).frames_per_second(size, link);
    const auto paced = card_rate(port.info(), rate, size);
    SendStream ring{port,
                    {.source = addresses.source.to_string(),
                     .destination = addresses.destination.to_string(),
                     .port = addresses.destination_port,
                     .payload_bytes = options.payload_bytes,
                     .sequence_bytes = options.sequence_bytes,
                     .packets = static_cast<unsigned>(paced ? std::clamp(rate * lead_seconds, 32.0, 4096.0) : 4096),
                     .rate = paced.value_or(0),
                     .destination_mac = addresses.destination_mac,
                     .source_port = addresses.source_port,
                     .vlan_tci = addresses.vlan}};

    Outcome outcome{.pacing = rate == 0 ? "none" : paced ? "card" : "CPU"};
    report.say(format("Streaming {} on {}: {}", input.name(), port.info().name, describe(addresses)));
    report.say(format(
        "Frames of {} bytes, {}", size,
        rate == 0 ? "as fast as possible" : format("at {}, paced by the {}", both_rates(rate, size), outcome.pacing)));
    report.say(sizes_and_rates);
    report.add_port("sender", port, link);
    report.add("file", options.file);
    report.add("addresses", to_json(addresses));
    report.add("payload_bytes", options.payload_bytes);
    report.add("sequence_bytes", options.sequence_bytes);
    const auto run = [&](unsigned /*lane*/, const std::stop_token& /*stop*/) {
        const double start = pump(input, ring, port, options.payload_bytes, paced ? 0 : rate);
        outcome.cut_short = app::interrupted();
        while (!ring.flush(1s) && !app::interrupted() && !port.removed()) continue;
        outcome.seconds = now() - start;
    };
    app::run_lanes(eal, 1, run, [&] { report.show_progress("streaming", port, input.share_done()); });
    const std::uint64_t frames = ring.stats().packets;
    std::ignore = SendStream{std::move(ring)};  // which counts what has not left
    if (rate != 0 && frames > 1) {
        outcome.frames_per_second = (frames - 1) / outcome.seconds;
        outcome.on_time = outcome.seconds <= (frames - 1) / rate * 1.01 + completion_error;
    }
    if (input.failure) outcome.failures.push_back(*input.failure);
    report.conclude(port, outcome);
}

}  // namespace millrace::gen
