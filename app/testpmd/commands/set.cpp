// How to forward.
#include "commands/commands.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

void require_not_forwarding(const Testpmd& testpmd) {
    if (testpmd.forwarding.running()) throw Error{EBUSY, "Please stop forwarding first", "type: stop"};
}

/// A handler that changes who forwards what. The change stands only if those lcores and ports exist.
auto replan(std::function<void(ForwardOptions&, Args)> change, bool of_cores) {
    return [change = std::move(change), of_cores](Testpmd& testpmd, Args args) {
        require_not_forwarding(testpmd);
        ForwardOptions wanted = testpmd.options.forward;
        change(wanted, args);
        forwarding_lcores(testpmd.eal, wanted);
        const std::size_t ports = forwarding_ports(wanted, testpmd.ports).size();
        testpmd.options.forward = wanted;
        print("Number of forwarding {} set to {}", of_cores ? "cores" : "ports",
              of_cores ? wanted.core_count() : ports);
    };
}

std::vector<unsigned> mask_or_list(Args args, unsigned most) {
    return args[0].ends_with("mask") ? parse_mask_as_list(args[0], args[1]) : parse_list(args[0], args[1], most);
}

void choose_cores(ForwardOptions& options, Args args) {
    options.lcores = mask_or_list(args, max_lcores - 1);
    options.cores.reset();
}

void choose_ports(ForwardOptions& options, Args args) {
    options.ports = mask_or_list(args, Devices::max_ports - 1);
    options.port_count.reset();
}

void set_mode(Testpmd& testpmd, Args args) {
    testpmd.options.forward.mode = &find_mode(args[0]);
    print("Set {} packet forwarding mode{}", args[0], args[1].empty() ? "" : " with retry");
    if (testpmd.forwarding.running()) print("It takes effect at the next start");
}

void set_burst(Testpmd& testpmd, Args args) {
    testpmd.options.forward.burst = args.number(0) != 0 ? args.number(0) : Stream::recommended_burst;
    print("Number of packets per burst set to {}", testpmd.options.forward.burst);
}

void set_segments(Testpmd& testpmd, Args args) {
    ForwardOptions wanted = testpmd.options.forward;
    wanted.traffic.segments = parse_segments("txpkts", args[0]);
    if (testpmd.forwarding.running()) {
        wanted.mode = &testpmd.forwarding.mode();
        wanted.check_traffic();
    }
    testpmd.options.forward.traffic = wanted.traffic;
}

void set_times(Testpmd& testpmd, Args args) {
    require_not_forwarding(testpmd);
    testpmd.options.forward.traffic.gaps = parse_gaps("txtimes", args[0]);
}

void set_split(Testpmd& testpmd, Args args) {
    PortOptions& port = testpmd.options.port;
    (args[0] == "rxpkts" ? port.split_lengths : port.split_offsets) = parse_parts(args[0], args[1], 0);
    if (std::ranges::any_of(testpmd.ports.all(), &Port::started)) print("It takes effect at the next port start");
}

void set_defaults(ForwardOptions& options, Args /*unused*/) {
    options.lcores.clear();
    options.cores.reset();
    options.ports.clear();
    options.port_count.reset();
    options.peers.clear();
    options.listed_peers.clear();
}

void set_verbose(Testpmd& testpmd, Args args) {
    const unsigned before = std::exchange(testpmd.options.forward.verbose, args.number(0));
    print("Change verbose level from {} to {}", before, args.number(0));
}

void set_peer(Testpmd& testpmd, Args args) {
    testpmd.options.forward.peers[testpmd.ports.at(args.number(0)).id()] = MacAddress::parse(args[1]);
}

void set_log_level(Testpmd& /*unused*/, Args args) {
    log::set_level(static_cast<log::Level>(args.number(1)), args[0] == "global" ? "*" : args[0]);
}

auto toggle(bool ForwardOptions::*member) {
    return live([member](Testpmd& testpmd, Args args) { testpmd.options.forward.*member = args.on(0); });
}

}  // namespace

Commands set_commands() {
    const std::string burst = format("<packets:1-{}>", Stream::largest_burst);
    return {
        {format("set fwd {} [retry]", detail::join(mode_names(), "|")),
         "the forwarding mode; every mode retries what a full queue does not take", set_mode},
        {"set nbcore <count:1-1024>", "how many lcores forward",
         replan([](ForwardOptions& options, Args args) { options.cores = args.number(0); }, true)},
        {"set coremask|corelist <lcores>", "which lcores forward: a mask, or a list like 1,3-4",
         replan(choose_cores, true)},
        {"set nbport <count:1-64>", "how many ports forward",
         replan([](ForwardOptions& options, Args args) { options.port_count = args.number(0); }, false)},
        {"set portmask|portlist <which>", "which ports forward: a mask, or a list in the order in which they pair",
         replan(choose_ports, false)},
        {"set burst " + burst, "how many packets to move at a time", live(set_burst)},
        {format("port config all burst <packets:0-{}>", Stream::largest_burst), "the same; 0 for the card's best",
         live(set_burst)},
        {"set burst tx delay <microseconds:0-4294967295> retry <times:0-4294967295>",
         "no effect: every mode retries until the queue takes the packets",
         [](Testpmd&, Args args) {
             no_effect(args, "every mode retries at its next turn, until the queue takes the packets");
         }},
        {"set default", "one lcore, all ports and their first peers", replan(set_defaults, true)},
        {"set txpkts <lengths>", "the segments of a generated frame, like 64 or 128,1024", live(set_segments)},
        {format("set txonly-flows <flows:1-{}>", Generator::most_port_flows), "as --txonly-flows",
         live([](Testpmd& testpmd, Args args) { testpmd.options.forward.traffic.port_flows = args.number(0); })},
        {"set txtimes <gaps>", "as --txtimes", set_times},
        {"set rxpkts|rxoffs <bytes>", "as --rxpkts and --rxoffs", set_split},
        {"set txsplit off", "as it always is", [](Testpmd&, Args) {}},
        {"set eth-peer <port> <mac>", "the destination address of what the port sends", live(set_peer)},
        {"set verbose <level:0-65535>", "print packets: 1 those received, 2 those sent, 3 both", live(set_verbose)},
        {"set log <component> <level:1-8>", "the log level, of components that match or of global", set_log_level},
        {"set record-core-cycles on|off", "report the cycles spent on each packet",
         toggle(&ForwardOptions::record_cycles)},
        {"set record-burst-stats on|off", "report the sizes of bursts", toggle(&ForwardOptions::record_bursts)},
        {"set xstats-hide-zero on|off", "leave out extended counters that are 0",
         [](Testpmd& testpmd, Args args) { testpmd.options.report.hide_zero_xstats = args.on(0); }},
        {"set flush_rx on|off", "off lets the frames of tx_first go on from one start to the next",
         toggle(&ForwardOptions::flush_rx)},
    };
}

}  // namespace millrace::testpmd
