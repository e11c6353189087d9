#include "options.hpp"

#include <millrace/detail/options.hpp>
#include <millrace/error.hpp>
#include <millrace/headers.hpp>

namespace millrace::capture {

namespace {

using Value = const detail::OptionValue&;

constexpr unsigned longest_datagram = 65507;

struct Reading {
    Options options;
    bool has_mode = false;
    bool has_sequence_offset = false;

    SequenceField& sequence() { return options.sequence ? *options.sequence : options.sequence.emplace(); }

    std::vector<detail::Option> table() {
        const auto number = [](auto& into, std::uint64_t least, std::uint64_t most) {
            return [&into, least, most](Value value) { into = value.number(least, most); };
        };
        const auto text = [](std::string& into) { return [&into](Value value) { into = value.text; }; };
        return {
            {"--udp-port", "P", "the stream's destination port", number(options.udp_port, 1, UINT16_MAX)},
            {"--ip", "ADDR", "its destination, IPv4 or IPv6; a multicast group is joined", text(options.address)},
            {"--source", "ADDR", "its only sender", text(options.source)},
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
            {"--out", "FILE", "where to write; separate also writes FILE.headers", text(options.out)},
            {"--overwrite --force", "", "replace the file if it exists", [&](Value) { options.overwrite = true; }},
            {"--count", "N", "stop after this many packets", number(options.count, 1, UINT64_MAX)},
            {"--seconds", "S", "stop after this long", [&](Value value) { options.seconds.emplace(value.seconds()); }},
            {"--sequence-offset", "N", "report gaps in the numbers found this far into each datagram",
             [&](Value value) {
                 sequence().offset = value.number(0, longest_datagram);
                 has_sequence_offset = true;
             }},
            {"--sequence-bytes", "N", "their size (4)", [&](Value value) { sequence().bytes = value.number(1, 8); }},
            {"--sequence-order", "ORDER", "big (the default) or little",
             [&](Value value) {
                 sequence().little_endian = value.choice({"big", "little"}) == 1;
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

bool is_ipv6(const std::string& address) { return address.find(':') != std::string::npos; }

void read_addresses(Options& options) {
    options.ipv6 = options.ipv6 || is_ipv6(options.address) || is_ipv6(options.source);
    const auto is_multicast = [&](const std::string& text) {
        if (text.empty()) return false;
        if (options.ipv6 != is_ipv6(text)) {
            throw Error{EINVAL, format("'{}' is not IPv6, as the rest of the stream is", text), "use one IP version"};
        }
        return options.ipv6 ? Ipv6Address::parse(text).bytes[0] == 0xff : Ipv4Address::parse(text).bytes[0] >> 4 == 0xe;
    };
    options.multicast = is_multicast(options.address);
    if (is_multicast(options.source)) {
        throw Error{EINVAL, format("the group {} cannot be a sender", options.source), "give it as --ip"};
    }
}

void check_sequence(const Options& options) {
    if (!options.sequence || !options.payload_bytes) return;
    const unsigned datagram = options.header_bytes + *options.payload_bytes;
    if (options.sequence->offset + options.sequence->bytes <= datagram) return;
    throw Error{EINVAL, format("the sequence number lies past the end of a datagram of {} bytes", datagram),
                "count --sequence-offset from the end of the UDP header"};
}

}  // namespace

Options parse_options(std::span<const std::string> words) {
    Reading reading;
    Options& options = reading.options;
    detail::parse_options(reading.table(), words);
    if (options.help) return options;
    require(options.udp_port != 0, "--udp-port", "9999");
    require(reading.has_mode, "--mode", "strip");
    require(!options.out.empty(), "--out", "FILE");
    require(options.mode != Mode::padded || options.payload_bytes, "--payload-bytes", "1024");
    require(!options.sequence || reading.has_sequence_offset, "--sequence-offset", "0");
    if (options.out == "-")
        throw Error{EINVAL, "standard output is for the report", "give --out a file or a named pipe"};
    read_addresses(options);
    check_sequence(options);
    return options;
}

std::string options_help() {
    return "Usage: millrace-capture [EAL options] -- --udp-port P --mode MODE --out FILE [OPTION]...\n\n"
           "Writes a UDP stream to a file, and leaves all other traffic to the kernel.\n\n" +
           detail::option_help(Reading{}.table());
}

}  // namespace millrace::capture
