#include "options.hpp"

#include <net/if.h>

#include <algorithm>
#include <optional>

#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace simcard {
namespace {

using millrace::Error;
using millrace::format;
using millrace::detail::Option;
using millrace::detail::OptionValue;
using millrace::detail::parse_number;
using millrace::detail::repeatable;
using millrace::detail::SingleValues;
using millrace::detail::split;

std::size_t choose(std::string_view what, std::string_view word, std::span<const std::string_view> choices) {
    const auto found = std::ranges::find(choices, word);
    if (found == choices.end()) {
        throw Error{EINVAL, format("unknown {} '{}'", what, word), millrace::detail::suggest(word, choices)};
    }
    return found - choices.begin();
}

template <typename... Words>
std::size_t choose(std::string_view what, std::string_view word, const char* first, Words... rest) {
    return choose(what, word, std::array<std::string_view, 1 + sizeof...(rest)>{first, rest...});
}

std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator) {
    const std::size_t at = text.find(separator);
    return {text.substr(0, at), at == std::string_view::npos ? "" : text.substr(at + 1)};
}

void read_generator(WireChoice& wire, std::string_view arguments) {
    SingleValues given;
    for (const std::string_view argument : split(arguments, ',')) {
        const auto [key, value] = cut(argument, '=');
        given.note(format("gen's {}", key), value);
        switch (choose("gen setting", key, "size", "flows", "count")) {
            case 0: wire.size = parse_number("gen's size", value, min_frame, limits::max_mtu + header_length); break;
            case 1: wire.flows = parse_number("gen's flows", value, 1, 1U << 24); break;
            default: wire.count = parse_number("gen's count", value, 0, UINT64_MAX);
        }
    }
}

void read_cable(CableSettings& cable, std::string_view arguments) {
    using millrace::detail::to_quantity;
    SingleValues given;
    for (const std::string_view argument : split(arguments, ',')) {
        const auto [key, value] = cut(argument, '=');
        const auto within = [argument](std::optional<double> number, double least, double most, const char* form) {
            if (number && *number >= least && *number <= most) return *number;
            throw Error{EINVAL, format("a cable cannot have '{}'", argument), format("give {}", form)};
        };
        given.note(format("a cable's {}", key), value);
        const std::size_t which =
            choose("cable setting", key, "loss", "corrupt", "repeat", "reorder", "rate", "delay", "buffer");
        if (const std::array shares{&cable.loss, &cable.corrupt, &cable.repeat, &cable.reorder};
            which < shares.size()) {
            *shares[which] = within(to_quantity(value, {{"%", 0.01}}), 0, 1, "0% to 100%");
        } else if (key == "rate") {
            cable.bits_per_second = within(millrace::detail::to_bit_rate(value), 1e3, 1e13, "1kbps to 10Tbps");
        } else if (key == "delay") {
            const auto nanoseconds = to_quantity(value, {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}});
            cable.delay_nanoseconds = within(nanoseconds, 0, 1e10, "up to 10s, in ns, us, ms or s");
        } else {
            const auto bytes =
                to_quantity(value, {{"", 1}, {"b", 1}, {"kb", 1e3}, {"kib", 1024}, {"mb", 1e6}, {"mib", 1 << 20}});
            cable.buffer_bytes = within(bytes, 0, 1 << 20, "bytes, up to 1MiB");
        }
    }
}

// A comma starts a new setting only before "in=" or "out=", so that a file's name may hold one.
void read_files(WireChoice& wire, std::string_view arguments) {
    SingleValues given;
    while (!arguments.empty()) {
        const std::size_t end = std::min({arguments.find(",in="), arguments.find(",out="), arguments.size()});
        const auto [key, path] = cut(arguments.substr(0, end), '=');
        (choose("pcap setting", key, "in", "out") == 0 ? wire.in : wire.out) = path;
        given.note(format("pcap's {}", key), path);
        if (path.empty()) throw Error{EINVAL, format("pcap's {} names no file", key), format("write {}=FILE", key)};
        arguments.remove_prefix(std::min(end + 1, arguments.size()));
    }
    if (wire.in.empty() && wire.out.empty()) {
        throw Error{EINVAL, "the pcap wire names no file",
                    "write pcap:in=FILE, pcap:out=FILE or pcap:in=FILE,out=FILE"};
    }
}

WireChoice read_wire(std::string_view text) {
    const auto [name, arguments] = cut(text, ':');
    WireChoice wire{.kind = static_cast<WireKind>(choose("wire", name, wire_names))};
    if (wire.kind == WireKind::pcap) {
        read_files(wire, arguments);
    } else if (wire.kind == WireKind::tap || wire.kind == WireKind::iface) {
        wire.name = arguments;
        if (arguments.empty() || arguments.size() >= IFNAMSIZ ||
            arguments.find_first_of("/% :") != std::string_view::npos) {
            throw Error{EINVAL, format("'{}' is not an interface name", arguments),
                        format("write {}:NAME, with 1 to 15 characters", name)};
        }
    } else if (!arguments.empty() && (wire.kind == WireKind::loop || wire.kind == WireKind::pair)) {
        read_cable(wire.cable, arguments);
    } else if (!arguments.empty()) {
        if (wire.kind != WireKind::gen) throw Error{EINVAL, format("the {} wire takes no settings", name)};
        read_generator(wire, arguments);
    }
    return wire;
}

void read_compression(Settings& settings, std::string_view text) {
    const auto words = split(text, ',');
    settings.compression = static_cast<Compression>(choose("compression", words[0], "never", "always", "mixed"));
    for (const std::string_view word : std::span{words}.subspan(1)) {
        (choose("compression habit", word, "wrap", "errors") == 0 ? settings.sessions_wrap : settings.compress_errors) =
            true;
    }
}

void read_denial(Settings& settings, std::string_view text, SingleValues& given) {
    const auto [name, value] = cut(text, '=');
    const std::size_t index = choose("right", name, "net-raw", "devx", "uar-bf", "uar-nc", "netdev", "memlock");
    const std::array flags{&settings.deny_net_raw, &settings.deny_devx, &settings.deny_uar_bf, &settings.deny_uar_nc,
                           &settings.deny_interface};
    if (index == flags.size()) {
        settings.memlock = parse_number("--deny memlock=BYTES", value, 0, INT64_MAX);
        given.note("--deny memlock", value);
    } else if (name != text) {
        throw Error{EINVAL, format("--deny {} takes no value", name)};
    } else {
        *flags[index] = true;
    }
}

struct Reading {
    Options options;
    std::optional<ClockMode> clock;
    SingleValues denials;
    bool asks_for_fast_doorbells = false;

    void read_clock(std::string_view text) {
        const auto [mode, extra] = cut(text, ',');
        clock = static_cast<ClockMode>(choose("clock", mode, "free-running", "real-time", "both"));
        if (extra.empty()) return;
        const auto [key, value] = cut(extra, '=');
        choose("clock setting", key, "rollover");
        options.settings.rollover =
            static_cast<std::int64_t>(parse_number("the clock's rollover", value, 1, 999)) * millisecond;
    }

    std::vector<Option> table() {
        Settings& settings = options.settings;
        using Value = const OptionValue&;
        return {
            {"--linux", "[=KERNEL]", "run under real Linux in QEMU: Debian's, or a .deb, a vmlinuz or a package's name",
             [&](Value value) { options.linux_kernel = value.text; }},
            {"--dmesg", "FILE", "with --linux, write the kernel's messages",
             [&](Value value) { options.kernel_log = value.text; }},
            {"--model", "NAME", "cx4lx, cx5, cx6dx (the default) or cx7",
             [&](Value value) {
                 settings.model_index = value.choice({"cx4lx", "cx5", "cx6dx", "cx7"});
             }},
            repeatable({"--port", "WIRE", "add a port on this wire (default: two ports cabled together)",
                        [&](Value value) { options.wires.push_back(read_wire(value.text)); }}),
            {"--vf", "KIND", "be a virtual function: untrusted or trusted",
             [&](Value value) {
                 settings.role = static_cast<Role>(1 + value.choice({"untrusted", "trusted"}));
             }},
            {"--compress", "WHEN", "compress completions never, always or mixed (the default); add ,wrap or ,errors",
             [&](Value value) { read_compression(settings, value.text); }},
            {"--clock", "KIND", "free-running, real-time or both; add ,rollover=MS to end a second early",
             [&](Value value) { read_clock(value.text); }},
            {"--doorbells", "MODE", "fast (the default), or exact to check every store to a doorbell",
             [&](Value value) {
                 settings.exact_doorbells = value.choice({"fast", "exact"}) == 1;
                 asks_for_fast_doorbells = !settings.exact_doorbells;
             }},
            {"--awkward", "SEED", "fetch late, complete late and write completions in pieces",
             [&](Value value) {
                 settings.awkward = true;
                 settings.seed = value.number(0, UINT64_MAX);
             }},
            repeatable({"--fault", "KIND@N", "strike at frame or command N; add ,every=M or ,port=P",
                        [&](Value value) { options.faults.emplace_back(value.text); }}),
            repeatable({"--deny", "WHAT", "refuse net-raw, devx, uar-bf, uar-nc, netdev or memlock=BYTES",
                        [&](Value value) { read_denial(settings, value.text, denials); }}),
            {"--manual", "", "start no card thread: the program calls millrace_sim_step",
             [&](Value) { settings.manual = true; }},
            {"--evict", "", "flush what the card writes from the CPU's caches, as real DMA would",
             [&](Value) { settings.evict_writes = true; }},
            {"--trace", "FILE", "write each request, decoded, as a line of JSON",
             [&](Value value) { options.trace = value.text; }},
            {"--report", "FILE", "write the counters, violations and objects left alive as JSON",
             [&](Value value) { options.report = value.text; }},
            {"-h --help", "", "show this help", [&](Value) { options.help = true; }},
        };
    }
};

void check_ports(const std::vector<WireChoice>& wires) {
    if (wires.size() > max_ports) {
        throw Error{EINVAL, format("{} ports were asked for", wires.size()),
                    format("the card has up to {}", max_ports)};
    }
    if (std::ranges::count(wires, WireKind::pair, &WireChoice::kind) % 2 != 0) {
        throw Error{EINVAL, "a pair wire has no other end", "add another --port pair, or use loop"};
    }
}

void check_kernel(const Reading& reading) {
    const Options& options = reading.options;
    const auto refuse = [](const char* cause, const char* remedy) { throw Error{ENOTSUP, cause, remedy}; };
    if (!options.linux_kernel) {
        if (!options.kernel_log.empty()) refuse("the simulated kernel has no messages for --dmesg", "add --linux");
        return;
    }
#if !defined(__x86_64__)
    refuse("--linux needs an x86-64 host, whose programs the guest can run", "leave it out");
#endif
    if (reading.asks_for_fast_doorbells)
        refuse("under --linux the card sees every doorbell", "leave --doorbells fast out");
    if (options.settings.deny_uar_nc) refuse("Linux never refuses an uncached doorbell", "leave --deny uar-nc out");
}

}  // namespace

Options read_options(std::span<const std::string> words) {
    Reading reading;
    Options& options = reading.options;
    const auto divider = std::ranges::find(words, "--");
    const auto hint = [](std::string_view word, bool) {
        return word.starts_with('-') ? "" : "put -- before the command";
    };
    millrace::detail::parse_options(reading.table(), {words.begin(), divider}, logger, hint);
    if (options.help) return options;
    if (words.end() - divider < 2)
        throw Error{EINVAL, "no command was given", "write it after --, as in: millrace-sim -- ibv_devinfo"};
    options.command.assign(divider + 1, words.end());
    if (options.wires.empty()) options.wires.resize(2);
    check_ports(options.wires);
    check_kernel(reading);
    options.settings.port_count = options.wires.size();

    const Model& chosen = models[options.settings.model_index];
    options.settings.clock = reading.clock.value_or(chosen.name == "cx7" ? ClockMode::both : ClockMode::free_running);
    if (options.settings.clock != ClockMode::free_running && !chosen.real_time_clock) {
        throw Error{EINVAL, format("{} has no real-time clock", chosen.name), "use --model cx6dx or cx7"};
    }
    return options;
}

std::string usage() {
    return "Usage: millrace-sim [OPTION]... -- COMMAND [ARGUMENT]...\n\n"
           "Runs a program on a simulated ConnectX card. Port N is kernel interface simN, Verbs device mlx5_N,\n"
           "and PCI device c0de:00:00.N, or 10000:00:00.N under --linux.\n\n" +
           millrace::detail::option_help(Reading{}.table()) +
           "\nWires:  loop[:CABLE]  pair[:CABLE]  sink  keep  gen[:size=B,flows=N,count=N]  pcap:[in=FILE][,out=FILE]  "
           "tap:NAME  "
           "iface:NAME\n"
           "Cable:  rate=100Mbps,delay=50us,buffer=16KiB,loss=1%,corrupt=1%,repeat=1%,reorder=1%, for what the port "
           "sends\n"
           "Faults: " +
           millrace::detail::join(fault_names, "  ") +
           "\n\nThe exit status is the command's, or 123 if that is 0 and the card saw a violation.\n";
}

}  // namespace simcard
