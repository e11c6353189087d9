// The commands that prepare what later flow rules use: headers, sample actions, shared counters and VXLAN's ports.
#include "commands/commands.hpp"
#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

std::pair<unsigned, std::vector<std::uint8_t>> read_raw(Words words) {
    Cursor cursor{words};
    const unsigned index = detail::to_number(cursor.peek()) ? cursor.number("index", FlowSettings::lists - 1) : 0;
    std::vector<std::uint8_t> headers = read_headers(cursor);
    cursor.finish();
    return {index, std::move(headers)};
}

void set_raw(Testpmd& testpmd, Args args) {
    auto [index, headers] = read_raw(args.rest);
    (args[0] == "raw_encap" ? testpmd.flow_settings.raw_encap : testpmd.flow_settings.raw_decap)[index] =
        std::move(headers);
}

unsigned read_sample(Words words) {
    Cursor cursor{words};
    const std::vector<flow::Action> actions = read_actions(cursor, {FlowSettings{}});
    cursor.finish();
    if (actions.size() == 1 && std::holds_alternative<flow::Queue>(actions[0]))
        return std::get<flow::Queue>(actions[0]).index;
    throw Error{ENOTSUP, "the only sample action is one queue", "mark and count in the rule itself"};
}

void set_tunnel(Testpmd& testpmd, Args args) {
    Cursor cursor{args.rest};
    std::string action{args[0].substr(0, args[0].find('-'))};
    if (action.find('_') == std::string::npos) action += "_encap";
    testpmd.flow_settings.tunnels[action] = read_tunnel(cursor, args[0].ends_with("-with-vlan"));
}

/// Nothing if the command leaves the choice to us.
std::optional<std::uint64_t> read_new_counter(Words words) {
    Cursor cursor{words};
    std::optional<std::uint64_t> number;
    for (std::string_view word; (word = cursor.choose({"action", "action_id", "ingress", "egress"})) != "action";) {
        if (word == "action_id") number = cursor.number("id", UINT32_MAX);
    }
    const std::vector<flow::Action> actions = read_actions(cursor, {FlowSettings{}});
    cursor.finish();
    if (actions.size() == 1 && std::holds_alternative<flow::Count>(actions[0])) return number;
    throw Error{ENOTSUP, "the only indirect action is count", "put the others in each rule"};
}

void create_counter(TestPort& port, Args args) {
    const std::uint64_t number =
        read_new_counter(args.rest).value_or(port.counters.empty() ? 0 : port.counters.rbegin()->first + 1);
    if (port.counters.contains(number))
        throw Error{EEXIST, format("port {} has an indirect action {} already", port.id(), number),
                    "give another action_id"};
    port.counters.emplace(number, port.create_counter());
    print("Indirect action #{} created", number);
}

flow::CounterId counter_of(const TestPort& port, std::uint64_t number) {
    if (const auto found = port.counters.find(number); found != port.counters.end()) return found->second;
    throw Error{ENOENT, format("port {} has no indirect action {}", port.id(), number),
                "give the number that its creation printed"};
}

std::vector<std::uint64_t> read_action_ids(Words words) {
    Cursor cursor{words};
    std::vector<std::uint64_t> numbers;
    do {
        cursor.choose({"action_id"});
        numbers.push_back(cursor.number("id", UINT32_MAX));
    } while (!cursor.at_end());
    return numbers;
}

void destroy_counters(TestPort& port, Args args) {
    for (const std::uint64_t number : read_action_ids(args.rest)) {
        port.destroy_counter(counter_of(port, number));
        port.counters.erase(number);
        print("Indirect action #{} destroyed", number);
    }
}

void query_counter(TestPort& port, Args args) {
    const flow::Hits hits = port.query_counter(counter_of(port, args.number(1)));
    print("Indirect COUNT action:\n hits_set: 1\n bytes_set: 1\n hits: {}\n bytes: {}", hits.packets, hits.bytes);
}

void change_vxlan_port(TestPort& port, std::string_view change, std::uint16_t udp_port) {
    change == "add" ? port.add_vxlan_port(udp_port) : port.remove_vxlan_port(udp_port);
}

}  // namespace

Commands flow_setting_commands() {
    const auto check_tunnel = [](Words words) {
        Cursor cursor{words};
        read_tunnel(cursor, false);
    };
    return {
        {"set raw_encap|raw_decap ...",
         "headers for that action: [INDEX] eth dst is MAC / ipv4 / udp / vxlan vni is 1 / end_set", set_raw,
         syntax_of(read_raw)},
        {"set vxlan|vxlan-tos-ttl|vxlan-with-vlan|nvgre|nvgre-with-vlan ...",
         "headers for its encap action: ip-version ipv4 vni 1 udp-src 0 udp-dst 4789 ip-src A ip-dst B eth-src M "
         "eth-dst N",
         set_tunnel, check_tunnel},
        {"set l2_encap|l2_decap|mplsogre_encap|mplsogre_decap|mplsoudp_encap|mplsoudp_decap ...",
         "the same for that action, with label N", set_tunnel, check_tunnel},
        {"set "
         "l2_encap-with-vlan|l2_decap-with-vlan|mplsogre_encap-with-vlan|mplsogre_decap-with-vlan|mplsoudp_encap-with-"
         "vlan|mplsoudp_decap-with-vlan ...",
         "the same, with vlan-tci N", set_tunnel, check_tunnel},
        {"set sample_actions <index:0-7> ...", "where the action sample sends its copy: queue index N / end",
         [](Testpmd& testpmd, Args args) { testpmd.flow_settings.samples[args.number(0)] = read_sample(args.rest); },
         syntax_of(read_sample)},
        {"flow indirect_action <port> create ...",
         "a counter for rules to share, as indirect N: [action_id N] action count / end", on_ports(0, create_counter),
         syntax_of(read_new_counter)},
        {"flow indirect_action <port> destroy ...", "remove such counters: action_id N [action_id N]...",
         on_ports(0, destroy_counters), read_action_ids},
        {"flow indirect_action <port> query <id:0-4294967295>", "show what its rules have taken",
         on_ports(0, query_counter)},
        {"rx_vxlan_port add|rm <udp_port:1-65535> <port>", "another UDP port for the card to take as VXLAN",
         on_ports(2, [](TestPort& port, Args args) { change_vxlan_port(port, args[0], args.number(1)); })},
        {"port config <port> udp_tunnel_port add|rm vxlan <udp_port:1-65535>", "the same",
         on_ports(0, [](TestPort& port, Args args) { change_vxlan_port(port, args[1], args.number(2)); })},
    };
}

}  // namespace millrace::testpmd
