#include "options.hpp"

#include <charconv>

#include <millrace/detail/eal_options.hpp>
#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>

namespace millrace::testpmd {

namespace {

using detail::OptionValue;

constexpr unsigned max_queues = 65535;
constexpr unsigned max_descriptors = 1U << 24;
// As in DPDK, --max-pkt-len counts the Ethernet header and the frame check sequence.
constexpr unsigned header_and_crc = 18;

const Mode* find_mode(std::string_view name) {
    std::vector<std::string_view> names;
    for (const Mode& mode : all_modes()) {
        if (mode.name == name) return &mode;
        names.push_back(mode.name);
    }
    throw Error{EINVAL, format("there is no forwarding mode '{}'", name), detail::suggest(name, names)};
}

// DPDK reads these as hexadecimal, with or without the 0x.
template <typename Set>
Set mask(const OptionValue& value) {
    const bool marked = value.text.starts_with("0x") || value.text.starts_with("0X");
    if (const auto bits = detail::to_number(format("{}{}", marked ? "" : "0x", value.text))) return Set{*bits};
    throw Error{EINVAL, format("{} cannot be '{}'", value.name, value.text), "give a hexadecimal mask, such as 0xe"};
}

std::chrono::duration<double> seconds(const OptionValue& value) {
    double number = 0;
    const char* const end = value.text.data() + value.text.size();
    if (std::from_chars(value.text.data(), end, number).ptr == end && number >= 0.001 && number <= 1e6) {
        return std::chrono::duration<double>{number};
    }
    throw Error{EINVAL, format("{} cannot be '{}'", value.name, value.text), "give seconds, from 0.001 to 1000000"};
}

std::vector<detail::Option> table_for(Options& options) {
    const auto number = [](auto& into, std::uint64_t least, std::uint64_t most) {
        return [&into, least, most](const OptionValue& value) { into = value.number(least, most); };
    };
    const auto set = [](auto& into, auto to) { return [&into, to](const OptionValue&) { into = to; }; };
    return {
        {"--forward-mode", "MODE", "io (the default), mac, rxonly or txonly",
         [&](const OptionValue& value) { options.mode = find_mode(value.text); }},
        {"--nb-cores", "N", "lcores that forward (1)", number(options.cores, 1, max_lcores)},
        {"--burst", "N", "packets at a time (32)", number(options.burst, 1, Stream::largest_burst)},
        {"--stats-period", "SECONDS", "show statistics this often, and run until a signal",
         [&](const OptionValue& value) { options.stats_period = seconds(value); }},
        {"--rxq", "N", "receive queues on each port (1)", number(options.rx_queues, 0, max_queues)},
        {"--txq", "N", "send queues on each port (1)", number(options.tx_queues, 0, max_queues)},
        {"--rxd", "N", "descriptors in a receive queue (1024)", number(options.rx_descriptors, 1, max_descriptors)},
        {"--txd", "N", "descriptors in a send queue (1024)", number(options.tx_descriptors, 1, max_descriptors)},
        {"--max-pkt-len", "BYTES", "the longest frame, with its CRC; sets the MTU, and scatter if need be",
         [&](const OptionValue& value) { options.mtu = value.number(64, UINT16_MAX) - header_and_crc; }},
        {"--enable-scatter", "", "chain buffers for frames longer than one", set(options.scatter, true)},
        {"--rx-offloads", "MASK", "receive offloads, by DPDK's bits",
         [&](const OptionValue& value) { options.rx_offloads = mask<RxOffload>(value); }},
        {"--tx-offloads", "MASK", "send offloads, by DPDK's bits",
         [&](const OptionValue& value) { options.tx_offloads = mask<TxOffload>(value); }},
        {"--rss-ip", "", "spread frames by their IP addresses (the default)", [](const OptionValue&) {}},
        {"--rss-udp", "", "spread them by their UDP ports too", set(options.hash_types, HashType::ip | HashType::udp)},
        {"--total-num-mbufs", "N", "packets in the pool (as many as are needed)",
         number(options.packets, 1, MempoolConfig::max_elements)},
        {"--mbcache", "N", "packets that an lcore keeps to itself (250)",
         number(options.cache_size, 0, MempoolConfig::max_cache_size)},
        {"--mbuf-size", "BYTES", "of a buffer, with 128 of headroom (2176)",
         number(options.buffer_bytes, Mbuf::default_headroom + 64, UINT16_MAX)},
        {"-h --help", "", "show these options", set(options.help, true)},
    };
}

}  // namespace

Options parse_options(std::span<const std::string> words) {
    Options options;
    detail::parse_options(table_for(options), words, log::user, detail::hint_at_eal_option);
    for (const auto& [needed, count, flag] : {std::tuple{options.mode->receives, options.rx_queues, "--rxq"},
                                              std::tuple{options.mode->sends, options.tx_queues, "--txq"}}) {
        if (!needed || count != 0) continue;
        throw Error{EINVAL, format("the {} mode cannot work with {}=0", options.mode->name, flag), "give 1 or more"};
    }
    return options;
}

std::string options_help() {
    Options unused;
    return "testpmd options, after --:\n" + detail::option_help(table_for(unused));
}

}  // namespace millrace::testpmd
