// Work that the card takes over: offloads by name, VLAN tags, checksums and segmentation.
#include "commands/commands.hpp"

namespace millrace::testpmd {

namespace {

// Of a PortConfig or a QueueConfig.
RxOffload& offloads_in(auto& config, RxOffload /*kind*/) { return config.rx_offloads; }
TxOffload& offloads_in(auto& config, TxOffload /*kind*/) { return config.tx_offloads; }

template <typename Set>
void switch_offload(TestPort& port, Set offload, bool on) {
    Ports::reconfigure(port, [&](PortConfig& config) {
        Set& set = offloads_in(config, offload);
        set = on ? set | offload : without(set, offload);
        // As in DPDK, the port's setting replaces those of its queues.
        for (auto* each : {&config.each_rx_queue, &config.each_tx_queue}) {
            for (QueueConfig& own : *each) offloads_in(own, offload) = without(offloads_in(own, offload), offload);
        }
    });
}

template <typename Set>
void switch_queue_offload(TestPort& port, unsigned queue, Set offload, bool on) {
    PortConfig config = port.config();
    if (const Set everywhere = offloads_in(config, offload); !on && has(everywhere, offload)) {
        throw Error{
            EINVAL,
            format("{} is on for all of port {}", to_string(without(offload, without(offload, everywhere))), port.id()),
            "turn it off for the port, and on for the queues that are to have it"};
    }
    port.change_queue(std::is_same_v<Set, RxOffload> ? Direction::rx : Direction::tx, queue, [&](QueueConfig& own) {
        Set& set = offloads_in(own, offload);
        set = on ? set | offload : without(set, offload);
    });
}

/// Every offload that has a name, whether or not a card of ours has it.
template <typename Set>
std::map<std::string, Set, std::less<>> named_offloads() {
    std::map<std::string, Set, std::less<>> named;
    for (unsigned bit = 0; bit < 32; ++bit) named[to_string(Set{1ULL << bit})] = Set{1ULL << bit};
    std::erase_if(named, [](const auto& each) { return each.first.starts_with("0x"); });
    return named;
}

template <typename Set>
std::string offload_names() {
    std::string names = "all";
    for (const auto& [name, offload] : named_offloads<Set>()) names += format("|{}", name);
    return names;
}

template <typename Set>
Set offload_named(std::string_view name, Set all) {
    return name == "all" ? all : named_offloads<Set>().find(name)->second;
}

template <typename Set>
Command offload_command(const char* way, Set DeviceInfo::*supported) {
    return {format("port config <ports> {}_offload {} on|off", way, offload_names<Set>()),
            "an offload of a stopped port", on_ports(0, [supported](TestPort& port, Args args) {
                switch_offload(port, offload_named(args[1], port.info().*supported), args.on(2));
            })};
}

template <typename Set>
Command queue_offload_command(const char* way, Set DeviceInfo::*supported) {
    return {format("port <port> {0}q <queue:0-65535> {0}_offload {1} on|off", way, offload_names<Set>()),
            "an offload of one queue of a stopped port", on_ports(0, [supported](TestPort& port, Args args) {
                switch_queue_offload(port, args.number(1), offload_named(args[2], port.info().*supported), args.on(3));
            })};
}

template <typename Set>
std::string capitals(Set offloads) {
    std::string text = offloads == Set::none ? "" : format(" {}", to_string(offloads));
    std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return text;
}

void show_offloads(TestPort& port, Args args) {
    const bool rx = direction_of(args[1]) == Direction::rx;
    const char* const way = rx ? "Rx" : "Tx";
    const auto names = [rx](const auto& config) {
        return rx ? capitals(config.rx_offloads) : capitals(config.tx_offloads);
    };
    if (args[2] == "capabilities") {
        const DeviceInfo& info = port.info();
        const QueueConfig per_queue{.rx_offloads = info.rx_queue_offloads, .tx_offloads = info.tx_queue_offloads};
        const QueueConfig per_port{.rx_offloads = without(info.rx_offloads, info.rx_queue_offloads),
                                   .tx_offloads = without(info.tx_offloads, info.tx_queue_offloads)};
        return print("{} Offloading Capabilities of port {} :\n  Per Queue :{}\n  Per Port  :{}\n", way, port.id(),
                     names(per_queue), names(per_port));
    }
    const PortConfig config = port.config();
    const Direction direction = direction_of(args[1]);
    print("{} Offloading Configuration of port {} :\n  Port :{}", way, port.id(), names(config));
    for (unsigned i = 0; i < port.queue_count(direction); ++i)
        print("  Queue[{:2}] :{}", i, names(config.of_queue(direction, i)));
    print("");
}

// Scripts change these on a running port, and the queues are built for them, so the port is restarted.
void while_stopped(TestPort& port, const std::function<void()>& change) {
    const bool was_started = port.started();
    port.stop();
    try {
        change();
    } catch (const Error&) {
        if (was_started) port.start();
        throw;
    }
    if (was_started) port.start();
}

void set_vlan_offload(TestPort& port, Args args) {
    const RxOffload offload = args[0] == "strip" ? RxOffload::vlan_strip : RxOffload::vlan_filter;
    const PortConfig config = port.config();
    const auto has_own = [&](const QueueConfig& own) { return has(own.rx_offloads, offload); };
    if (has(config.rx_offloads, offload) == args.on(1) && std::ranges::none_of(config.each_rx_queue, has_own)) return;
    while_stopped(port, [&] { switch_offload(port, offload, args.on(1)); });
}

void strip_on_queue(Testpmd& testpmd, Args args) {
    const auto numbers = detail::split(args[1], ',');
    if (numbers.size() != 2) throw Error{EINVAL, "vlan set stripq needs a port and a queue", "give them as 0,1"};
    TestPort& port = testpmd.ports.at(detail::parse_number("a port", numbers[0], 0, UINT16_MAX));
    const unsigned queue = detail::parse_number("a queue", numbers[1], 0, UINT16_MAX);
    while_stopped(port, [&] { switch_queue_offload(port, queue, RxOffload::vlan_strip, args.on(0)); });
}

void refuse_qinq(TestPort& /*unused*/, Args args) {
    if (args.on(1))
        throw Error{ENOTSUP, format("vlan {} needs QinQ offload, which Millrace lacks", args[0]), "leave it off"};
}

void set_tag(TestPort& port, std::optional<std::uint16_t> tag) {
    switch_offload(port, TxOffload::vlan_insert, tag.has_value());
    port.vlan = tag;
}

constexpr std::tuple<std::string_view, const char*, TxOffload> checksum_kinds[] = {
    {"ip", "IP", TxOffload::ipv4_checksum},
    {"udp", "UDP", TxOffload::udp_checksum},
    {"tcp", "TCP", TxOffload::tcp_checksum},
    {"sctp", "SCTP", TxOffload{1U << 4}},
    {"outer-ip", "Outer-Ip", TxOffload::outer_ipv4_checksum},
    {"outer-udp", "Outer-Udp", TxOffload{1U << 20}},
};

void show_checksums(TestPort& port, Args /*unused*/) {
    print("Parse tunnel is {}", on_off(port.checksums.parse_tunnel));
    for (const auto& [word, label, offload] : checksum_kinds) {
        print("{} checksum offload is {}", label, has(port.config().tx_offloads, offload) ? "hw" : "sw");
    }
}

void set_checksum(TestPort& port, Args args) {
    for (const auto& [word, label, offload] : checksum_kinds) {
        if (word == args[0]) switch_offload(port, offload, args[1] == "hw");
    }
    show_checksums(port, args);
}

void set_parse_tunnel(TestPort& port, Args args) {
    port.checksums.parse_tunnel = args.on(1);
    show_checksums(port, args);
}

void show_segmentation(TestPort& port, Args args) {
    const bool tunnel = args[0] != "tso";
    const unsigned size = tunnel ? port.checksums.tunnel_segment_size : port.checksums.segment_size;
    if (size == 0) return print("TSO for {}tunneled packets is disabled", tunnel ? "" : "non-");
    print("TSO segment size for {}tunneled packets is {}", tunnel ? "" : "non-", size);
    if (tunnel && !port.checksums.parse_tunnel) print("It also needs: csum parse-tunnel on {}", port.id());
}

void set_segmentation(TestPort& port, Args args) {
    const bool tunnel = args[0] != "tso";
    const TxOffload geneve =
        has(port.info().tx_offloads, TxOffload::geneve_segmentation) ? TxOffload::geneve_segmentation : TxOffload::none;
    switch_offload(
        port,
        tunnel ? TxOffload::vxlan_segmentation | TxOffload::gre_segmentation | geneve : TxOffload::tcp_segmentation,
        args.number(1) != 0);
    (tunnel ? port.checksums.tunnel_segment_size : port.checksums.segment_size) = args.number(1);
    show_segmentation(port, args);
}

}  // namespace

Commands offload_commands() {
    return {
        offload_command("rx", &DeviceInfo::rx_offloads),
        offload_command("tx", &DeviceInfo::tx_offloads),
        queue_offload_command("rx", &DeviceInfo::rx_queue_offloads),
        queue_offload_command("tx", &DeviceInfo::tx_queue_offloads),
        {"show port <port> rx_offload|tx_offload capabilities|configuration",
         "the offloads that it has, or that are on", on_ports(0, show_offloads)},
        {"vlan set strip|filter on|off <port>", "take tags off, or filter by them; a started port is restarted",
         live(on_ports(2, set_vlan_offload))},
        {"vlan set stripq on|off <port,queue>", "take tags off on one queue; a started port is restarted",
         live(strip_on_queue)},
        {"vlan set extend|qinq_strip on|off <port>", "can only be off", on_ports(2, refuse_qinq)},
        {"tx_vlan set <port> <tag:0-65535>", "tag what a stopped port will send, in all modes but io and icmpecho",
         on_ports(0, [](TestPort& port, Args args) { set_tag(port, args.number(1)); })},
        {"tx_vlan reset <port>", "do so no more",
         on_ports(0, [](TestPort& port, Args) { set_tag(port, std::nullopt); })},
        {"csum set ip|udp|tcp|sctp|outer-ip|outer-udp hw|sw <port>",
         "who computes that checksum in csum mode, for what a stopped port will send", on_ports(2, set_checksum)},
        {"csum parse-tunnel|parse_tunnel on|off <port>", "work on the packet inside a tunnel too",
         live(on_ports(2, set_parse_tunnel))},
        {"csum mac-swap on|off <port>", "rewrite the Ethernet addresses as mac mode does (on)",
         live(on_ports(1, [](TestPort& port, Args args) { port.checksums.rewrite_addresses = args.on(0); }))},
        {"csum show <port>", "these settings", on_ports(0, show_checksums)},
        {"tso|tunnel_tso set <bytes:0-65535> <port>",
         "in csum mode, have a stopped port cut TCP to this size; 0 for off", on_ports(2, set_segmentation)},
        {"set port <port> gro|gso off", "as they always are", on_ports(0, [](TestPort&, Args) {})},
        {"tso|tunnel_tso show <port>", "that size", on_ports(1, show_segmentation)},
    };
}

}  // namespace millrace::testpmd
