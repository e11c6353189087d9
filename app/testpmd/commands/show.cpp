// Showing and clearing counters and settings.
#include "commands/commands.hpp"
#include "report/configuration.hpp"
#include "report/statistics.hpp"

namespace millrace::testpmd {

namespace {

std::string joined(std::span<const unsigned> numbers, const char* separator) {
    std::string text;
    for (const unsigned number : numbers) text += format("{}{}", text.empty() ? "" : separator, number);
    return text;
}

void show_summary(Testpmd& testpmd, Args args) {
    const auto ports = testpmd.ports.select(args[0]);
    print("Number of available ports: {}", testpmd.ports.all().size());
    print("Port MAC Address       Name         Driver         Status   Link");
    for (const TestPort* port : ports) print_port_summary(*port);
}

void show_devices(Testpmd& testpmd, Args args) {
    for (const TestPort* port :
         args[0] == "all" ? testpmd.ports.all() : Ports::Selection{&testpmd.ports.named(args[0])}) {
        const DeviceInfo& info = port->info();
        print("\n{0:*<21} Infos for device {1} {0:*<21}", "", info.name);
        print("Driver name: {}\nDevargs: {}\nConnect to socket: {}", info.driver, info.arguments, info.socket);
        print("\n\tPort id: {:<2}\n\tMAC address: {}\n\tDevice name: {}", port->id(), port->mac_address().to_string(),
              info.name);
    }
}

void show_used_descriptors(TestPort& port, Args args) {
    const unsigned queue = args.number(2);
    print("Used desc count = {}", args[1] == "rxq" ? port.rx(queue).waiting() : port.tx(queue).in_flight());
}

void show_descriptor(TestPort& port, Args args) {
    const bool rx = args[1] == "rxq";
    const unsigned queue = args.number(2), offset = args.number(3);
    const unsigned size = rx ? port.rx(queue).descriptors() : port.tx(queue).descriptors();
    if (offset >= size) {
        throw Error{EINVAL, format("Invalid input: queue id = {}, desc id = {}", queue, offset),
                    size == 0 ? "start the port" : format("give 0 to {}", size - 1)};
    }
    if (rx) return print("Desc status = {}", offset < port.rx(queue).waiting() ? "DONE" : "AVAILABLE");
    port.tx(queue).cleanup();
    print("Desc status = {}", offset < port.tx(queue).in_flight() ? "FULL" : "DONE");
}

void clear_counters(TestPort& port, Args args) {
    port.reset_stats();
    port.at_start = {};
    port.last_shown.reset();
    port.losses_reported.clear();
    if (args[0] == "stats") print("\n  NIC statistics for port {} cleared", port.id());
}

auto show_counters(auto print_one) {
    return [print_one](Testpmd& testpmd, Args args) {
        for (TestPort* port : testpmd.ports.select(args[0])) print_one(*port, testpmd.options.report);
    };
}

}  // namespace

Commands show_commands() {
    return {
        {"show port stats <ports>", "counters, and rates since they were last shown",
         show_counters(print_port_statistics)},
        {"show port xstats <ports>", "every counter: by queue, by reason for dropping, and the card's own",
         show_counters(print_extended_statistics)},
        {"show port info <ports>", "the link, the settings and the limits",
         on_ports(0, [](TestPort& port, Args) { print_port_info(port); })},
        {"show port summary <ports>", "one line for each port", show_summary},
        {"show device info <device>", "the device of that name, or all", show_devices},
        {"show rxq|txq info <port> <queue:0-65535>", "one queue of a started port",
         on_ports(1, [](TestPort& port, Args args) { print_queue_info(port, direction_of(args[0]), args.number(2)); })},
        {"show port <port> rxq|txq <queue:0-65535> desc used count", "frames that wait in a queue",
         live(on_ports(0, show_used_descriptors))},
        {"show port <port> rxq|txq <queue:0-65535> desc <offset:0-65535> status",
         "one descriptor, counted from the oldest", live(on_ports(0, show_descriptor))},
        {"show fwd stats all", "what has been forwarded since start",
         [](Testpmd& testpmd, Args) { print_forward_statistics(testpmd); }},
        {"show config fwd", "which lcore forwards from which queue to which",
         [](Testpmd& testpmd, Args) {
             print_layout(testpmd, Layout::plan(testpmd.eal, testpmd.options, testpmd.ports));
         }},
        {"show config rxtx", "queues, descriptors and offloads", [](Testpmd& testpmd, Args) { print_queues(testpmd); }},
        {"show config cores", "the lcores that can forward",
         [](Testpmd& testpmd, Args) {
             print("List of forwarding lcores:  {}",
                   joined(forwarding_lcores(testpmd.eal, testpmd.options.forward), "  "));
         }},
        {"show config txpkts", "the segments of a generated frame",
         [](Testpmd& testpmd, Args) {
             const auto& segments = testpmd.options.forward.traffic.segments;
             print("Number of segments: {}\nSegment sizes: {}\nSplit packet: off", segments.size(),
                   joined(segments, ","));
         }},
        {"show config rxpkts|rxoffs", "the parts of a received frame",
         [](Testpmd& testpmd, Args args) {
             const bool sizes = args[0] == "rxpkts";
             const auto& parts = sizes ? testpmd.options.port.split_lengths : testpmd.options.port.split_offsets;
             print("Number of {}: {}", sizes ? "segments" : "offsets", parts.size());
             if (!parts.empty()) print("Segment {}: {}", sizes ? "sizes" : "offsets", joined(parts, ","));
         }},
        {"show config txtimes", "the gaps between generated frames",
         [](Testpmd& testpmd, Args) {
             const auto gaps = testpmd.options.forward.traffic.gaps;
             print("Interburst gap: {}\nIntraburst gap: {}", gaps[0], gaps[1]);
         }},
        {"read_clock <port>", "the clock that stamps packets",
         on_ports(0, [](TestPort& port, Args) { print("Port {}: clock {}", port.id(), port.clock().now); })},
        {"clear port stats|xstats <ports>", "set the port's counters, of both kinds, to 0",
         on_ports(1, clear_counters)},
        {"clear fwd stats all", "set the forward statistics to 0",
         [](Testpmd& testpmd, Args) { testpmd.forwarding.clear_statistics(); }},
    };
}

}  // namespace millrace::testpmd
