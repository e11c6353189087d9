// A configuration that is read, edited and given back; and filters and counters at their full size.
#include <numeric>
#include <set>
#include <thread>

#include "rig.hpp"

using namespace rig;

namespace {

std::set<unsigned> queues_reached(const Rig& rig) {
    std::set<unsigned> reached;
    for (std::uint16_t port = 0; port < 64; ++port) reached.insert(rig.send({{.source_port = port}}).queue);
    return reached;
}

void edit(Rig& rig, const std::function<void(PortConfig&)>& change) {
    rig.port.stop();
    PortConfig config = rig.port.config();
    change(config);
    rig.port.configure(config);
    rig.port.start();
}

bool has_queues(const Rig& rig, unsigned rx, unsigned tx) {
    const PortStats stats = rig.port.stats();
    return stats.rx_queues.size() == rx && stats.tx_queues.size() == tx && rig.port.config().rx_queues == rx &&
           rig.port.config().tx_queues == tx;
}

}  // namespace

TEST(queue_counts_rise_and_fall_and_the_spread_follows) {
    Rig rig;
    for (const unsigned count : {1, 4, 2, 3, 1}) {
        edit(rig, [&](PortConfig& config) { config.queues = count; });
        CHECK(has_queues(rig, count, count));
        CHECK_EQ(queues_reached(rig).size(), count);
    }
    for (const unsigned count : {4, 2, 5}) {
        edit(rig, [&](PortConfig& config) { config.rx_queues = count; });
        CHECK(has_queues(rig, count, 1));
        CHECK_EQ(queues_reached(rig).size(), count);
        CHECK_EQ(rig.port.config().rss.table.size(), count == 5 ? 512 : count);
    }
}

TEST(what_was_assigned_stands_even_if_it_equals_the_default) {
    Rig rig;
    edit(rig, [](PortConfig& config) {
        config.queues = 8;
        config.tx_queues = queues;
        config.rss.table = {0, 1, 2, 3};
    });
    CHECK(has_queues(rig, 8, queues));
    CHECK(queues_reached(rig) == std::set{0U, 1U, 2U, 3U});
    CHECK_ERROR(edit(rig, [](PortConfig& config) { config.rx_queues = 2; }), "names queue 2", "empty table");
}

TEST(a_default_that_is_edited_in_place_stands) {
    Rig rig;
    edit(rig, [](PortConfig& config) { std::ranges::fill(config.rss.table, 2); });
    edit(rig, [](PortConfig& config) { config.queues = 3; });
    CHECK(queues_reached(rig) == std::set{2U});
}

TEST(the_default_key_follows_symmetric) {
    Rig rig;
    const std::vector<std::uint8_t> usual = rig.port.config().rss.key;
    edit(rig, [](PortConfig& config) { config.rss.symmetric = true; });
    for (std::uint16_t port = 0; port < 16; ++port) {
        const Headers there{.source_port = port};
        const Headers back{.source4 = there.destination4,
                           .destination4 = there.source4,
                           .source_port = there.destination_port,
                           .destination_port = port};
        CHECK_EQ(rig.send({there}).queue, rig.send({back}).queue);
    }
    RssConfig rss = rig.port.config().rss;
    rss.symmetric = false;
    rig.port.set_rss(rss);
    CHECK(rig.port.config().rss.key == usual);
}

TEST(any_set_of_vlans_can_be_filtered_with_rss) {
    Rig rig;
    edit(rig, [](PortConfig& config) { config.rx_offloads = RxOffload::vlan_filter; });
    const std::function<bool(unsigned)> sets[] = {
        [](unsigned) { return true; }, [](unsigned vlan) { return vlan % 64 != 5; },
        [](unsigned vlan) { return vlan >= 100 && vlan <= 1000; }, [](unsigned vlan) { return vlan == 64; }};
    for (const auto& is_listed : sets) {
        ReceiveFilter filter;
        for (std::uint16_t vlan = 0; vlan < 4096; ++vlan) {
            if (is_listed(vlan)) filter.vlans.push_back(vlan);
        }
        rig.port.set_filter(filter);
        std::set<unsigned> reached;
        for (const std::uint16_t vlan : {0, 5, 63, 64, 65, 69, 99, 100, 127, 128, 960, 1000, 1001, 1023, 4037, 4095}) {
            for (const MacAddress& to : {own, MacAddress::broadcast(), MacAddress{{0x33, 0x33, 0, 0, 0, 1}}})
                CHECK_EQ(rig.send({{.destination = to, .tag = vlan}}).queue != Arrival::nowhere, is_listed(vlan));
        }
        for (std::uint16_t port = 0; port < 64; ++port)
            reached.insert(rig.send({{.tag = filter.vlans.back(), .source_port = port}}).queue);
        CHECK_EQ(reached.size(), queues);
        CHECK_EQ(queues_reached(rig).size(), queues);
    }
}

TEST(a_zero_address_is_refused) {
    Rig rig;
    CHECK_ERROR(rig.port.set_filter({.addresses = {MacAddress{}}}), "00:00:00:00:00:00", "non-zero");
}

TEST(frames_lost_at_a_failed_queue_are_found_among_many_counting_rules) {
    Rig rig;
    if (rig.on_verbs) {
        CHECK(!rig.accepts({{}, {flow::Queue{0}, flow::Count{}}}));
        return;
    }
    constexpr unsigned rules = 300, lost = 3000;  // more than the queues could be hiding
    for (std::uint16_t port = 0; port < rules; ++port)
        rig.port.create_flow({{flow::Udp{.destination_port = port}}, {flow::Queue{0}, flow::Count{}}});
    CHECK_EQ(millrace_sim_fault("rx-error@1"), 0);
    for (unsigned i = 0; i <= lost; ++i) {
        const Bytes frame = Frame{{.destination_port = static_cast<std::uint16_t>(i % rules)}}.bytes();
        CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 1), 1);
        millrace_sim_step();
    }
    Burst<8> burst;
    rig.port.rx(0).receive(burst);
    const std::uint64_t hidden = 2 * queues * rig.port.config().rx_descriptors;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
    while (counter(rig.port, "rx_queue_down") < lost - hidden) {
        CHECK(std::chrono::steady_clock::now() < deadline);
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    rig.port.stop();
    CHECK_EQ(counter(rig.port, "rx_queue_down"), lost);
}

TEST(two_users_of_the_port_both_count_where_the_card_can_and_the_first_always) {
    Rig rig;
    const auto counts = [](const Port& port) {
        return std::ranges::count(port.xstats(), "rx_queue_down", &NamedCounter::name) == 1;
    };
    {
        const Port second = Devices{eal(), builtin_drivers()}.start(0, rig.config());
        CHECK_EQ(counts(second), rig.processes_packets());
        Burst<8> copy;
        CHECK(rig.send({}).queue < queues);
        for (unsigned queue = 0; queue < queues; ++queue) second.rx(queue).receive(copy);
        CHECK_EQ(copy.size(), 1);
    }
    CHECK_EQ(counts(rig.port), !rig.on_verbs);
    if (rig.on_verbs) return;
    CHECK_EQ(millrace_sim_fault("rx-error@1"), 0);
    const Bytes frame = Frame{}.bytes();
    CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 11), 11);
    millrace_sim_step();
    rig.port.stop();
    CHECK_EQ(counter(rig.port, "rx_queue_down"), 10);
}
