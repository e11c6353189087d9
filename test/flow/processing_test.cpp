// Groups, counters, ageing, hairpins, metadata and tunnels: their refusals, and what random rules do not reach.
#include <random>
#include <thread>

#include "flow/rig.hpp"

namespace processing {

using namespace rig;
using namespace millrace::flow;
using namespace std::chrono_literals;
using Part = RuleError::Part;

namespace {

constexpr Table first_group{Direction::rx, 1}, egress{Direction::tx, 0};

Frame to_port(unsigned port) { return {{.destination_port = static_cast<std::uint16_t>(port)}}; }
/// What a virtual function sends to its own address never reaches the wire.
Frame passing() { return {{.destination = {{2, 0, 0, 0, 0, 0x99}}}}; }
Pattern for_port(unsigned port) { return {Ipv4{}, Udp{.destination_port = static_cast<std::uint16_t>(port)}}; }

void wait_until(const auto& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 120s;
    for (; !condition(); std::this_thread::sleep_for(1ms)) {
        if (std::chrono::steady_clock::now() > deadline) CHECK(!"it happens in time");
    }
}

/// What the port puts on the wire for it.
std::vector<Bytes> send_from(Rig& rig, const Bytes& frame, const std::function<void(Mbuf&)>& prepare) {
    sent_frames();
    Burst<1> burst;
    CHECK(rig.pool.allocate(burst, 1));
    std::ranges::copy(frame, burst[0].append(frame.size()));
    prepare(burst[0]);
    rig.port.tx(0).send(burst);
    millrace_sim_step();
    std::vector<Bytes> sent = sent_frames();
    std::erase_if(sent, [](const Bytes& each) { return each[0] == 0x33; });  // the kernel's
    return sent;
}

}  // namespace

TEST(what_a_card_or_verbs_cannot_do_is_refused_by_name) {
    Rig rig;
    const Encap tunnel{headers({Eth{}, Ipv4{}, Udp{}, Vxlan{}})};
    const auto check = [&](bool can, const Rule& rule, Part part, std::string_view words) {
        CHECK_EQ(rig.accepts(rule), can);
        can ? rig.port.destroy_flow(rig.port.create_flow(rule)) : check_refused(rig.port, rule, part, 0, words);
    };
    check(!rig.on_verbs, {{}, {Queue{0}}, 0, first_group}, Part::table, "groups above 0 need DevX");
    check(!rig.on_verbs, {{}, {flow::Drop{}}, 0, egress}, Part::table, "egress rules need DevX");
    for (const Action& action : {Action{Set{Field::mac_source}}, {Age{1s}}, {Mirror{}}})
        check(!rig.on_verbs, {{}, {action, Queue{0}}}, Part::action, format("({}) needs DevX", name_of(action)));
    if (rig.on_verbs) return CHECK_ERROR(rig.port.create_counter(), "needs DevX");
    for (const Action& action : {Action{Set{tag(0)}},
                                 {Set{Field::meta}},
                                 {flow::Copy{Field::mac_source, Field::mac_destination}},
                                 {PopVlan{}},
                                 {Decap{}}})
        check(rig.processes_packets(), {{}, {action, Queue{0}}}, Part::action,
              format("({}) is beyond this port", name_of(action)));
    for (const Action& action : {Action{tunnel}, {PushVlan{}}})
        check(rig.processes_packets(), {{}, {action}, 0, egress}, Part::action, "ConnectX-5");
    for (const Item& item : {Item{Geneve{}}, {Esp{1}}, {HasTag{}}, {HasMeta{}}, {HasMark{}}})
        check(rig.processes_packets(), {{item}, {Queue{0}}}, Part::item,
              format("({}) is beyond this port", name_of(item)));
    // From ConnectX-6 Dx on, virtual functions all have one name.
    const bool is_recent = rig.port.info().model >= "ConnectX-6" || rig.port.info().model.starts_with("ConnectX ");
    for (const Item& item : {Item{Gtp{}}, {Mpls{}}})
        check(is_recent, {{item}, {Queue{0}}}, Part::item, "ConnectX-6 Dx or later");
    check(rig.processes_packets(), {{}, {Jump{1}}, 0, {Direction::rx, 2}}, Part::action,
          "in the order that frames pass them");
}

TEST(a_rewriting_that_cannot_be_done_is_refused_with_its_cure) {
    Rig rig;
    if (!rig.processes_packets()) return CHECK(!rig.accepts({{}, {Decap{}, Queue{0}}}));
    const Encap tunnel{headers({Eth{}, Ipv4{}, Udp{}, Vxlan{}})};
    const auto refused = [&](const Pattern& pattern, std::vector<Action> actions, std::string_view words,
                             Table table = {}) {
        const std::size_t last = actions.size() - 1;
        if (table.direction == Direction::rx) actions.emplace_back(Queue{0});
        check_refused(rig.port, {pattern, actions, 0, table}, Part::action, last, words);
    };
    refused({}, {Add{Field::ttl, -1}}, "needs ipv4 or ipv6 in the pattern");
    refused({Ipv4{}}, {Set{Field::source_port}}, "(set_tp_src) needs tcp or udp");
    refused({Ipv6{}}, {Set{Field::ipv4_dscp}}, "needs ipv4");
    refused({Ipv4{}, Udp{}, Vxlan{}}, {Decap{}, Set{Field::source_port}}, "within the tunnel");
    refused({Ipv4{}}, {Set{Field::ipv4_ttl, 256}}, "more than 8 bits");
    refused({Icmp6{}}, {Set{Field::ipv6_source}}, "checksum of ICMPv6");
    refused({}, {Set{tag(5)}}, "give 0 to 4");
    refused({}, {Add{Field::ipv4_source, 1}}, "cannot add to that field");
    refused({}, {flow::Copy{Field::mac_source, Field::ipv4_source}}, "past the end");
    refused({}, {Set{Field::mac_source}, Decap{}}, "cannot follow set_mac_src");
    refused({}, {Set{Field::vlan_id}, PopVlan{}}, "cannot follow of_set_vlan_vid");
    refused({}, {PopVlan{}, PopVlan{}}, "jump to another group");
    refused({}, {Set{Field::vlan_priority}}, "put of_push_vlan before it");
    refused({}, {Decap{Bytes(15)}}, "give an Ethernet header");
    refused({}, {tunnel}, "put it in an egress rule");
    refused({}, std::vector<Action>(5, Set{Field::ipv6_source}), "20 modifications");
    refused({}, {Age{0s}}, "give more than 0");
    refused({}, {Count{CounterId{9}}}, "create it first");
    refused({}, {Count{rig.port.create_counter()}, Age{1s}}, "has only one");
    refused({}, {PopVlan{}}, "put it in an ingress rule", egress);
    refused({}, {tunnel, Set{Field::mac_source}}, "cannot follow encap", egress);
    refused({}, {Encap{Bytes(200)}}, "128 bytes at most", egress);
    refused({}, {PushVlan{.type = 0x800}}, "0x8100 or 0x88a8", egress);
    refused({}, {Mark{}}, "is for received frames", egress);
    check_refused(rig.port, {{}, {Mirror{}, PopVlan{}, Queue{0}}}, Part::action, 0, "yet to be rewritten");
    check_refused(rig.port, {{}, {PopVlan{}, ToKernel{}}}, Part::action, 1, "cannot be rewritten");
    check_refused(rig.port, {{}, {ToKernel{}}, 0, first_group}, Part::action, 0, "only in group 0");
    check_refused(rig.port, {{Udp{}}, {Rss{.inner = true}}}, Part::action, 0, "names no tunnel");
    check_refused(rig.port, {{Udp{.source_ports = {9, 8}}}, {Queue{0}}}, Part::item, 0, "lower port first");
}

TEST(no_frame_can_go_round_in_a_circle) {
    Rig rig;
    if (!rig.processes_packets()) return CHECK(!rig.accepts({{}, {Jump{1}}, 0, {Direction::rx, 2}}));
    const auto jump = [](unsigned from, unsigned to) { return Rule{{}, {Jump{to}}, to, {Direction::rx, from}}; };
    rig.port.create_flow(jump(1, 2));
    const Id link = rig.port.create_flow(jump(2, 3));
    check_refused(rig.port, jump(3, 1), Part::action, 0, "group 1 leads to group 3");
    check_refused(rig.port, jump(3, 3), Part::action, 0, "its own group");
    check_refused(rig.port, jump(3, 0), Part::action, 0, "group 0");
    rig.port.destroy_flow(link);
    CHECK(rig.accepts(jump(3, 1)));
}

// Each new rule halves the gap that the next one needs, so the table moves again and again.
TEST(priorities_keep_their_order_whatever_order_they_come_in) {
    Rig rig;
    if (rig.on_verbs) return CHECK(!rig.accepts({{}, {Jump{1}}}));
    rig.port.create_flow({{}, {Jump{1}}});
    std::map<unsigned, Id> ids;
    const auto add = [&](unsigned priority) {
        ids[priority] =
            rig.port.create_flow({{Ipv4{}, Udp{.destination_ports = {0, static_cast<std::uint16_t>(priority)}}},
                                  {Mark{priority}, Queue{0}},
                                  priority,
                                  first_group});
    };
    const auto check_all = [&] {
        for (unsigned port = 0; port < 120; port += 7)
            CHECK(rig.send(to_port(port)).mark == ids.lower_bound(port)->first);
    };
    for (unsigned step = 0; step < 60; ++step) {
        add(120 - step);
        add(step);
        if (step % 10 == 0) check_all();
    }
    std::erase_if(ids,
                  [&](const auto& each) { return each.first % 3 == 1 && (rig.port.destroy_flow(each.second), true); });
    check_all();
}

TEST(a_range_takes_exactly_its_ports) {
    Rig rig;
    rig.port.create_flow({{}, {Queue{0}}, 1});
    std::mt19937 random{1};
    for (unsigned round = 0; round < 12; ++round) {
        const auto [first, last] = std::minmax({round == 0 ? 0U : static_cast<unsigned>(random() % 65536),
                                                round == 1 ? 65535U : static_cast<unsigned>(random() % 65536)});
        const Id id = rig.port.create_flow(
            {{Ipv4{}, Udp{.destination_ports = {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(last)}}},
             {Queue{1}}});
        for (const std::uint16_t port :
             std::initializer_list<unsigned>{first - 1, first, first + 1, (first + last) / 2, last - 1, last, last + 1})
            CHECK_EQ(rig.send(to_port(port)).queue, first <= port && port <= last ? 1 : 0);
        rig.port.destroy_flow(id);
    }
}

TEST(counters_are_shared_read_in_bulk_and_start_from_zero_when_used_again) {
    Rig rig;
    if (rig.on_verbs) return CHECK_ERROR(rig.port.create_counter(), "needs DevX");
    const CounterId shared = rig.port.create_counter();
    const Id to_queue = rig.port.create_flow({for_port(1), {Count{shared}, Queue{1}}});
    rig.port.create_flow({for_port(2), {Count{shared}, flow::Drop{}}});
    rig.port.create_flow({for_port(3), {Count{shared}, ToKernel{}}});
    for (const unsigned port : {1, 2, 2, 3}) rig.send(to_port(port));
    CHECK_EQ(rig.port.query_flow(to_queue).packets, 4);
    CHECK_ERROR(rig.port.destroy_counter(shared), "3 rules", "destroy them first");
    for (const auto& [id, hits] : rig.port.query_flows(true)) CHECK_EQ(hits.packets, 4);
    rig.send(to_port(1));
    rig.port.flush_flows();
    CHECK_EQ(rig.port.query_counter(shared).packets, 1);
    rig.port.destroy_counter(shared);
    CHECK_ERROR(rig.port.query_counter(shared), "no such shared counter");

    rig.port.create_flow({{}, {Jump{1}}});
    for (unsigned round = 0; round < (seeds() > 2 ? 600 : 20); ++round) {  // past the end of a bulk
        const Id id = rig.port.create_flow({for_port(1), {Count{}, Queue{1}}, 0, first_group});
        rig.send(to_port(1));
        if (round % 100 == 19) CHECK_EQ(rig.port.query_flow(id).packets, 1);
        rig.send(to_port(1));
        rig.port.destroy_flow(id);
    }
}

TEST(only_an_idle_rule_ages_and_never_early) {
    std::atomic<unsigned> events{0};
    Rig rig;
    if (rig.on_verbs) return CHECK(!rig.accepts({{}, {Age{1s}, Queue{0}}}));
    rig.port.on_event([&](const PortEvent& event) { events += event.kind == PortEvent::Kind::flows_aged ? 1 : 0; });
    int context = 0;
    const auto start = std::chrono::steady_clock::now();
    const Id idle = rig.port.create_flow({for_port(1), {Age{300ms, &context}, Queue{1}}});
    const Id patient = rig.port.create_flow({for_port(2), {Age{1h}, Queue{1}}});
    const Id busy = rig.port.create_flow({for_port(3), {Age{500ms}, Queue{1}}});
    auto last_frame = start;
    bool was_left_alone = false;
    wait_until([&] {
        const auto before = std::chrono::steady_clock::now();
        rig.send(to_port(3));
        was_left_alone |= std::chrono::steady_clock::now() - std::exchange(last_frame, before) >= 500ms;
        const bool has_aged = rig.port.query_age(idle).aged;
        CHECK(!has_aged || std::chrono::steady_clock::now() - start >= 300ms);
        return has_aged && events != 0 && before - start > 1100ms;
    });
    CHECK(rig.port.aged_flows().at(idle).context == &context && !rig.port.query_age(patient).aged);
    CHECK(was_left_alone || !rig.port.query_age(busy).aged);
    CHECK_EQ(rig.send(to_port(1)).queue, 1);
    rig.port.destroy_flow(idle);
    wait_until([&] { return rig.port.aged_flows().contains(busy); });
    CHECK_EQ(rig.port.aged_flows().size(), 1);
    CHECK_ERROR(rig.port.query_age(rig.port.create_flow({{}, {Queue{0}}})), "does not age");
}

TEST(a_hairpin_follows_its_port_and_takes_its_rules_with_it) {
    Rig rig;
    if (!rig.processes_packets()) return CHECK_EQ(rig.port.info().max_hairpins, 0);
    const auto comes_back = [&] {
        sent_frames();
        const Arrival arrival = rig.send(passing());
        return std::ranges::count(sent_frames(), passing().bytes()) == 1 && arrival.queue == Arrival::nowhere;
    };
    CHECK_ERROR((Hairpin{rig.port, rig.port, {1000}}), "power of two");
    std::optional<Hairpin> hairpin{std::in_place, rig.port, rig.port};
    check_refused(rig.port, {{}, {Rss{{0, hairpin->number()}}}}, Part::action, 0, "list one kind");
    rig.port.create_flow({{Udp{}}, {Rss{{hairpin->number()}}}});
    CHECK(comes_back());
    hairpin->down();
    CHECK(!comes_back());
    hairpin->up();
    rig.port.stop();
    rig.port.start();
    CHECK(comes_back());
    CHECK_EQ(counter(rig.port, "rx_hairpin_packets"), 2);
    rig.port.create_flow({{Udp{}}, {flow::Drop{}}, 0, egress});
    CHECK(!comes_back());
    CHECK_EQ(counter(rig.port, "tx_rule_drops"), 1);
    const flow::Queue queue = hairpin->queue();
    hairpin.reset();
    CHECK_EQ(rig.port.flows().size(), 1);
    check_refused(rig.port, {{}, {queue}}, Part::action, 0, "closed");
}

TEST(meta_reaches_the_packet_and_comes_from_it) {
    Rig rig;
    PortConfig config = rig.config();
    const MetadataField field = config.metadata.emplace();
    rig.port.stop();
    if (!rig.processes_packets()) return CHECK_ERROR(rig.port.configure(config), "cannot carry metadata");
    rig.port.configure(config);
    rig.port.start();
    for (unsigned port = 1; port <= 2; ++port)
        rig.port.create_flow({for_port(port), {Set{Field::meta, 0xabc00000 + port}, Queue{1}}});
    rig.port.create_flow({for_port(0), {Queue{1}}});
    const unsigned ports[] = {1, 1, 1, 2, 2, 0, 0, 1, 2, 0};  // runs, which the card compresses
    for (const unsigned port : ports)
        CHECK_EQ(millrace_sim_inject(0, to_port(port).bytes().data(), to_port(port).bytes().size(), 1), 1);
    millrace_sim_step();
    Burst<16> burst;
    while (rig.port.rx(1).receive(burst) != 0) continue;
    CHECK_EQ(burst.size(), std::size(ports));
    for (std::size_t i = 0; i < burst.size(); ++i)
        CHECK_EQ((burst[i].ol_flags & field.flag) != 0 ? burst[i].dynfield1[0] : 0,
                 ports[i] != 0 ? 0xabc00000 + ports[i] : 0);

    rig.port.create_flow({{HasMeta{0x01020304}}, {flow::Drop{}}, 0, egress});
    for (const auto& [value, flag, frames] :
         {std::tuple{0x01020304U, field.flag, 0}, {0x04030201, field.flag, 1}, {0x01020304, 0, 1}}) {
        const auto prepare = [&field, value = value, flag = flag](Mbuf& packet) {
            field.of(packet) = value, packet.ol_flags = flag;
        };
        CHECK_EQ(send_from(rig, passing().bytes(), prepare).size(), frames);
    }
}

TEST(another_udp_port_is_vxlan_while_it_is_added) {
    Rig rig;
    if (rig.on_verbs) return CHECK_ERROR(rig.port.add_vxlan_port(8472), "needs DevX");
    rig.port.create_flow({{Udp{.destination_port = 8472}, Vxlan{5}}, {Mark{1}, Queue{1}}});
    const Frame frame{{.destination_port = 8472}, Headers{}, 5};
    CHECK(!rig.send(frame).flagged);
    rig.port.add_vxlan_port(8472);
    CHECK(rig.send(frame).flagged);
    rig.port.add_vxlan_port(1);
    rig.port.add_vxlan_port(2);
    CHECK_ERROR(rig.port.add_vxlan_port(3), "room for 4");
    rig.port.remove_vxlan_port(8472);
    CHECK(!rig.send(frame).flagged);
    CHECK_ERROR(rig.port.remove_vxlan_port(8472), "was not given");
}

TEST(inner_flows_spread_and_one_side_alone_keeps_a_host_together) {
    Rig rig;
    const auto queues_for = [&](const Rss& rss, const auto& vary) {
        rig.port.flush_flows();
        rig.port.create_flow({{Udp{}, Vxlan{}}, {rss}});
        unsigned seen = 0;
        for (std::uint8_t number = 0; number < 32; ++number) {
            Frame frame{{.destination_port = 4789}, Headers{}};
            vary(*frame.inner, number);
            seen |= 1U << rig.send(frame).queue % 32;
        }
        return std::popcount(seen);
    };
    const auto port = [](Headers& inner, std::uint8_t number) { inner.source_port = number; };
    const auto host = [](Headers& inner, std::uint8_t number) { inner.source4.bytes[3] = number; };
    CHECK_EQ(queues_for({}, port), 1);
    CHECK_EQ(queues_for({.inner = true}, port), queues);
    CHECK_EQ(queues_for({.types = HashType::udp | HashType::destination_port_only, .inner = true}, port), 1);
    CHECK_EQ(queues_for({.types = HashType::ip | HashType::source_only, .inner = true}, host), queues);
    CHECK_EQ(queues_for({.types = HashType::ip | HashType::destination_only, .inner = true}, host), 1);
}

TEST(the_dump_gives_each_table_its_rules_in_order_and_their_counts) {
    Rig rig;
    if (!rig.processes_packets()) return CHECK(rig.port.dump_flows().starts_with("Ingress group 0"));
    rig.port.create_flow({{Ipv4{.source = "10.0.0.0/8"}}, {Set{tag(1), 5}, Jump{1}}});
    rig.port.create_flow({{}, {flow::Drop{}}, 9, first_group, "the rest"});
    rig.port.create_flow(
        {{Ipv4{}, Udp{.destination_ports = {2000, 2999}}}, {Add{Field::ttl, -1}, Age{60s}, Queue{2}}, 1, first_group});
    rig.send({});
    CHECK_EQ(
        rig.port.dump_flows(),
        "Ingress group 0, where frames that no rule takes go to the port's filter, and then to the kernel:\n"
        "  flow rule 0, priority 0: ipv4 src spec 10.0.0.0 src mask 255.0.0.0 => set_tag tag 1 to 0x5 / jump group 1\n"
        "      1 packets, 66 bytes\n"
        "Ingress group 1, where frames that no rule takes are dropped:\n"
        "  flow rule 2, priority 1: ipv4 / udp dst spec 2000 dst last 2999 dst mask 0xffff => modify_field ttl by -1 / "
        "age timeout 60 / queue index 2\n"
        "      1 packets, 66 bytes\n"
        "  the rest, priority 9: any frame => drop\n"
        "      0 packets, 0 bytes\n");
}

}  // namespace processing
