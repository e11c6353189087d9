// Refusals, the order within one priority, and what becomes of rules when the port or the card changes.
#include <fstream>
#include <sstream>

#include "flow/rig.hpp"

using namespace rig;
using namespace millrace::flow;

namespace {

using Part = RuleError::Part;

const MacAddress group = MacAddress::parse("01:00:5e:01:02:03");

std::string contents(const char* path) { return (std::ostringstream{} << std::ifstream{path}.rdbuf()).str(); }

}  // namespace

TEST(a_refusal_names_the_item) {
    Rig rig;
    const auto refused = [&](const Pattern& pattern, std::string_view words) {
        check_refused(rig.port, {pattern, {Queue{0}}}, Part::item, pattern.size() - 1, words);
    };
    refused({Udp{}, Ipv4{}}, "item 2 (ipv4) cannot follow udp");
    refused({Eth{}, Vlan{}, Vlan{}, Vlan{}}, "item 4 (vlan) cannot follow vlan");
    refused({Udp{}, Vxlan{}, Ipv4{}, Ipv6{}}, "(ipv6) is a tunnel within a tunnel");
    refused({Eth{.type = ether_type::arp}, Ipv4{}}, "(ipv4) contradicts");
    refused({Eth{.has_vlan = false}, Vlan{}}, "(vlan) contradicts");
    refused({Ipv4{.protocol = 6}, Udp{}}, "(udp) contradicts");
    refused({Ipv6{}, Icmp{}}, "(icmp) contradicts");
    refused({Tcp{}, Vxlan{}}, "(vxlan) contradicts");
    refused({Gre{.protocol = ether_type::ipv6}, Ipv4{}}, "(ipv4) contradicts");
    refused({Vxlan{}, Eth{.type = ether_type::ipv6}, Ipv4{}}, "(ipv4) contradicts");
    refused({Vlan{.id = 4096}}, "give 4095 at most");
    refused({Vlan{}, Vlan{.inner_type = ether_type::vlan}}, "third tag");
    refused({Vxlan{.vni = 1U << 24}}, "24 bits");
    refused({Vxlan{}, Ipv4{}, Gre{}}, "tunnel within a tunnel");
    refused({Vxlan{}, Udp{}}, "add ipv4 or ipv6");
    if (rig.on_verbs || rig.port.info().model.find("-4") != std::string::npos) {
        refused({Icmp{.type = 8}}, "(icmp) names a type or code");
    } else {
        CHECK(rig.accepts({{Icmp{.type = 8}}, {flow::Drop{}}}));
    }
}

TEST(a_refusal_names_the_action) {
    Rig rig;
    const auto refused = [&](const std::vector<Action>& actions, std::string_view words) {
        check_refused(rig.port, {{}, actions}, Part::action, actions.size() - 1, words);
    };
    refused({Queue{4}}, "action 1 (queue) names queue 4");
    refused({Flag{}, Rss{.queues = {0, 9}}}, "action 2 (rss) names queue 9");
    refused({Rss{.key = Bytes(52)}}, "give 40 bytes");
    refused({Rss{.queues = std::vector<std::uint16_t>(1 << 17)}}, "lists 131072 queues");
    refused({Queue{0}, flow::Drop{}}, "(drop) cannot follow queue");
    refused({Queue{0}, Mark{1}, Flag{}}, "(flag) cannot follow mark");
    refused({ToKernel{}, Mark{1}}, "never be seen");
    refused({Queue{0}, Mark{0xfffffe}}, "give 16777213 at most");
    if (rig.on_verbs) refused({flow::Drop{}, Count{}}, "(count) needs DevX");
    check_refused(rig.port, {{}, {Flag{}}}, Part::rule, 0, "add queue, rss");
    check_refused(rig.port, {{}, {flow::Drop{}}, 4}, Part::priority, 0, "no priority 4");
}

TEST(the_manuals_example_works) {
    Rig rig;
    rig.port.stop();
    rig.port.configure({.pool = rig.pool, .queues = 4, .rx_descriptors = 64, .isolated = true});
    rig.port.start();
    rig.port.create_flow({{Ipv4{.destination = "10.0.0.2"}, Udp{.destination_port = 9999}}, {Queue{3}}});
    rig.port.join({.address = "239.1.2.3", .port = 5000}, {Rss{.queues = {0, 1}}});
    CHECK_EQ(rig.send({{.destination_port = 9999}}).queue, 3);
    CHECK(rig.send({{.destination4 = Ipv4Address::parse("239.1.2.3"), .destination_port = 5000}}).queue < 2);
    CHECK_EQ(rig.send({}).queue, Arrival::nowhere);
}

TEST(addresses_are_read_with_their_prefix) {
    CHECK(Masked<Ipv4Address>{"10.1.0.0/17"}.mask == Ipv4Address::parse("255.255.128.0"));
    CHECK(Masked<Ipv6Address>{"::/0"}.mask == Ipv6Address{});
    CHECK(Masked<MacAddress>{"02:00:00:00:00:01"}.mask == MacAddress::broadcast());
    CHECK_ERROR(Masked<Ipv4Address>{"10.0.0.0/33"}, "33");
    CHECK_ERROR(Masked<Ipv4Address>{"10.0.0"}, "10.0.0");
}

TEST(a_repeated_rule_is_refused_rather_than_copying_frames) {
    Rig rig;
    const Id first = rig.port.create_flow({{Ipv4{.protocol = 17}}, {Queue{1}}, 1});
    check_refused(rig.port, {{Eth{}, Ipv4{}, Udp{}}, {Queue{2}}, 1}, Part::rule, 0, "flow rule 0 has the same pattern");
    CHECK_EQ(rig.send({}).queue, 1);
    rig.port.create_flow({{Ipv4{}, Udp{}}, {Queue{2}}, 2});
    rig.port.destroy_flow(first);
    CHECK_EQ(rig.send({}).queue, 2);
    CHECK_ERROR(rig.port.destroy_flow(first), "has no flow rule 0");
    rig.port.flush_flows();
    CHECK_EQ(rig.port.create_flow({{}, {flow::Drop{}}}), 2);
}

TEST(rules_that_come_to_the_same_entry_take_turns) {
    Rig rig;
    const Id any_version = rig.port.create_flow({{Udp{}}, {Mark{1}, Queue{1}}});
    rig.port.create_flow({{Ipv4{}, Udp{}}, {Mark{2}, Queue{2}}});
    CHECK(rig.send({}).mark == 1U);
    rig.port.destroy_flow(any_version);
    CHECK(rig.send({}).mark == 2U);
}

TEST(within_a_priority_the_deeper_rule_wins) {
    for (const Eth& eth : {Eth{}, Eth{.destination = group}}) {
        Rig rig;
        rig.port.create_flow({{}, {Queue{1}}});
        rig.port.create_flow({{eth, Ipv4{}}, {Queue{2}}});
        rig.port.create_flow({{eth, Ipv4{}, Udp{}}, {Mark{0xfffffd}, Queue{3}}});
        CHECK(rig.send({{.destination = group}}) == Arrival{3, true, 0xfffffd});
        CHECK_EQ(rig.send({{.destination = group, .protocol = ip_protocol::tcp}}).queue, 2);
        CHECK_EQ(rig.send({{.destination = group, .type = ether_type::arp}}).queue, 1);
    }
}

TEST(a_prefix_that_looks_like_a_group_keeps_its_priority) {
    Rig rig;
    rig.port.create_flow({{}, {Queue{1}}, 1});
    rig.port.create_flow({{Ipv4{.destination = "224.0.0.0/3"}}, {Queue{2}}});
    for (const char* address : {"239.1.1.1", "255.0.0.1"})
        CHECK_EQ(rig.send({{.destination4 = Ipv4Address::parse(address)}}).queue, 2);
    CHECK_EQ(rig.send({}).queue, 1);
}

TEST(too_many_cuts_are_refused_and_change_nothing) {
    Rig rig;
    rig.port.stop();
    for (std::uint16_t port = 1; port <= 200; ++port)
        rig.port.create_flow({{Ipv4{}, Udp{.source_port = port}}, {Queue{1}}, 1});
    const Action direct = rig.on_verbs ? Action{flow::Drop{}} : ToKernel{};
    check_refused(rig.port, {{Eth{.destination = group}}, {direct}}, Part::rule, 0, "by their IP address");
    rig.port.start();
    CHECK_EQ(rig.send({{.destination = group, .source_port = 200}}).queue, 1);
}

TEST(rules_for_multicast_addresses_cut_nothing_with_devx) {
    Rig rig;
    rig.port.set_promiscuous(true);
    rig.port.create_flow({{Ipv4{}, Udp{}}, {Mark{9999}, Rss{}}, 1});
    const auto address = [](unsigned number) {
        return MacAddress{{1, 0, 0x5e, 0, std::uint8_t(number >> 8), std::uint8_t(number)}};
    };
    const unsigned count = rig.on_verbs || seeds() <= 2 ? 5 : 1000;
    for (unsigned number = 0; number < count; ++number)
        rig.port.create_flow({{Eth{.destination = address(number)}}, {Mark{number}, Queue{1}}});
    for (const unsigned number : {0U, count - 1, count})
        CHECK(rig.send({{.destination = address(number)}}).mark == (number < count ? number : 9999));
    CHECK(rig.send({{.destination = address(count), .protocol = ip_protocol::tcp}}).queue < queues);
}

TEST(a_rule_for_a_queue_that_is_gone_stops_the_start) {
    Rig rig;
    rig.port.create_flow({{Tcp{}}, {Rss{}}});
    const Id id = rig.port.create_flow({{Udp{}}, {Queue{3}}});
    rig.port.stop();
    rig.port.configure(rig.config(2));
    CHECK_ERROR(rig.port.start(), "flow rule 1 names queue 3", "destroy the rule");
    rig.port.destroy_flow(id);
    rig.port.isolate(true);
    rig.port.start();
    unsigned queues_seen = 0;
    for (std::uint16_t port = 0; port < 32; ++port) {
        queues_seen |= 1U << rig.send({{.protocol = ip_protocol::tcp, .source_port = port}}).queue % 32;
    }
    CHECK_EQ(queues_seen, 3);
}

TEST(isolation_outlasts_configure_and_promiscuous_mode) {
    Rig rig;
    rig.keep_one_rule();
    rig.port.stop();
    rig.port.isolate(true);
    rig.port.configure(rig.config());
    rig.port.start();
    rig.port.set_promiscuous(true);
    CHECK_EQ(rig.send({}).queue, Arrival::nowhere);
    CHECK_ERROR(rig.port.set_rss({}), "rss action");
    rig.port.isolate(false);
    CHECK(rig.send({{.destination = group}}).queue < queues);
}

TEST(counts_last_across_a_restart_until_reset) {
    Rig rig;
    CHECK_ERROR(rig.port.query_flow(rig.port.create_flow({{Tcp{}}, {flow::Drop{}}})), "count action");
    if (rig.on_verbs) return;
    const Id id = rig.port.create_flow({{Udp{}}, {Count{}, flow::Drop{}}});
    CHECK_EQ(rig.send({}).queue, Arrival::nowhere);
    rig.port.stop();
    rig.port.start();
    rig.send({});
    const Hits hits = rig.port.query_flow(id, true);
    CHECK_EQ(hits.packets, 2);
    CHECK(hits.bytes >= 2 * Frame{}.bytes().size());
    rig.send({});
    CHECK_EQ(rig.port.query_flow(id).packets, 1);
}

TEST(a_join_lasts_as_long_as_its_rule) {
    Rig rig;
    rig.port.isolate(true);
    const auto listed = [](const char* path, const char* text) {
        return contents(path).find(text) != std::string::npos;
    };
    const Id id = rig.port.join({"239.1.2.3", 2000}, {Queue{2}});
    rig.port.join({.address = "ff35::1234", .source = "2001:db8::1"});
    for (unsigned i = 0; i < 30; ++i) rig.port.join({format("239.9.9.{}", i)});
    CHECK(listed("/proc/net/igmp", "030201EF") && listed("/proc/net/mcfilter6", "20010db8"));

    Headers stream{.destination = group, .destination4 = Ipv4Address::parse("239.1.2.3")};
    CHECK_EQ(rig.send({stream}).queue, 2);
    Headers stream6{.type = ether_type::ipv6, .destination6 = Ipv6Address::parse("ff35::1234")};
    CHECK_EQ(rig.send({stream6}).queue, Arrival::nowhere);
    stream6.source6 = Ipv6Address::parse("2001:db8::1");
    CHECK_EQ(rig.send({stream6}).queue, 0);
    CHECK_EQ(rig.send({{.destination4 = Ipv4Address::parse("239.9.9.1"), .protocol = ip_protocol::igmp}}).queue,
             Arrival::nowhere);

    rig.port.destroy_flow(id);
    CHECK(!listed("/proc/net/igmp", "030201EF"));
    CHECK_EQ(rig.send({stream}).queue, Arrival::nowhere);
    CHECK_ERROR(rig.port.join({"10.0.0.1"}), "no multicast group");
    CHECK_ERROR(rig.port.join({.address = "239.1.2.3", .source = "239.0.0.1"}), "cannot be a source");
    CHECK_ERROR(rig.port.join({"239.1.2.3"}, {Queue{7}}), "queue 7");
    CHECK(!listed("/proc/net/igmp", "030201EF"));
}
