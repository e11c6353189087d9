// How to forward.
#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

/// A handler that changes who forwards what. The change stands only if those lcores and ports exist.
auto replan(std::function<void(ForwardOptions&, Args)> change, bool of_cores) {
    return [change = std::move(change), of_cores](Testpmd& testpmd, Args args) {
        if (testpmd.forwarding.running()) throw Error{EBUSY, "Please stop forwarding first", "type: stop"};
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
    testpmd.options.forward.burst = args.number(0);
    print("Number of packets per burst set to {}", args.number(0));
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
        {"port config all burst " + burst, "the same as set burst", live(set_burst)},
        {"set txpkts <lengths>", "the segments of a generated frame, like 64 or 128,1024",
         live([](Testpmd& testpmd, Args args) {
             testpmd.options.forward.traffic.segments = parse_segments("txpkts", args[0]);
         })},
        {"set eth-peer <port> <mac>", "the destination address of what the port sends", live(set_peer)},
        {"set verbose <level:0-65535>", "print packets: 1 those received, 2 those sent, 3 both", live(set_verbose)},
        {"set log <component> <level:1-8>", "the log level, of components that match or of global", set_log_level},
        {"set record-core-cycles on|off", "report the cycles spent on each packet",
         toggle(&ForwardOptions::record_cycles)},
        {"set record-burst-stats on|off", "report the sizes of bursts", toggle(&ForwardOptions::record_bursts)},
        {"set xstats-hide-zero on|off", "leave out extended counters that are 0",
         [](Testpmd& testpmd, Args args) { testpmd.options.report.hide_zero_xstats = args.on(0); }},
        {"set flush_rx on|off", "no effect: frames that wait at start are always forwarded", [](Testpmd&, Args) {}},
    };
}

}  // namespace millrace::testpmd
