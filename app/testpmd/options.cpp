#include "options.hpp"

#include <millrace/detail/eal_options.hpp>
#include <millrace/detail/text.hpp>

#include "values.hpp"

namespace millrace::testpmd {

namespace {

using detail::repeatable;
using Table = std::vector<detail::Option>;
using Value = const detail::OptionValue&;

constexpr unsigned last_port = Devices::max_ports - 1;
constexpr unsigned last_socket = 1023;

auto number(auto& into, std::uint64_t least, std::uint64_t most) {
    return [&into, least, most](Value value) { into = value.number(least, most); };
}

auto flag(bool& into, bool to = true) {
    return [&into, to](Value) { into = to; };
}

/// The two halves of "A,B".
std::pair<std::string_view, std::string_view> pair_of(Value value, const char* example) {
    const auto halves = detail::split(value.text, ',');
    if (halves.size() == 2) return {halves[0], halves[1]};
    throw Error{EINVAL, format("{} cannot be '{}'", value.name, value.text), format("write it like {}", example)};
}

[[noreturn]] void refuse_both(std::string_view first, std::string_view second) {
    throw Error{EINVAL, format("{} and {} contradict each other", first, second), "leave one out"};
}

/// For an option that is given once for each port.
template <typename T>
void set_once(std::map<unsigned, T>& settings, unsigned port, const std::type_identity_t<T>& setting, Value value) {
    if (settings.emplace(port, setting).first->second == setting) return;
    throw Error{EINVAL, format("{} is given twice for port {}", value.name, port), "leave one out"};
}

Table session_table(Options& options) {
    ReportOptions& report = options.report;
    return {
        {"-i --interactive", "", "take commands at a prompt", flag(options.interactive)},
        {"-a --auto-start", "", "with -i, forward at once", flag(options.auto_start)},
        repeatable({"--cmdline-file --cmdline-file-noecho", "FILE", "run the commands in this file first",
                    [&](Value value) { options.command_files.emplace_back(value.text); }}),
        {"--eth-peers-configfile", "FILE", "as --eth-peer, for port 0 and up: one address a line",
         [&](Value value) { options.peers_file = value.text; }},
        {"--tx-first", "", "send one burst on each queue before forwarding", flag(options.tx_first)},
        {"--stats-period", "SECONDS", "show statistics this often; without -i, run until a signal",
         [&](Value value) {
             report.period = value.text == "0" ? std::nullopt : std::optional{parse_seconds(value.name, value.text)};
         }},
        {"--stats-format", "text|json", "json: one object a line, and all other output on standard error",
         [&](Value value) {
             report.json = value.choice({"text", "json"}) == 1;
         }},
        repeatable({"--display-xstats", "NAME,...", "extended counters to show with each port's statistics",
                    [&](Value value) {
                        for (const auto name : detail::split(value.text, ',')) {
                            if (!name.empty()) report.periodic_xstats.emplace_back(name);
                        }
                    }}),
        {"-h --help", "", "show these options", flag(options.help)},
    };
}

Table forward_table(ForwardOptions& forward) {
    const auto choose_ports = [&forward](std::vector<unsigned> ports) {
        if (!forward.ports.empty() && forward.ports != ports) refuse_both("--portmask", "--portlist");
        forward.ports = std::move(ports);
    };
    return {
        {"--forward-mode", "MODE",
         "io (the default), mac, macswap, 5tswap, rxonly, txonly, flowgen, csum, icmpecho, shared_rxq",
         [&](Value value) { forward.mode = &find_mode(value.text); }},
        {"--port-topology", "KIND", "paired (the default), chained or loop",
         [&](Value value) {
             forward.topology = static_cast<Topology>(value.choice({"paired", "chained", "loop"}));
         }},
        {"--nb-cores", "N", "lcores that forward (1)", number(forward.cores, 1, max_lcores)},
        {"--coremask", "MASK", "which lcores forward",
         [&](Value value) { forward.lcores = parse_mask_as_list(value.name, value.text); }},
        {"--nb-ports", "N", "ports that forward (all)", number(forward.port_count, 1, Devices::max_ports)},
        {"--portmask", "MASK", "which ports forward",
         [=](Value value) { choose_ports(parse_mask_as_list(value.name, value.text)); }},
        {"--portlist", "LIST", "the same as 0,2-3, in the order in which they pair",
         [=](Value value) { choose_ports(parse_list(value.name, value.text, last_port)); }},
        {"--burst", "N", "packets at a time (32); 0 for the card's best (64)",
         [&](Value value) {
             forward.burst = value.number(0, Stream::largest_burst);
             if (forward.burst == 0) forward.burst = Stream::recommended_burst;
         }},
        {"--no-flush-rx", "", "let the frames of tx_first go on from one start to the next",
         flag(forward.flush_rx, false)},
        repeatable({"--eth-peer", "PORT,MAC", "the destination address of what that port sends",
                    [&](Value value) {
                        const auto [port, address] = pair_of(value, "0,02:00:00:00:00:01");
                        set_once(forward.peers, detail::parse_number("the port of --eth-peer", port, 0, last_port),
                                 MacAddress::parse(address), value);
                    }}),
        {"--record-core-cycles", "", "report the cycles spent on each packet", flag(forward.record_cycles)},
        {"--record-burst-stats", "", "report the sizes of bursts", flag(forward.record_bursts)},
    };
}

Table traffic_table(Traffic& traffic) {
    return {
        {"--txpkts", "BYTES,...", "segments of a generated frame (64); raises the MTU if need be",
         [&](Value value) { traffic.segments = parse_segments(value.name, value.text); }},
        {"--txtimes", "BURST[,PACKET]", "ticks of the card's clock between txonly's bursts, and within one",
         [&](Value value) { traffic.gaps = parse_gaps(value.name, value.text); }},
        {"--tx-ip", "FROM,TO", "its addresses (198.18.0.1,198.18.0.2)",
         [&](Value value) {
             const auto [source, destination] = pair_of(value, "198.18.0.1,198.18.0.2");
             traffic.source = Ipv4Address::parse(source);
             traffic.destination = Ipv4Address::parse(destination);
         }},
        {"--tx-udp", "FROM[,TO]", "its ports (9)",
         [&](Value value) {
             const bool both = value.text.find(',') != std::string_view::npos;
             const auto [source, destination] = both ? pair_of(value, "9,9") : std::pair{value.text, value.text};
             traffic.source_port = detail::parse_number(value.name, source, 0, UINT16_MAX);
             traffic.destination_port = detail::parse_number(value.name, destination, 0, UINT16_MAX);
         }},
        {"--txonly-multi-flow", "", "vary its source address over 256 flows", flag(traffic.multi_flow)},
        {"--txonly-flows", "N", "with that, vary its source port instead, over N flows on each lcore",
         number(traffic.port_flows, 1, Generator::most_port_flows)},
        {"--flowgen-clones", "N", "repeat each frame this often in flowgen mode (0)",
         number(traffic.flowgen_clones, 0, UINT16_MAX)},
        {"--flowgen-flows", "N", "flows in flowgen mode (1024)", number(traffic.flowgen_flows, 1, 1U << 24)},
    };
}

Table port_table(PortOptions& port) {
    const auto enable = [&port](RxOffload offloads) {
        return [&port, offloads](Value) { port.rx_offloads = port.rx_offloads | offloads; };
    };
    const auto print_events = [&port](bool on) {
        return [&port, on](Value value) {
            const std::size_t event = value.choice(
                {"all", "intr_lsc", "unknown", "queue_state", "intr_reset", "vf_mbox", "ipsec", "macsec", "intr_rmv",
                 "dev_probed", "dev_released", "flow_aged", "err_recovering", "recovery_success", "recovery_failed"});
            const bool of_ageing = value.text == "flow_aged";
            if (event <= 1) port.print_link_events = on;
            if (event == 0 || of_ageing) port.print_aged_events = on;
            if (event > 1 && !of_ageing) log::user.notice("{} {} has no effect here", value.name, value.text);
        };
    };
    return {
        {"--rxq", "N", "receive queues on each port (1)", number(port.rx_queues, 0, port.max_queues)},
        {"--txq", "N", "send queues on each port (1)", number(port.tx_queues, 0, port.max_queues)},
        {"--rxd", "N", "descriptors in a receive queue (1024)", number(port.rx_descriptors, 1, port.max_descriptors)},
        {"--txd", "N", "descriptors in a send queue (1024)", number(port.tx_descriptors, 1, port.max_descriptors)},
        {"--max-pkt-len", "BYTES", "the longest frame, with its CRC; sets the MTU, and scatter if need be",
         [&](Value value) { port.mtu = value.number(64, UINT16_MAX) - header_and_crc; }},
        {"--enable-scatter", "", "chain buffers for frames longer than one", enable(RxOffload::scatter)},
        {"--enable-lro", "", "have the card merge TCP segments", enable(RxOffload::tcp_lro)},
        {"--max-lro-pkt-size", "BYTES", "up to this length (that of one frame)",
         [&](Value value) {
             port.max_lro_bytes =
                 value.text == "0" ? std::nullopt : std::optional<unsigned>{value.number(64, UINT16_MAX)};
         }},
        {"--rxpkts", "BYTES,...", "split frames into parts, one for each pool; 0 for a whole buffer",
         [&](Value value) { port.split_lengths = parse_parts(value.name, value.text, 0); }},
        {"--rxoffs", "BYTES,...", "where those start in their buffers (0)",
         [&](Value value) { port.split_offsets = parse_parts(value.name, value.text, 0); }},
        {"--rxq-share", "[=N]", "let a card's ports, or each N of them, share their receive buffers",
         [&](Value value) {
             port.ports_that_share = value.text.empty() ? Devices::max_ports : value.number(0, UINT32_MAX);
         }},
        {"--enable-rx-cksum", "", "have the card check checksums", enable(RxOffload::checksums)},
        {"--enable-rx-timestamp", "", "have it stamp packets", enable(RxOffload::timestamp)},
        {"--enable-hw-vlan-strip", "", "have it take VLAN tags off", enable(RxOffload::vlan_strip)},
        {"--enable-hw-vlan-filter", "", "have it filter VLANs", enable(RxOffload::vlan_filter)},
        {"--enable-hw-vlan", "", "both", enable(RxOffload::vlan_strip | RxOffload::vlan_filter)},
        repeatable({"--rx-offloads", "MASK", "more receive offloads, by DPDK's bits",
                    [=](Value value) { enable(RxOffload{parse_mask(value.name, value.text)})(value); }}),
        {"--tx-offloads", "MASK", "send offloads, by DPDK's bits",
         [&](Value value) { port.tx_offloads = TxOffload{parse_mask(value.name, value.text)}; }},
        {"--enable-metadata", "", "carry meta between flow rules and packets", flag(port.metadata)},
        {"--hairpinq", "N", "hairpin queues on each port, numbered on from the others (0)",
         number(port.hairpins, 0, port.max_queues)},
        {"--hairpin-mode", "MASK",
         "they send on their own port; with bit 0, on the next; with bit 1, on the other of a pair",
         [&](Value value) {
             constexpr std::uint64_t explicit_send_rules = 0x10;  // which are always allowed
             const std::uint64_t mode = parse_mask(value.name, value.text) & ~explicit_send_rules;
             if (mode > 2)
                 throw Error{EINVAL, format("{} cannot be {}", value.name, value.text),
                             "give 0, 1 or 2, with or without 0x10"};
             port.hairpin_peer = static_cast<PortOptions::HairpinPeer>(mode);
         }},
        {"--flow-isolate-all", "", "receive only what flow rules ask for", flag(port.isolate)},
        {"--disable-device-start", "", "leave the ports stopped", flag(port.start, false)},
        {"--disable-flow-flush", "", "keep flow rules when their port stops", flag(port.flush_flows, false)},
        {"--disable-link-check", "", "do not look at the links after a start", flag(port.check_link, false)},
        {"--no-lsc-interrupt", "", "do not print a link's changes", flag(port.print_link_events, false)},
        repeatable(
            {"--print-event", "EVENT", "intr_lsc, flow_aged or all: print them (the default)", print_events(true)}),
        repeatable({"--mask-event", "EVENT", "intr_lsc, flow_aged or all: do not", print_events(false)}),
    };
}

Table rss_table(PortOptions& port) {
    const auto hash = [&port](HashType types) {
        return [&port, types](Value) {
            const HashType before = port.hash_types.value_or(types);
            if ((before == HashType::none) != (types == HashType::none))
                refuse_both("--disable-rss", "--enable-rss or --rss-*");
            port.hash_types = before | types;
        };
    };
    return {
        {"--rss-ip", "", "spread frames by their IP addresses (the default)", hash(HashType::ip)},
        {"--rss-udp", "", "spread them by their UDP ports too", hash(HashType::ip | HashType::udp)},
        {"--disable-rss", "", "do not spread them", hash(HashType::none)},
        {"--enable-rss", "", "hash them even for a single queue",
         [=, &port](Value value) {
             hash(HashType::ip)(value);
             port.always_hash = true;
         }},
        {"--rx-mq-mode", "MASK", "without bit 0, the same as --disable-rss",
         [&](Value value) { port.allow_rss = (parse_mask(value.name, value.text) & 1) != 0; }},
    };
}

// NVIDIA's reports leave the brackets out. DPDK then takes any numbers, so they may name ports that are not there.
void choose_sockets(PoolOptions& pool, Value value) {
    if (value.text.find('(') != std::string_view::npos) {
        for (const auto& pair : parse_tuples(value.name, value.text, 2))
            set_once(pool.port_sockets, pair[0], pair[1], value);
        return;
    }
    const auto numbers = detail::split(value.text, ',');
    if (numbers.size() % 2 != 0) {
        throw Error{EINVAL, format("{} cannot be '{}'", value.name, value.text), "write it like (0,0),(1,1)"};
    }
    for (std::size_t i = 0; i < numbers.size(); i += 2) {
        set_once(pool.optional_port_sockets, detail::parse_number(value.name, numbers[i], 0, last_port),
                 detail::parse_number(value.name, numbers[i + 1], 0, last_socket), value);
    }
}

Table pool_table(PoolOptions& pool) {
    return {
        {"--total-num-mbufs", "N", "packets in a pool (as many as are needed)",
         number(pool.packets, 1, MempoolConfig::max_elements)},
        {"--max-num-mbufs", "N", "let a pool grow to this many, as it runs low",
         number(pool.grow_to, 1, MempoolConfig::max_elements)},
        {"--mbcache", "N", "packets that an lcore keeps to itself (250)",
         number(pool.cache_size, 0, MempoolConfig::max_cache_size)},
        {"--mbuf-size", "BYTES,...", "of a buffer, with 128 of headroom (2176); more sizes make pools for --rxpkts",
         [&](Value value) { pool.buffer_bytes = parse_parts(value.name, value.text, Mbuf::default_headroom + 64); }},
        {"--socket-num", "NODE", "where the pool lies (one on each port's node)", number(pool.socket, 0, last_socket)},
        repeatable({"--port-numa-config", "(PORT,NODE),...", "the same for single ports",
                    [&](Value value) { choose_sockets(pool, value); }}),
    };
}

Table table_for(Options& options) {
    Table all;
    for (const Table& part :
         {session_table(options), forward_table(options.forward), traffic_table(options.forward.traffic),
          port_table(options.port), rss_table(options.port), pool_table(options.pool), foreign_options()}) {
        all.insert(all.end(), part.begin(), part.end());
    }
    return all;
}

}  // namespace

MacAddress ForwardOptions::peer(unsigned port) const {
    const auto found = peers.find(port);
    if (found != peers.end()) return found->second;
    return port < listed_peers.size() ? listed_peers[port]
                                      : MacAddress{{2, 0, 0, 0, 0, static_cast<std::uint8_t>(port)}};
}

void ForwardOptions::check_traffic() const {
    constexpr unsigned timed = shortest_frame + sizeof(Generator::TimeMark);
    if (mode == &txonly_mode && traffic.gaps[0] != 0 && traffic.segments[0] < timed)
        throw Error{EINVAL, "txtimes need room for the time in the first segment",
                    format("give txpkts {} at least", timed)};
    if (generated_length() >= shortest_frame) return;
    throw Error{EINVAL,
                format("txpkts of {} bytes leave flowgen no room for its headers and the CRC", traffic.length()),
                format("give {} at least", traffic.length() + shortest_frame - generated_length())};
}

Options parse_options(std::span<const std::string> words) {
    Options options;
    detail::parse_options(table_for(options), words, log::user, detail::hint_at_eal_option);
    if (options.port.split_lengths.size() < 2 &&
        options.port.split_lengths.size() + options.port.split_offsets.size() != 0)
        log::user.warning("frames are not split, as that takes two lengths or more; write them like --rxpkts=64,0");
    if (options.tx_first && options.interactive && !options.auto_start) {
        throw Error{EINVAL, "--tx-first does nothing with -i alone", "add -a, or type: start tx_first"};
    }
    return options;
}

std::string options_help() {
    Options unused;
    return "testpmd options, after --:\n" + detail::option_help(table_for(unused));
}

}  // namespace millrace::testpmd
