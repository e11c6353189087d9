#include "report.hpp"

#include <cmath>
#include <filesystem>

#include "common/counters.hpp"
#include "common/interrupt.hpp"
#include "common/screen.hpp"
#include "common/words.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double seconds_between_rates = 0.5;

void save(app::Output& file, std::string_view text) {
    file.begin();
    file.add(std::as_bytes(std::span{text}));
    file.write();
    file.finish();
}

const char* cure_for(DropReason reason) {
    switch (reason) {
        case DropReason::too_long: return "raise the interface's MTU with ip link";
        case DropReason::link_down: return "check the cable";
        case DropReason::too_short: return "they are shorter than an Ethernet header";
        case DropReason::queue_stopped: return "they never left: check the link, and the peer's pause frames";
        default: return "see the warnings above";
    }
}

Error lateness(const Options& options, const Port& port, const std::string& reached) {
    const bool paused = app::counter_of(port, "rx_pause_frames") != 0;
    const char* const own_cure =
        options.command == Command::send
            ? "give it more lcores with -l, on CPUs of their own"
            : "see that the file can be read that fast, and that the lcore has a CPU of its own";
    return {ETIME,
            format("the rate was not reached: {}, for {}", reached,
                   options.rate ? options.rate->text : "the recorded times"),
            paused ? "the peer sent pause frames" : own_cure};
}

}  // namespace

std::string both_rates(double frames_per_second, double size) {
    return format("{}, {}", app::with_prefix(frames_per_second, "pps"),
                  app::with_prefix(frames_per_second * bits_on_wire(size), "bps"));
}

std::string describe(const Addresses& all) {
    return format("{} port {} to {} port {}{}{}, {} flow{}", all.source.to_string(), all.source_port,
                  all.destination.to_string(), all.destination_port,
                  all.destination_mac ? " at " + all.destination_mac->to_string() : "",
                  all.vlan ? format(", VLAN {}", *all.vlan) : "", all.flows, all.flows == 1 ? "" : "s");
}

Json to_json(const Addresses& all) {
    return Json::object({{"from", all.source.to_string()},
                         {"from_port", all.source_port},
                         {"from_mac", all.source_mac.to_string()},
                         {"to", all.destination.to_string()},
                         {"to_port", all.destination_port},
                         {"to_mac", all.destination_mac_at(0).to_string()},
                         {"vlan", all.vlan ? Json{*all.vlan} : Json{}},
                         {"flows", all.flows}});
}

void Outcome::add(const Timeline& timeline, double clock_error) {
    frames_per_second += timeline.frames_per_second();
    on_time &= timeline.kept_time(clock_error);
    worst_lag = std::max(worst_lag, timeline.worst_lag);
}

Report::Report(const Eal& eal, const Options& options)
    : options_{options},
      text_{app::names_standard_output(options.json) || app::names_standard_output(options.svg) ? stderr : stdout},
      on_terminal_{isatty(STDERR_FILENO) != 0} {
    const std::string* const names[] = {&options.file, &options.json, &options.svg};
    for (auto [path, file] : {std::pair{&options.json, &json_}, {&options.svg, &svg_}}) {
        if (!path->empty()) file->emplace(*path, true);
        for (std::error_code absent; const std::string* other : names) {
            if (other == path || !std::filesystem::is_regular_file(*path, absent) ||
                !std::filesystem::equivalent(*path, *other, absent))
                continue;
            throw Error{EINVAL, format("{} is named twice, and would be overwritten", *path),
                        "give each output its own file"};
        }
    }
    const EalConfig& config = eal.config();
    add("program", "millrace-gen " MILLRACE_VERSION);
    add("command", command_names[static_cast<unsigned>(options.command)]);
    add("eal_arguments", Json::list({config.eal_arguments.begin(), config.eal_arguments.end()}));
    add("arguments", Json::list({config.app_arguments.begin(), config.app_arguments.end()}));
    add("units", sizes_and_rates);
}

void Report::say(const std::string& line) {
    if (on_terminal_) app::print("\r\033[K", stderr);
    app::print(line + '\n', text_);
}

void Report::show_progress(const std::string& activity, const Port& port, double done) {
    if (!on_terminal_) return;
    const QueueStats sent = port.stats().tx;
    if (const double period = now() - last_shown_; period >= seconds_between_rates) {
        const double frames = sent.packets - std::min(sent.packets, last_sent_.packets);
        if (last_shown_ != 0 && frames != 0)
            live_rates_ = both_rates(frames / period, (sent.bytes - last_sent_.bytes) / frames + fcs_bytes);
        last_shown_ = now();
        last_sent_ = sent;
    }
    const std::string line =
        format("{}{}  {} frames  {}", done < 0 ? "" : format("{:3.0f}%  ", 100 * std::min(done, 1.0)), activity,
               sent.packets, live_rates_);
    app::print(format("\r\033[K{}", line.substr(0, app::Screen::size().ws_col - 1)), stderr);
}

void Report::add_port(const char* role, const Port& port, const Link& link) {
    const DeviceInfo& info = port.info();
    add(role, Json::object({{"port", port.id()},
                            {"name", info.name},
                            {"model", info.model},
                            {"firmware", info.firmware},
                            {"driver", info.driver},
                            {"interface", info.interface},
                            {"device_arguments", info.arguments},
                            {"link_megabits", link.megabits},
                            {"mtu", port.mtu()}}));
}

void Report::conclude(const Port& port, Outcome outcome) {
    const QueueStats sent = port.stats().tx;
    const double size = (outcome.sizes != 0 ? outcome.sizes : sent.bytes + fcs_bytes * sent.packets) /
                        std::max<double>(sent.packets, 1);
    const double rate = outcome.frames_per_second != 0 ? outcome.frames_per_second : sent.packets / outcome.seconds;
    say(format("Sent {} frames, {:.0f} bytes, in {}: {}", sent.packets, size * sent.packets,
               app::as_duration(outcome.seconds), both_rates(rate, size)));
    if (outcome.worst_lag >= 1e-6)
        say(format("The latest of the timed frames was {} behind its time", app::as_duration(outcome.worst_lag)));
    Json::Members drops;
    for (std::size_t i = 0; i < drop_reasons; ++i) {
        const auto reason = static_cast<DropReason>(i);
        if (sent.dropped(reason) == 0) continue;
        drops.emplace_back(to_string(reason), sent.dropped(reason));
        outcome.failures.emplace_back(
            EIO, format("{} frames were not sent: {}", sent.dropped(reason), to_string(reason)), cure_for(reason));
    }
    if (port.removed()) outcome.failures.emplace_back(ENODEV, "the card was removed");
    if (outcome.cut_short) outcome.failures.emplace_back(EINTR, "it was interrupted before the end");
    if (!outcome.on_time) outcome.failures.push_back(lateness(options_, port, both_rates(rate, size)));
    try {
        if (!port.removed()) port.check();
    } catch (const Error& error) {
        outcome.failures.push_back(error);
    }
    add("rate", options_.rate ? Json{options_.rate->text} : Json{});
    add("paced_by", outcome.pacing);
    add("frames", sent.packets);
    add("bytes", std::llround(size * sent.packets));
    add("seconds", outcome.seconds);
    add("frames_per_second", rate);
    add("bits_per_second", rate * bits_on_wire(size));
    add("rate_reached", outcome.on_time);
    add("worst_lag_seconds", outcome.worst_lag);
    add("dropped", Json::object(drops));
    finish(outcome.failures);
}

void Report::finish(const std::vector<Error>& failures, std::string_view chart) {
    std::vector<Json> errors(failures.size());
    std::ranges::transform(failures, errors.begin(), &Error::what);
    add("interrupted", app::interrupted());
    add("errors", Json::list(errors));
    if (json_) save(*json_, Json::object(members_).json() + '\n');
    if (svg_) save(*svg_, chart);
    if (failures.empty()) return;
    for (const Error& failure : std::span{failures}.first(failures.size() - 1)) log::error("{}", failure.what());
    throw Error{failures.back()};
}

}  // namespace millrace::gen
