#include "options.hpp"

#include <algorithm>
#include <filesystem>

#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>

#include "common/address_range.hpp"

namespace millrace::capture {

namespace {

using detail::repeatable;
using Value = const detail::OptionValue&;

constexpr unsigned longest_datagram = 65507;
constexpr std::size_t most_subscriptions = 4096;
// Each needs one of the card's 255 queue counters for what it misses, and so do the kernel and other programs.
constexpr std::size_t most_streams = 200;

bool is_ipv6(std::string_view address) { return address.find(':') != std::string_view::npos; }
bool is_multicast(const std::string& address) {
    return !address.empty() && app::AddressRange::parse("", address).is_multicast();
}

/// Adds those of a range that it lacks.
template <typename Item>
void add_range(std::vector<Item>& list, Value value, std::uint64_t count, const auto& item_at) {
    if (count > most_subscriptions)
        throw Error{E2BIG, format("{} {} is too wide", value.name, value.text),
                    format("give {} at most", most_subscriptions)};
    for (std::uint64_t i = 0; i < count; ++i) {
        if (const Item item = item_at(i); std::ranges::find(list, item) == list.end()) list.push_back(item);
    }
}

void add_ports(std::vector<std::uint16_t>& ports, Value value) {
    const std::size_t dash = value.text.find('-', 1);
    const std::uint64_t first = detail::parse_number(value.name, value.text.substr(0, dash), 1, UINT16_MAX);
    const std::uint64_t last = dash == std::string_view::npos
                                   ? first
                                   : detail::parse_number(value.name, value.text.substr(dash + 1), first, UINT16_MAX);
    add_range(ports, value, last - first + 1, [first](std::uint64_t i) { return first + i; });
}

struct Reading {
    Options options;
    bool has_mode = false;
    bool has_sequence_offset = false, has_scope = false, has_snap_length = false;

    SequenceField& sequence() { return options.sequence ? *options.sequence : options.sequence.emplace(); }

    std::vector<detail::Option> table() {
        const auto number = [](auto& into, std::uint64_t least, std::uint64_t most) {
            return [&into, least, most](Value value) { into = value.number(least, most); };
        };
        const auto address = [](std::vector<std::string>& into) {
            return [&into](Value value) {
                const auto range = app::AddressRange::parse(value.name, value.text);
                add_range(into, value, range.count, [&](std::uint64_t i) { return range.text_at(i); });
            };
        };
        return {
            repeatable({"--udp-port", "P[-P]",
                        "the destination port; may be repeated; without it, the whole port is recorded",
                        [&](Value value) { add_ports(options.udp_ports, value); }}),
            repeatable({"--ip", "ADDR[-ADDR]",
                        "the destination, IPv4 or IPv6; a multicast group is joined; may be repeated",
                        address(options.addresses)}),
            repeatable({"--source", "ADDR", "take only this sender; may be repeated", address(options.sources)}),
            {"--ipv6", "", "it is IPv6, where no address says so", [&](Value) { options.ipv6 = true; }},
            {"--vlan", "ID", "its frames have this tag", number(options.vlan, 0, 4095)},
            {"--port", "N", "the port that it comes to, among those of -a (0)", number(options.port, 0, UINT16_MAX)},
            {"--payload-bytes", "N", "of each datagram, after the header; any length if left out",
             number(options.payload_bytes, 1, longest_datagram)},
            {"--header-bytes", "N", "the application's header, at the start of each datagram (0)",
             number(options.header_bytes, 0, longest_datagram)},
            {"--mode", "MODE", "raw, strip, separate, padded or pcap",
             [&](Value value) {
                 options.mode = static_cast<Mode>(value.choice({"raw", "strip", "separate", "padded", "pcap"}));
                 has_mode = true;
             }},
            {"--out", "FILE", "where to write, or - for standard output; separate also writes FILE.headers",
             [&](Value value) { options.out = value.text; }},
            {"--overwrite --force", "", "replace the file if it exists", [&](Value) { options.overwrite = true; }},
            {"--merge", "", "write all ports and addresses to that one file, not each to its own",
             [&](Value) { options.merge = true; }},
            {"--rotate-mb", "N", "start a new file before it has more megabytes",
             [&](Value value) { options.rotation.bytes = value.number(1, 1U << 30) << 20; }},
            {"--rotate-seconds", "S", "start a new file after so long",
             [&](Value value) { options.rotation.seconds = value.seconds(); }},
            {"--max-files", "N", "keep only the newest so many of a stream",
             number(options.rotation.files, 1, UINT32_MAX)},
            {"--filter", "EXPRESSION", "with --mode pcap: keep only these frames, as in tcpdump",
             [&](Value value) { options.filter = app::PacketFilter{std::string{value.text}}; }},
            {"--snaplen", "N", "with --mode pcap: keep only so many bytes of each; 0 for all",
             [&](Value value) {
                 const std::uint64_t bytes = value.number(0, UINT32_MAX);
                 options.snap_length = bytes == 0 ? UINT16_MAX : std::min<std::uint64_t>(bytes, UINT16_MAX);
                 has_snap_length = true;
             }},
            {"--count", "N", "stop after this many packets of each stream", number(options.count, 1, UINT64_MAX)},
            {"--seconds", "S", "stop after this long", [&](Value value) { options.seconds.emplace(value.seconds()); }},
            {"--sequence-offset", "N", "follow the numbers found this far into each datagram",
             [&](Value value) {
                 sequence().offset = value.number(0, longest_datagram);
                 has_sequence_offset = true;
             }},
            {"--sequence-bytes", "N", "their size (4)", [&](Value value) { sequence().bytes = value.number(1, 8); }},
            {"--sequence-order", "ORDER", "big (the default) or little",
             [&](Value value) {
                 sequence().little_endian = value.choice({"big", "little"}) == 1;
             }},
            {"--sequence-step", "N", "how much they rise from one datagram to the next (1)",
             [&](Value value) { sequence().step = value.number(1, UINT64_MAX); }},
            {"--sequence-per", "WHAT", "a counter is of one sending socket (the default), address, or the capture",
             [&](Value value) {
                 sequence().scope = static_cast<SequenceScope>(value.choice({"socket", "address", "capture"}));
                 has_scope = true;
             }},
            {"--fill", "", "put each payload where its number says, and zeros for lost ones; lists those in FILE.gaps",
             [&](Value) { options.fill = true; }},
            {"--sequence-start", "N", "with --fill: the number of the file's first payload",
             number(options.first_number, 0, UINT64_MAX)},
            {"--ring-mb", "N", "memory for each stream's packets on their way to its file (128, or less for many)",
             number(options.ring_megabytes, 1, 1U << 20)},
            {"--no-checksums", "", "keep packets with bad checksums", [&](Value) { options.checksums = false; }},
            {"-h --help", "", "show this help", [&](Value) { options.help = true; }},
        };
    }
};

void require(bool given, const char* option, const char* example) {
    if (!given) throw Error{EINVAL, format("{} is missing", option), format("add it after --: {} {}", option, example)};
}

void check_addresses(Options& options) {
    options.ipv6 = options.ipv6 || std::ranges::any_of(options.addresses, is_ipv6) ||
                   std::ranges::any_of(options.sources, is_ipv6);
    for (const auto* list : {&options.addresses, &options.sources}) {
        for (const std::string& text : *list) {
            if (options.ipv6 == is_ipv6(text)) continue;
            throw Error{EINVAL, format("'{}' is not IPv6, as the rest of the stream is", text), "use one IP version"};
        }
    }
    if (const auto group = std::ranges::find_if(options.sources, is_multicast); group != options.sources.end()) {
        throw Error{EINVAL, format("the group {} cannot be a sender", *group), "give it as --ip"};
    }
    const std::size_t count = options.udp_ports.size() * std::max<std::size_t>(options.addresses.size(), 1) *
                              std::max<std::size_t>(options.sources.size(), 1);
    if (count <= most_subscriptions) return;
    throw Error{E2BIG,
                format("--udp-port, --ip and --source make {} combinations, more than {}", count, most_subscriptions),
                "name fewer; without --source, any sender is taken"};
}

void check_standard_streams(const Options& options) {
    if (options.mode == Mode::separate && app::names_standard_output(options.out)) {
        throw Error{EINVAL, "--mode separate writes two files, so it cannot write to standard output",
                    "give --out a file, or use --mode raw"};
    }
    if (!app::shares_standard_error(options.out)) return;
    throw Error{EINVAL, "standard error leads to the same place as --out, so messages would lie inside the data",
                "send it elsewhere: leave out 2>&1"};
}

void check_sequence(const Options& options) {
    if (!options.sequence) return;
    if (const std::uint64_t most = std::uint64_t{1} << (8 * options.sequence->bytes - 2);
        options.sequence->step > most) {
        throw Error{EINVAL, format("--sequence-step is over {}, a quarter of the counter's range", most),
                    "check --sequence-bytes"};
    }
    if (!options.payload_bytes) return;
    const unsigned datagram = options.header_bytes + *options.payload_bytes;
    if (options.sequence->offset + options.sequence->bytes <= datagram) return;
    throw Error{EINVAL, format("the sequence number lies past the end of a datagram of {} bytes", datagram),
                "count --sequence-offset from the end of the UDP header"};
}

void check_whole_port(const Options& options) {
    require(options.mode == Mode::pcap, "--udp-port", "9999");
    if (!options.addresses.empty() || !options.sources.empty() || options.vlan || options.ipv6 || options.sequence)
        throw Error{EINVAL, "addresses, tags and sequence numbers need a --udp-port",
                    "for the whole port, choose frames with --filter"};
}

void check_fill(Reading& reading) {
    Options& options = reading.options;
    require(reading.has_sequence_offset, "--sequence-offset", "0");
    require(options.payload_bytes.has_value(), "--payload-bytes", "1024");
    if (options.mode != Mode::strip) throw Error{EINVAL, "--fill places payloads alone", "give --mode strip"};
    if (options.rotation.is_on()) throw Error{EINVAL, "the files of --fill cannot rotate", "leave one of them out"};
    if (reading.has_scope && options.sequence->scope != SequenceScope::capture)
        throw Error{EINVAL, "--fill needs one counter for a file",
                    "leave --sequence-per out, and choose a sender with --source"};
    options.sequence->scope = SequenceScope::capture;
}

void check_files(const Reading& reading) {
    const Options& options = reading.options;
    if (options.mode != Mode::pcap && (!options.filter.instructions().empty() || reading.has_snap_length))
        throw Error{EINVAL, "--filter and --snaplen are for --mode pcap", "leave them out, or give that"};
    require(options.rotation.files == 0 || options.rotation.is_on(), "--rotate-mb", "1000");
    if (options.first_number && !options.fill) throw Error{EINVAL, "--sequence-start is for --fill", "add that"};
    const std::size_t streams = options.streams().size();
    if (streams > most_streams)
        throw Error{E2BIG, format("--udp-port and --ip make {} streams, more than {}", streams, most_streams),
                    "name fewer, or give --merge"};
    std::error_code absent;
    if (streams > 1 && (app::names_standard_output(options.out) || std::filesystem::is_fifo(options.out, absent)))
        throw Error{EINVAL, format("{} streams cannot each have a file in a pipe", streams),
                    "give --merge, or name a file"};
}

}  // namespace

std::vector<StreamChoice> Options::streams() const {
    const std::vector<std::string> any{""};
    const bool is_one = merge || udp_ports.size() * std::max<std::size_t>(addresses.size(), 1) <= 1;
    std::error_code absent;
    const bool has_one_name = is_one || std::filesystem::is_character_file(out, absent);
    std::vector<StreamChoice> all(is_one ? 1 : 0, {"", out});
    for (const std::string& address : addresses.empty() ? any : addresses) {
        for (const std::uint16_t udp_port : udp_ports) {
            if (!is_one) {
                all.push_back({format("{}{}port {}", address, address.empty() ? "" : " ", udp_port),
                               has_one_name ? out
                                            : app::labelled(out, format("{}{}-{}", address.empty() ? "" : "-", address,
                                                                        udp_port))});
            }
            for (const std::string& source : sources.empty() ? any : sources)
                all.back().subscriptions.push_back({address, source, udp_port, is_multicast(address)});
        }
    }
    return all;
}

Options parse_options(std::span<const std::string> words) {
    Reading reading;
    Options& options = reading.options;
    detail::parse_options(reading.table(), words);
    if (options.help) return options;
    if (options.whole_port()) check_whole_port(options);
    require(reading.has_mode, "--mode", "strip");
    require(!options.out.empty(), "--out", "FILE");
    require(options.mode != Mode::padded || options.payload_bytes, "--payload-bytes", "1024");
    require(!options.sequence || reading.has_sequence_offset, "--sequence-offset", "0");
    if (options.fill) check_fill(reading);
    check_standard_streams(options);
    check_addresses(options);
    check_sequence(options);
    check_files(reading);
    return options;
}

std::string options_help() {
    return "Usage: millrace-capture [EAL options] -- [--udp-port P] --mode MODE --out FILE [OPTION]...\n\n"
           "Writes UDP streams to files, and leaves all other traffic to the kernel. Or records a copy of all that a\n"
           "port carries.\n\n" +
           detail::option_help(Reading{}.table());
}

}  // namespace millrace::capture
