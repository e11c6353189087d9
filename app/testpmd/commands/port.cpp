// A port's life, its queues, its frame size and its pause frames.
#include "commands/commands.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

Ports::Selection idle_ports(Testpmd& testpmd, std::string_view word) {
    auto ports = testpmd.ports.select(word);
    for (const TestPort* port : ports) {
        if (!testpmd.forwarding.uses(port->id())) continue;
        throw Error{EBUSY, format("Please remove port {} from forwarding configuration", port->id()), "type: stop"};
    }
    return ports;
}

void require_all_stopped(Testpmd& testpmd) {
    if (std::ranges::none_of(testpmd.ports.all(), &Port::started)) return;
    throw Error{EBUSY, "Please stop all ports first", "type: port stop all"};
}

void close_ports(Testpmd& testpmd, std::string_view word, bool detaches) {
    const auto ports = idle_ports(testpmd, word);
    if (std::ranges::any_of(ports, &Port::started)) testpmd.ports.stop(ports);
    detaches ? testpmd.ports.detach(ports) : testpmd.ports.close(ports);
}

void detach_device(Testpmd& testpmd, Args args) {
    close_ports(testpmd, std::to_string(testpmd.ports.named(args[0]).id()), true);
}

void set_queues(Testpmd& testpmd, Args args) {
    require_all_stopped(testpmd);
    PortOptions wanted = testpmd.options.port;
    const bool rx = direction_of(args[0]) == Direction::rx;
    if (args[0].ends_with('q')) (rx ? wanted.rx_queues : wanted.tx_queues) = args.number(1);
    if (args[0].ends_with('d')) (rx ? wanted.rx_descriptors : wanted.tx_descriptors) = args.number(1);
    testpmd.ports.set_queues(wanted);
}

void set_mtu(TestPort& port, unsigned mtu) {
    if (port.started()) return port.set_mtu(mtu);
    Ports::reconfigure(port, [&](PortConfig& config) {
        config.mtu = mtu;
        if (has(port.info().rx_offloads, RxOffload::scatter))
            config.rx_offloads = config.rx_offloads | RxOffload::scatter;
    });
    port.set_mtu(mtu);
}

void set_longest_frame(Testpmd& testpmd, Args args) {
    require_all_stopped(testpmd);
    for (TestPort* port : testpmd.ports.all()) set_mtu(*port, args.number(0) - header_and_crc);
    testpmd.options.port.mtu = args.number(0) - header_and_crc;
}

void set_longest_merge(Testpmd& testpmd, Args args) {
    require_all_stopped(testpmd);
    for (TestPort* port : testpmd.ports.all())
        Ports::reconfigure(*port, [&](PortConfig& config) { config.max_lro_bytes = args.number(0); });
    testpmd.options.port.max_lro_bytes = args.number(0);
}

void set_rate(TestPort& port, Args args) { port.set_send_rate(args.number(1), args.number(2) * 1'000'000); }

void switch_queue(TestPort& port, Args args) {
    if (args[3] == "start") return port.start_queue(direction_of(args[1]), args.number(2));
    port.stop_queue(direction_of(args[1]), args.number(2));
}

void defer_queue(TestPort& port, Args args) {
    port.change_queue(direction_of(args[1]), args.number(2), [&](QueueConfig& own) { own.deferred = args.on(3); });
}

void size_queue(TestPort& port, Args args) {
    port.change_queue(direction_of(args[1]), args.number(2), [&](QueueConfig& own) {
        own.descriptors = args.number(3) != 0 ? std::optional<unsigned>{args.number(3)} : std::nullopt;
    });
}

// Each setting has taken effect as it was given, so all that is left is to check them.
void set_queue_up(TestPort& port, Args args) {
    port.change_queue(direction_of(args[1]), args.number(2), [](QueueConfig&) {});
}

/// For how other cards' queues are tuned.
auto needless_when_stopped(const char* reason) {
    return [reason](Testpmd& testpmd, Args args) {
        require_all_stopped(testpmd);
        no_effect(args, reason);
    };
}

void refuse_control_frames(bool on) {
    if (on) throw Error{ENOTSUP, "MAC control frames cannot be forwarded", "give mac_ctrl_frame_fwd off"};
}

void set_one_pause(TestPort& port, Args args) {
    PauseSettings pause = port.pause();
    (args[0] == "rx" ? pause.receive : args[0] == "tx" ? pause.send : pause.autonegotiate) = args.on(1);
    port.set_pause(pause);
}

void set_whole_pause(TestPort& port, Args args) {
    refuse_control_frames(args.on(6));
    if ((args.number(2) | args.number(3) | args.number(4) | args.number(5)) != 0) {
        print("The card sets its own water marks and pause time, so those given have no effect");
    }
    port.set_pause({.receive = args.on(0), .send = args.on(1), .autonegotiate = args.on(7)});
}

void show_pause(TestPort& port, Args /*unused*/) {
    const PauseSettings pause = port.pause();
    print("\n{0:*<21} Flow control infos for port {1:<2} {0:*<21}", "", port.id());
    print("FC mode:\n   Rx pause: {}\n   Tx pause: {}", on_off(pause.receive), on_off(pause.send));
    print("Autoneg: {}\nForward MAC control frames: off", on_off(pause.autonegotiate));
    print("\n{:*<35}   End  {:*<32}", "", "");
}

/// The kernel's driver keeps the link of an mlx5 port.
void refuse_link_change(TestPort& port, const char* before, std::string_view after) {
    const std::string& name = port.info().interface;
    throw Error{
        ENOTSUP, format("testpmd does not control the link of port {}", port.id()),
        name.empty() ? "to halt its traffic, type: port stop all" : format("run: {} {} {}", before, name, after)};
}

}  // namespace

Commands port_commands() {
    return {
        {"port start <ports>", "start with the present configuration",
         [](Testpmd& testpmd, Args args) { testpmd.ports.start(testpmd.ports.select(args[0])); }},
        {"port stop <ports>", "stop, so that the configuration can change, and remove the flow rules",
         [](Testpmd& testpmd, Args args) { testpmd.ports.stop(idle_ports(testpmd, args[0])); }},
        {"port close|detach <ports>", "stop, and give the device back",
         [](Testpmd& testpmd, Args args) { close_ports(testpmd, args[1], args[0] == "detach"); }},
        {"device detach <device>", "the same, by the device's name", detach_device},
        {"port attach <device>", "open a device, named as for -a; it is left stopped",
         [](Testpmd& testpmd, Args args) { testpmd.ports.attach(args[0]); }},
        {format("port config all rxq|txq <queues:0-{}>", PortOptions::max_queues), "queues on each stopped port",
         set_queues},
        {format("port config all rxd|txd <descriptors:1-{}>", PortOptions::max_descriptors),
         "descriptors in each queue of the stopped ports", set_queues},
        {"port config all max-pkt-len <bytes:64-65535>", "the longest frame, with its CRC, on the stopped ports",
         set_longest_frame},
        {"port config all max-lro-pkt-size <bytes:1-65535>", "the longest packet that LRO makes, on the stopped ports",
         set_longest_merge},
        {"set port <port> queue <queue:0-65535> rate <megabits:0-4294967295>",
         "the most that a send queue sends in a second; 0 for no limit", on_ports(0, set_rate)},
        {"port config mtu <port> <bytes:1-65535>", "the MTU; stop the port first to go past one buffer",
         live(on_ports(0, [](TestPort& port, Args args) { set_mtu(port, args.number(1)); }))},
        {"port <port> rxq|txq <queue:0-65535> start|stop", "one queue of a started port",
         live(on_ports(0, switch_queue))},
        {"port <port> rxq|txq <queue:0-65535> deferred_start on|off", "leave that queue stopped when its port starts",
         on_ports(0, defer_queue)},
        {format("port config <port> rxq|txq <queue:0-65535> ring_size <descriptors:0-{}>",
                PortOptions::max_descriptors),
         "descriptors in one queue of a stopped port; 0 for as many as the others", on_ports(0, size_queue)},
        {"port <port> rxq|txq <queue:0-65535> setup", "set one queue of a stopped port up with its present settings",
         on_ports(0, set_queue_up)},
        {"port config all drop-en on|off", "no effect: a full queue always drops",
         needless_when_stopped("the card always drops what a full queue cannot take")},
        {"port config all txfreet|txrst|rxfreet|txpt|txht|txwt|rxpt|rxht|rxwt <value:0-65535>",
         "no effect: the driver has no such thresholds", needless_when_stopped("the driver has no such thresholds")},
        {"set link_check on|off", "look at the links after port start",
         [](Testpmd& testpmd, Args args) { testpmd.options.port.check_link = args.on(0); }},
        {"set port setup on iterator|event", "no effect: port attach sets the port up",
         [](Testpmd&, Args args) { no_effect(args, "port attach sets the port up"); }},
        {"set flow_ctrl high_water|low_water|pause_time|send_xon <value:0-4294967295> <port>",
         "no effect: the card sets its own",
         on_ports(2, [](TestPort&, Args args) { no_effect(args, "the card sets its own"); })},
        {"set flow_ctrl mac_ctrl_frame_fwd on|off <port>", "can only be off",
         on_ports(1, [](TestPort&, Args args) { refuse_control_frames(args.on(0)); })},
        {"set flow_ctrl rx|tx|autoneg on|off <port>", "obey pause frames, send them, or negotiate that",
         on_ports(2, set_one_pause)},
        {"set flow_ctrl rx on|off tx on|off <high_water:0-4294967295> <low_water:0-4294967295> <pause_time:0-65535> "
         "<send_xon:0-65535> mac_ctrl_frame_fwd on|off autoneg on|off <port>",
         "all of those at once", on_ports(8, set_whole_pause)},
        {"set link-up|link-down port <port>", "refused, with the command that does it",
         on_ports(1, [](TestPort& port, Args args) { refuse_link_change(port, "ip link set", args[0].substr(5)); })},
        {"port config <ports> speed <speed> duplex half|full|auto", "refused, with the command that does it",
         on_ports(0,
                  [](TestPort& port, Args args) {
                      refuse_link_change(port, "ethtool -s",
                                         args[1] == "auto" ? "autoneg on" : format("speed {}", args[1]));
                  })},
        {"show port <port> flow_ctrl", "the pause settings", on_ports(0, show_pause)},
    };
}

}  // namespace millrace::testpmd
