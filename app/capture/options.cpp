#include "options.hpp"

#include <algorithm>

#include <millrace/detail/options.hpp>
#include <millrace/error.hpp>
#include <millrace/headers.hpp>

#include "output.hpp"

namespace millrace::capture {

namespace {

using detail::repeatable;
using Value = const detail::OptionValue&;

constexpr unsigned longest_datagram = 65507;
constexpr std::size_t most_subscriptions = 4096;

bool is_ipv6(std::string_view address) { return address.find(':') != std::string_view::npos; }

bool is_multicast(const std::string& address) {
    if (address.empty()) return false;
    return is_ipv6(address) ? Ipv6Address::parse(address).bytes[0] == 0xff
                            : Ipv4Address::parse(address).bytes[0] >> 4 == 0xe;
}

template <typename Item>
void add_once(std::vector<Item>& list, const Item& item) {
    if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

struct Reading {
    Options options;
    bool has_mode = false;
    bool has_sequence_offset = false;

    SequenceField& sequence() { return options.sequence ? *options.sequence : options.sequence.emplace(); }

    std::vector<detail::Option> table() {
        const auto number = [](auto& into, std::uint64_t least, std::uint64_t most) {
            return [&into, least, most](Value value) { into = value.number(least, most); };
        };
        const auto address = [](std::vector<std::string>& into) {
            return [&into](Value value) {
                add_once(into, is_ipv6(value.text) ? Ipv6Address::parse(value.text).to_string()
                                                   : Ipv4Address::parse(value.text).to_string());
            };
        };
        return {
            repeatable({"--udp-port", "P", "the stream's destination port; may be repeated",
                        [&](Value value) { add_once<std::uint16_t>(options.udp_ports, value.number(1, UINT16_MAX)); }}),
            repeatable({"--ip", "ADDR", "its destination, IPv4 or IPv6; a multicast group is joined; may be repeated",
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
            {"--count", "N", "stop after this many packets", number(options.count, 1, UINT64_MAX)},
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
             }},
            {"--ring-mb", "N", "memory for packets on their way to the file (128)",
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
    if (options.mode == Mode::separate && names_standard_output(options.out)) {
        throw Error{EINVAL, "--mode separate writes two files, so it cannot write to standard output",
                    "give --out a file, or use --mode raw"};
    }
    if (!shares_standard_error(options.out)) return;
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

}  // namespace

std::vector<Subscription> Options::subscriptions() const {
    const std::vector<std::string> any{""};
    std::vector<Subscription> all;
    for (const std::uint16_t udp_port : udp_ports) {
        for (const std::string& address : addresses.empty() ? any : addresses) {
            for (const std::string& source : sources.empty() ? any : sources)
                all.push_back({address, source, udp_port, is_multicast(address)});
        }
    }
    return all;
}

Options parse_options(std::span<const std::string> words) {
    Reading reading;
    Options& options = reading.options;
    detail::parse_options(reading.table(), words);
    if (options.help) return options;
    require(!options.udp_ports.empty(), "--udp-port", "9999");
    require(reading.has_mode, "--mode", "strip");
    require(!options.out.empty(), "--out", "FILE");
    require(options.mode != Mode::padded || options.payload_bytes, "--payload-bytes", "1024");
    require(!options.sequence || reading.has_sequence_offset, "--sequence-offset", "0");
    check_standard_streams(options);
    check_addresses(options);
    check_sequence(options);
    return options;
}

std::string options_help() {
    return "Usage: millrace-capture [EAL options] -- --udp-port P --mode MODE --out FILE [OPTION]...\n\n"
           "Writes a UDP stream to a file, and leaves all other traffic to the kernel.\n\n" +
           detail::option_help(Reading{}.table());
}

}  // namespace millrace::capture
