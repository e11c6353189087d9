#include "options.hpp"

#include <millrace/detail/eal_options.hpp>
#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "wire.hpp"

namespace millrace::gen {

namespace {

using app::AddressRange;
using detail::Option;
using Value = const detail::OptionValue&;

constexpr unsigned largest_size = 16384, most_sizes = 256;
// 7:4:1, spread out.
constexpr unsigned imix[] = {64, 594, 64, 64, 594, 64, 1518, 64, 594, 64, 64, 594};
constexpr unsigned sizes_of_rfc_2544[] = {64, 128, 256, 512, 1024, 1280, 1518};
// Its lanes count upwards from here.
constexpr std::uint16_t measuring_port = 49184;

struct Reading {
    std::vector<Option> common() {
        return {{"--port", "N", "the port that sends, among those of -a (0)",
                 [&](Value value) { options.port = value.number(0, UINT16_MAX); }},
                {"--rate", "R", "like 10Mpps, 25Gbps or 50%, or max; for measure, the highest to try",
                 [&](Value value) { options.rate = Rate::parse(value.text); }},
                {"--json", "FILE", "write every figure, with the card and the settings",
                 [&](Value value) { options.json = value.text; }},
                {"-h --help", "", "show this help", [&](Value) { options.help = true; }}};
    }

    std::vector<Option> addressing() {
        Addresses& all = options.addresses;
        return {{"--to", "IP[:PORT]", "an address, or a range like A-B or A/24; write IPv6 with a port as [A]:PORT",
                 [&](Value value) {
                     has_destination_port = read_end(value, all.destination, all.destination_port);
                     options.has_destination = true;
                 }},
                {"--from", "IP[:PORT]", "the same for the source (the kernel's choice, or 198.18.0.1)",
                 [&](Value value) {
                     options.has_source_port = read_end(value, all.source, all.source_port);
                     options.has_source = true;
                 }},
                {"--to-mac", "MAC", "in place of the kernel's neighbour table",
                 [&](Value value) { all.destination_mac = MacAddress::parse(value.text); }},
                {"--vlan", "ID", "add this tag", [&](Value value) { all.vlan = value.number(0, 4095); }},
                {"--ipv6", "", "where no address says so", [&](Value) { ipv6 = true; }}};
    }

    std::vector<Option> own(Command command) {
        const Option seconds{"--seconds", "S", command == Command::send ? "end after this long" : "of each trial (10)",
                             [&](Value value) { options.seconds = value.seconds(); }};
        const Option flow_count{"--flows", "N", "pairs of addresses first, and then source ports (every pair)",
                                [&](Value value) { flows = value.number(1, Addresses::most_flows); }};
        switch (command) {
            case Command::send:
                return {{"--count", "N", "end after this many frames",
                         [&](Value value) { options.count = value.number(1, UINT64_MAX); }},
                        seconds,
                        {"--size", "B|imix", "bytes with the FCS (64); imix is 64, 594 and 1518 at 7:4:1",
                         [&](Value value) { read_sizes(value); }},
                        flow_count};
            case Command::replay:
                return {{"--speed", "X", "so many times as fast as it was recorded (1)",
                         [&](Value value) { read_speed(value); }},
                        {"--loop", "N", "times to send the file (1); 0 for ever",
                         [&](Value value) { options.loops = value.number(0, UINT64_MAX); }}};
            case Command::stream:
                return {{"--payload-bytes", "N", "of the file in each datagram",
                         [&](Value value) { options.payload_bytes = value.number(1, UINT16_MAX); }},
                        {"--sequence-bytes", "N", "of a big-endian number in front of those, from 0 up (none)",
                         [&](Value value) { options.sequence_bytes = value.number(0, 8); }}};
            default:
                return {
                    {"--size", "B,B,...", "bytes with the FCS (64,128,256,512,1024,1280,1518)",
                     [&](Value value) { read_sizes(value); }},
                    seconds,
                    {"--loss", "PERCENT", "that the device is allowed (0)", [&](Value value) { read_loss(value); }},
                    flow_count,
                    {"--receive-port", "N", "where the frames come back (the next port, or the same if it is alone)",
                     [&](Value value) { options.receive_port = value.number(0, UINT16_MAX); }},
                    {"--svg", "FILE", "draw throughput and latency", [&](Value value) { options.svg = value.text; }}};
        }
    }

    std::vector<Option> table(Command command) {
        std::vector<Option> all = common();
        for (const auto& more : {own(command), command == Command::replay ? std::vector<Option>{} : addressing()})
            all.insert(all.end(), more.begin(), more.end());
        return all;
    }

    // True if it has a port.
    static bool read_end(Value value, AddressRange& range, std::uint16_t& port) {
        const std::string_view text = value.text;
        const bool bracketed = text.starts_with('[') && text.find(']') != std::string_view::npos;
        const std::size_t end = bracketed                            ? text.find(']') + 1
                                : std::ranges::count(text, ':') == 1 ? text.find(':')
                                                                     : text.size();
        range = AddressRange::parse(value.name, bracketed ? text.substr(1, end - 2) : text.substr(0, end));
        if (end == text.size()) return false;
        port = detail::parse_number(format("the port of {}", value.name), text.substr(text[end] == ':' ? end + 1 : end),
                                    1, UINT16_MAX);
        return true;
    }

    void read_sizes(Value value) {
        is_imix = options.command == Command::send && (value.text == "imix" || value.text == "IMIX");
        if (is_imix) return;
        for (const std::string_view size : detail::split(value.text, ','))
            options.sizes.push_back(
                detail::parse_number("--size, which counts the FCS,", size, smallest_size, largest_size));
        if (options.sizes.size() > most_sizes)
            throw Error{E2BIG, "--size has too many sizes", format("give {} at most", most_sizes)};
    }

    void read_speed(Value value) {
        options.speed = detail::to_quantity(value.text, {{"", 1}, {"x", 1}}).value_or(0);
        has_speed = true;
        if (options.speed < 1e-6)
            throw Error{EINVAL, format("--speed cannot be '{}'", value.text), "give a factor, like 2 or 0.5"};
    }

    void read_loss(Value value) {
        options.loss = detail::to_quantity(value.text, {{"", 0.01}, {"%", 0.01}}).value_or(1);
        if (options.loss >= 1)
            throw Error{EINVAL, format("--loss cannot be '{}'", value.text), "give a percentage below 100, like 0.01"};
    }

    // The defaults are the addresses that RFC 2544 and RFC 5180 set aside.
    void settle_addresses() {
        Addresses& all = options.addresses;
        ipv6 |= all.source.ipv6 || all.destination.ipv6;
        if (!options.has_source) all.source = AddressRange::parse("", ipv6 ? "2001:2::1" : "198.18.0.1");
        if (!options.has_destination) all.destination = AddressRange::parse("", ipv6 ? "2001:2:0:1::1" : "198.19.0.1");
        if (options.command == Command::measure && !has_destination_port) all.destination_port = measuring_port;
        if (all.source.ipv6 != ipv6 || all.destination.ipv6 != ipv6)
            throw Error{EINVAL, "--to, --from and --ipv6 do not agree", "use one IP version"};
        if (all.destination.is_multicast() != all.destination.is_multicast(all.destination.count - 1))
            throw Error{EINVAL, "--to has both multicast and other addresses", "give a range of one kind"};
        all.flows = flows.value_or(all.address_pairs());
        if (all.flows > Addresses::most_flows)
            throw Error{E2BIG, format("--to and --from make over {} flows", Addresses::most_flows),
                        "choose fewer with --flows"};
        if ((all.flows - 1) / all.address_pairs() + all.source_port > UINT16_MAX) {
            throw Error{EINVAL,
                        format("the source ports from {} up are too few for {} flows", all.source_port, all.flows),
                        format("give --from a range, like {}", ipv6 ? "2001:2::/112" : "198.18.0.0/16")};
        }
    }

    void settle_sizes() {
        const bool measures = options.command == Command::measure;
        const unsigned least = options.addresses.header_bytes() + fcs_bytes + (measures ? signature_bytes : 0);
        for (const unsigned size : options.sizes) {
            if (size < least)
                throw Error{EINVAL, format("--size {} has no room for these headers", size),
                            format("give {} at least", least)};
        }
        if (!options.sizes.empty()) return;
        const std::span<const unsigned> usual =
            is_imix ? std::span<const unsigned>{imix}
                    : std::span{sizes_of_rfc_2544}.first(measures ? std::size(sizes_of_rfc_2544) : 1);
        for (const unsigned size : usual) options.sizes.push_back(std::max(size, least));
    }

    void check(const std::vector<std::string>& operands) {
        const Command command = options.command;
        const std::string_view name = command_names[static_cast<unsigned>(command)];
        const std::size_t files = command == Command::replay || command == Command::stream ? 1 : 0;
        if (operands.size() > files)
            throw Error{EINVAL, format("unexpected argument '{}'", operands[files]), "--help lists the options"};
        if (operands.size() < files)
            throw Error{EINVAL, format("{} needs a file", name),
                        format("write {} FILE, or - for standard input", name)};
        if (files != 0) options.file = operands[0];
        if (command == Command::send && !options.rate)
            throw Error{EINVAL, "send needs a --rate, so that nobody floods a network by accident",
                        "give one like --rate 1Mpps, or --rate max"};
        if (has_speed && options.rate) throw Error{EINVAL, "--speed and --rate contradict each other", "leave one out"};
        if (command != Command::stream) return;
        if (!has_destination_port || options.payload_bytes == 0)
            throw Error{EINVAL, "stream needs a destination and a size",
                        "give them like --to 239.1.1.1:9999 --payload-bytes 1024"};
        if (options.addresses.address_pairs() != 1)
            throw Error{EINVAL, "a stream cannot have a range of addresses", "give one"};
    }

    Options options;
    std::optional<std::uint64_t> flows;
    bool ipv6 = false, is_imix = false, has_speed = false, has_destination_port = false;
};

}  // namespace

Options Options::parse(std::span<const std::string> words) {
    Reading reading;
    Options& options = reading.options;
    if (words.empty())
        throw Error{EINVAL, "no command was given", "write one after --: send, replay, stream or measure"};
    if (words[0] == "--help" || words[0] == "-h") return {.help = true};
    const auto* const command = std::ranges::find(command_names, words[0]);
    if (command == std::end(command_names))
        throw Error{EINVAL, format("'{}' is no command, and that comes first", words[0]),
                    detail::suggest(words[0], command_names)};
    options.command = static_cast<Command>(command - command_names);
    const auto hint = [&](std::string_view name, bool has_near_match) {
        for (unsigned other = 0; other < std::size(command_names); ++other) {
            if (detail::has_option(Reading{}.table(static_cast<Command>(other)), name))
                return format("it is for {}", command_names[other]);
        }
        return detail::hint_at_eal_option(name, has_near_match);
    };
    std::vector<std::string> operands;
    detail::parse_options(reading.table(options.command), words.subspan(1), log::user, hint, &operands);
    if (options.help) return options;
    reading.check(operands);
    reading.settle_addresses();
    reading.settle_sizes();
    return options;
}

std::string Options::help_text() {
    Reading reading;
    std::string text =
        "Usage: millrace-gen [EAL options] -- send --rate R [OPTION]...\n"
        "       millrace-gen [EAL options] -- replay FILE [OPTION]...\n"
        "       millrace-gen [EAL options] -- stream FILE --to IP:PORT --payload-bytes N [OPTION]...\n"
        "       millrace-gen [EAL options] -- measure [OPTION]...\n\n"
        "Sends UDP frames, a capture file or any file's bytes, or measures a device's throughput and latency.\n"
        "As in RFC 2544, a size counts the FCS, and a bit rate counts the preamble and the gap too.\n\n" +
        detail::option_help(reading.common()) + "\nFor all but replay:\n" + detail::option_help(reading.addressing());
    for (unsigned command = 0; command < std::size(command_names); ++command)
        text += format("\nFor {}:\n{}", command_names[command],
                       detail::option_help(reading.own(static_cast<Command>(command))));
    return text;
}

}  // namespace millrace::gen
