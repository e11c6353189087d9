// Every failure point of start-up and reconfiguration, on the card of: millrace-sim --manual --port keep
#include <CUnit/CUnit.h>
#include <rte_flow.h>

#include <millrace/detail/registry.hpp>

#include "command_line.hpp"
#include "flow/rig.hpp"
#include "mlx5/manual_card.hpp"
#include "sweep.hpp"

using namespace millrace;
using namespace refusals;

namespace {

constexpr unsigned queues = 2;
constexpr std::uint16_t ruled_port = 7;
constexpr MacAddress other_address{{2, 0, 0, 0, 9, 9}};
constexpr MacAddress group_address{{1, 0, 0x5e, 1, 2, 3}};

bool has_devx() { return std::getenv("WITHOUT_DEVX") == nullptr; }

// A frame for each filter, rule and class of traffic that the tests below change.
const std::vector<manual::Frame>& probes() {
    static const auto frames = [] {
        std::vector<manual::Frame> made;
        for (const rig::Headers& headers :
             std::initializer_list<rig::Headers>{{},
                                                 {.protocol = ip_protocol::tcp},
                                                 {.type = ether_type::ipv6},
                                                 {.destination_port = ruled_port},
                                                 {.destination = other_address},
                                                 {.destination = group_address, .destination4 = {{239, 1, 2, 3}}},
                                                 {.destination = group_address, .destination_port = ruled_port}}) {
            made.push_back(rig::Frame{headers}.bytes());
        }
        return made;
    }();
    return frames;
}

// The kernel's interface sends frames of its own.
std::size_t probes_sent() {
    return std::ranges::count_if(manual::collect(),
                                 [](const auto& frame) { return std::ranges::count(probes(), frame); });
}

// Each frame that arrives is sent back.
std::string traffic(const std::function<bool(unsigned queue, Mbuf*&)>& receive,
                    const std::function<bool(unsigned queue, Mbuf*)>& send, const Action& clean_up) {
    std::string seen;
    manual::deliver(probes());
    for (unsigned queue = 0; queue < queues; ++queue) {
        for (Mbuf* packet = nullptr; receive(queue, packet);) {
            seen += format(" frame {} on {} with {:x}",
                           std::ranges::find(probes(), manual::bytes_of(*packet)) - probes().begin(), queue,
                           (packet->ol_flags & rx_flag::rss_hash) != 0 ? packet->hash.rss : 0);
            if ((packet->ol_flags & rx_flag::mark) != 0) seen += " marked";
            if (!send(queue, packet)) free_packet(packet);
        }
    }
    seen += format(", {} sent", probes_sent());
    clean_up();
    millrace_sim_step();
    clean_up();
    return seen;
}

std::size_t buffers_out() {
    std::size_t count = 0;
    detail::Registry<Mempool>::instance().visit([&](const Mempool& pool) { count += pool.size() - pool.available(); });
    return count;
}

// While a port runs, the number that it holds swings with its refills.
void check_buffers_at_the_end() noexcept { CU_ASSERT_EQUAL(buffers_out(), 0); }

std::string describe(const Port& port) {
    const ReceiveFilter filter = port.filter();
    return format("interface '{}', {}, MTU {}, {}, promiscuous {}, {} addresses, isolated {}, {} rules, {} queues;",
                  port.info().interface, port.mac_address().to_string(), port.mtu(),
                  port.started() ? "started" : "stopped", filter.promiscuous, filter.addresses.size(), port.isolated(),
                  port.flows().size(), port.stats().rx_queues.size());
}

std::string observe(const Port& port) {
    if (!port.started()) return format("{} {} buffers out", describe(port), buffers_out());
    return describe(port) + traffic(
                                [&](unsigned queue, Mbuf*& packet) {
                                    return port.rx(queue).receive({&packet, 1}) == 1;
                                },
                                [&](unsigned queue, Mbuf* packet) {
                                    return port.tx(queue).send({&packet, 1}) == 1;
                                },
                                [&] {
                                    for (unsigned queue = 0; queue < queues; ++queue) port.tx(queue).cleanup({});
                                });
}

struct Opened {
    explicit Opened(const char* device_arguments = "")
        : command_line{device_arguments}, eal{command_line.argc(), command_line.argv()} {
        watched_eal = &eal;
        restart = [this] {
            if (closed || !port.started()) return;
            port.stop();
            port.start();
        };
    }
    ~Opened() {
        close();
        check_buffers_at_the_end();
        watched_eal = nullptr;
        restart = [] {};
    }

    void close() {
        const Port closing = std::move(port);
        closed = true;
    }

    PortConfig config() { return {.pool = pool, .queues = queues, .rx_descriptors = 32, .tx_descriptors = 32}; }
    void start() {
        port.configure(config());
        port.start();
    }
    void sweep(const char* name, const Action& act, const char* undoing, const Action& undo) {
        sweep_both_ways(name, act, undoing, undo, [&] { return observe(port); });
    }

    CommandLine command_line;
    Eal eal;
    PacketPool pool{eal, {.packets = 256}};
    Port port = Devices{eal, builtin_drivers()}.open(0);
    bool closed = false;
};

flow::Rule marking_rule() {
    flow::Rule rule{{flow::Ipv4{}, flow::Udp{.destination_port = ruled_port}}, {flow::Rss{}, flow::Mark{5}}, 1};
    if (has_devx()) rule.actions.emplace_back(flow::Count{});
    return rule;
}

}  // namespace

TEST(cpp_eal_with_telemetry) {
    CommandLine command_line{"", true};
    EalConfig config = EalConfig::parse(command_line.argc(), command_line.argv());
    config.allow.clear();
    config.no_pci = true;
    std::unique_ptr<Eal> eal;
    const auto start = [&] {
        EalConfig::parse(command_line.argc(), command_line.argv());
        auto made = std::make_unique<Eal>(config);
        const Devices starts_telemetry{*made, builtin_drivers()};
        eal = std::move(made);
    };
    sweep_both_ways(
        "start the EAL", start, "end it", [&] { eal.reset(); },
        [&] { return eal ? format("{} lcores", eal->lcore_count()) : ""; });
}

TEST(cpp_probe_and_close) {
    Opened opened;
    opened.close();
    std::optional<Port> port;
    const auto observer = [&] {
        if (!port) return format("{} buffers out", buffers_out());
        if (has_devx()) port->validate_flow({{}, {flow::Drop{}, flow::Count{}}});
        return describe(*port);
    };
    const auto open = [&] { port = Devices{opened.eal, builtin_drivers()}.open(0); };
    Sweep{"probe and open", open, [&] { port.reset(); }, observer}.run();
    const auto open_and_start = [&] {
        open();
        port->configure(opened.config());
        port->create_flow(marking_rule());
        port->start();
    };
    Sweep{"open and start",
          [&] {
              port = Devices{opened.eal, builtin_drivers()}.start(0, opened.config());
          },
          [&] { port.reset(); }, observer}
        .run();
    open_and_start();
    Sweep{"close", [&] { port.reset(); }, open_and_start, observer}.run();
}

TEST(cpp_pool_beside_a_running_port) {
    Opened opened;
    opened.start();
    std::optional<PacketPool> pool;
    const auto observer = [&] {
        Burst<1> burst;
        if (pool) CHECK(burst.push(pool->copy(probes()[0])));
        opened.port.tx(0).send(burst);
        const std::size_t sent = probes_sent();
        return format("{} sent from it; {}", sent, observe(opened.port));
    };
    sweep_both_ways(
        "make a pool", [&] { pool.emplace(opened.eal, PacketPoolConfig{.packets = 8}); }, "destroy it",
        [&] { pool.reset(); }, observer);
}

TEST(cpp_a_restart_pins_no_pool_again) {
    Opened opened;
    opened.start();
    opened.port.stop();
    const std::int64_t keys = holdings().at("mkey");
    opened.start();
    CHECK(keys > 0 && holdings().at("mkey") == keys);
}

TEST(cpp_configure_start_and_stop) {
    Opened opened;
    Port& port = opened.port;
    PortConfig config = opened.config(), single = config;
    single.queues = 1;
    config.waitable = true;
    port.configure(single);
    opened.sweep(
        "configure", [&] { port.configure(config); }, "configure again", [&] { port.configure(single); });
    port.create_flow(marking_rule());
    opened.sweep(
        "start", [&] { port.start(); }, "stop", [&] { port.stop(); });
    for (const Direction direction : {Direction::rx, Direction::tx}) {
        opened.sweep(
            "stop a queue", [&] { port.stop_queue(direction, 0); }, "start it",
            [&] { port.start_queue(direction, 0); });
        port.start_queue(direction, 0);
    }
}

TEST(cpp_striding_and_scattered_queues) {
    for (const bool striding : {true, false}) {
        Opened opened{striding ? ",mprq_en=1,rxqs_min_mprq=1" : ""};
        PortConfig config = opened.config();
        if (striding) config.rx_descriptors = 1024;
        if (!striding) config.rx_offloads = RxOffload::scatter;
        opened.port.set_mtu(striding ? 1500 : 3000);
        opened.port.configure(config);
        opened.sweep(
            striding ? "start striding" : "start scattered", [&] { opened.port.start(); }, "stop",
            [&] { opened.port.stop(); });
        opened.port.set_mtu(1500);  // a raised one would outlast the port
    }
}

TEST(cpp_settings_of_a_running_port) {
    Opened opened;
    Port& port = opened.port;
    opened.start();
    const RssConfig first{.table = {0, 0}}, second{HashType::ip, std::vector<std::uint8_t>(40, 0x35), false, {1}};
    port.set_rss(first);
    opened.sweep(
        "raise the MTU", [&] { port.set_mtu(1600); }, "lower it", [&] { port.set_mtu(1500); });
    opened.sweep(
        "change RSS", [&] { port.set_rss(second); }, "change it back", [&] { port.set_rss(first); });
    opened.sweep(
        "change the address", [&] { port.set_mac_address(other_address); }, "change it back",
        [&] { port.set_mac_address(rig::own); });
    port.set_mac_address(rig::own);
    opened.sweep(
        "add addresses",
        [&] {
            port.set_filter({.addresses = {other_address, group_address}});
        },
        "remove them", [&] { port.set_filter({}); });
    port.set_filter({});
    opened.sweep(
        "turn promiscuous", [&] { port.set_promiscuous(true); }, "turn back", [&] { port.set_promiscuous(false); });
    port.create_flow(marking_rule());  // with no rule at all, the card would hold the frames back
    opened.sweep(
        "isolate", [&] { port.isolate(true); }, "end isolation", [&] { port.isolate(false); });
}

TEST(cpp_rules) {
    Opened opened;
    Port& port = opened.port;
    opened.start();
    flow::Id id = 0;
    const Action destroy = [&] { port.destroy_flow(id); };
    opened.sweep(
        "create a rule", [&] { id = port.create_flow(marking_rule()); }, "destroy it", destroy);
    opened.sweep(
        "join a group",
        [&] {
            id = port.join({"239.1.2.3"}, {flow::Queue{1}, flow::Mark{1}});
        },
        "leave it", destroy);
    destroy();
    // This one changes the entries of the rules behind it.
    opened.sweep(
        "create a multicast rule",
        [&] {
            id = port.create_flow({{flow::Eth{.destination = group_address}}, {flow::Queue{1}}});
        },
        "destroy it", destroy);
}

TEST(cpp_streams_and_direct_queues) {
    Opened opened;
    Port& port = opened.port;
    std::optional<StreamRing> ring;
    std::optional<DirectQueues> direct;
    const auto observer = [&] {
        if (ring) manual::deliver(probes());
        const StreamBatch batch = ring ? ring->flush(16) : StreamBatch{};
        if (batch) ring->release(batch);
        return format("{} streamed, direct {}; {}", batch.count, direct.has_value(), describe(port));
    };
    const auto open_ring = [&] {
        StreamRing made{port, {.payload_bytes = 20, .packets = 64, .checksums = false}};
        made.take({flow::Eth{.destination = rig::own}, flow::Udp{.destination_port = ruled_port}});
        ring = std::move(made);
    };
    sweep_both_ways(
        "open a stream ring", open_ring, "close it", [&] { ring.reset(); }, observer);
    const Memory memory = opened.eal.allocate(4096);
    const auto open_direct = [&] {
        DirectQueues made{port, {8, 8}};
        made.register_memory({memory.data(), memory.size()});
        made.take({flow::Eth{.destination = other_address}});
        made.up();
        made.drain();
        made.down();
        direct = std::move(made);
    };
    sweep_both_ways(
        "open direct queues", open_direct, "close them", [&] { direct.reset(); }, observer);
}

TEST(cpp_packets_in_queues_that_cannot_be_reset_are_counted_and_freed) {
    Opened opened;
    opened.start();
    opened.port.set_rss({.table = {0}});
    manual::deliver({probes()[0], probes()[0]});
    Burst<3> burst;
    while (burst.push(opened.pool.copy(probes()[0]))) {
    }
    CHECK_EQ(opened.port.tx(0).send(burst), 3);
    const std::string log = unit::captured_stderr([&] {
        begin({Kind::command, 1, true});
        opened.port.stop();
        end();
    });
    CHECK(log.find("keeps its buffers until") != std::string::npos);
    CHECK_EQ(opened.pool.available(), opened.pool.size());
    const PortStats stats = opened.port.stats();
    CHECK_EQ(stats.rx.dropped(DropReason::queue_stopped), 2);
    CHECK_EQ(stats.tx.dropped(DropReason::queue_stopped), 3);
    CHECK_EQ(probes_sent(), 0);
}

// Needs a card that runs by itself: millrace-sim --port gen
TEST(removal_under_load_gives_an_event_and_a_clean_close) {
    const char* const frames = std::getenv("REMOVE_AT");
    if (frames == nullptr) unit::skip("needs REMOVE_AT");
    const auto at_first = holdings();
    {
        Opened opened{std::getenv("DEVICE_ARGUMENTS")};
        const std::size_t memory = opened.eal.memory_in_use();
        Port& port = opened.port;
        std::atomic<unsigned> removals{0};
        port.on_event([&](const PortEvent& event) { removals += event.kind == PortEvent::Kind::removed ? 1 : 0; });
        PacketPool pool{opened.eal, {.packets = 4096}};
        port.configure({.pool = pool, .queues = queues});
        port.create_flow(marking_rule());
        port.start();
        millrace_sim_fault(format("remove@{}", frames).c_str());
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{60};
        const auto forward = [&](unsigned queue) {
            // Goes on for a while after the event, as an application would.
            for (unsigned turns = 0; turns < 1000 && std::chrono::steady_clock::now() < deadline; turns += removals) {
                Burst<32> burst;
                if (port.rx(queue).receive(burst) == 0 && removals == 0) std::this_thread::yield();
                port.tx(queue).send(burst);
            }
        };
        opened.eal.launch(1, [&] { forward(1); });
        forward(0);
        opened.eal.wait_all();
        const bool removed = port.removed();
        CHECK_EQ(PacketPool(opened.eal, {.packets = 8}).size(), 8);
        port.stop();
        const PortStats stats = port.stats();
        const std::string log = unit::captured_stderr([&] { opened.close(); });
        CHECK(removed && removals == 1 && stats.rx.packets + stats.rx.errors() > 0);
        CHECK_EQ(log, "");
        CHECK_EQ(pool.available(), pool.size());
        CHECK_EQ(opened.eal.memory_in_use(), memory + pool.arena().size());
    }
    for (const auto& [what, count] : holdings())
        CHECK_EQ(format("{} {}", what, count), format("{} {}", what, at_first.at(what)));
}

namespace {

void must(int result) {
    if (result < 0) throw Returned{-result};
}

template <typename T>
T* must(T* result) {
    return result != nullptr ? result : throw Returned{rte_errno};
}

std::string observe_in_c() {
    rte_eth_dev_info info{};
    if (rte_eth_dev_is_valid_port(0) == 0 || rte_eth_dev_info_get(0, &info) != 0) return "no port";
    std::string seen = format("{} and {} queues, ", info.nb_rx_queues, info.nb_tx_queues);
    bool started = false;
    detail::Registry<Port>::instance().visit([&](const Port& port) {
        started = port.started();
        seen += started ? describe(port) : port.info().interface;
    });
    if (!started) return format("{}, {} buffers out", seen, buffers_out());
    return seen + traffic(
                      [](unsigned queue, Mbuf*& packet) {
                          return rte_eth_rx_burst(0, queue, reinterpret_cast<rte_mbuf**>(&packet), 1) == 1;
                      },
                      [](unsigned queue, Mbuf* packet) {
                          return rte_eth_tx_burst(0, queue, reinterpret_cast<rte_mbuf**>(&packet), 1) == 1;
                      },
                      [] {
                          for (unsigned queue = 0; queue < queues; ++queue) rte_eth_tx_done_cleanup(0, queue, 0);
                      });
}

struct InC {
    InC() { init(); }
    ~InC() {
        rte_eal_cleanup();
        check_buffers_at_the_end();
        rte_mempool_free(pool);
    }

    void init() {
        if (rte_eal_init(command_line.argc(), command_line.argv()) < 0) throw Returned{rte_errno};
    }
    void make_pool() {
        pool = must(rte_pktmbuf_pool_create("pool", 255, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY));
    }
    static void configure(std::uint16_t count) {
        rte_eth_conf conf{};
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IPV4;
        must(rte_eth_dev_configure(0, count, count, &conf));
    }
    void start() const {
        for (unsigned queue = 0; queue < queues; ++queue) {
            must(rte_eth_rx_queue_setup(0, queue, 32, 0, nullptr, pool));
            must(rte_eth_tx_queue_setup(0, queue, 32, 0, nullptr));
        }
        must(rte_eth_dev_start(0));
    }

    CommandLine command_line;
    rte_mempool* pool = nullptr;
};

void sweep_in_c(const char* name, const Action& act, const char* undoing, const Action& undo) {
    sweep_both_ways(name, act, undoing, undo, observe_in_c);
}

}  // namespace

TEST(rte_init_and_close) {
    InC c;
    const Action clean_up = [] { must(rte_eal_cleanup()); };
    Sweep{"rte_eth_dev_close", [] { must(rte_eth_dev_close(0)); }, [&] { clean_up(), c.init(); }, observe_in_c}.run();
    clean_up();
    sweep_in_c(
        "rte_eal_init", [&] { c.init(); }, "rte_eal_cleanup", clean_up);
}

TEST(rte_set_up_start_and_stop) {
    InC c;
    sweep_both_ways(
        "rte_pktmbuf_pool_create", [&] { c.make_pool(); }, "rte_mempool_free",
        [&] { rte_mempool_free(std::exchange(c.pool, nullptr)); },
        [] { return rte_mempool_lookup("pool") != nullptr ? "a pool" : "none"; });
    InC::configure(1);
    sweep_in_c(
        "rte_eth_dev_configure", [] { InC::configure(queues); }, "again", [] { InC::configure(1); });
    sweep_in_c(
        "queue set-up and rte_eth_dev_start", [&] { c.start(); }, "rte_eth_dev_stop",
        [] { must(rte_eth_dev_stop(0)); });
}

TEST(rte_settings_and_rules) {
    InC c;
    c.make_pool();
    InC::configure(queues);
    c.start();
    sweep_in_c(
        "rte_eth_dev_set_mtu", [] { must(rte_eth_dev_set_mtu(0, 1600)); }, "again",
        [] { must(rte_eth_dev_set_mtu(0, 1500)); });
    const auto hash_with = [](std::uint8_t byte) {
        return [key = std::vector<std::uint8_t>(40, byte)]() mutable {
            rte_eth_rss_conf conf{key.data(), 40, RTE_ETH_RSS_IPV4};
            must(rte_eth_dev_rss_hash_update(0, &conf));
        };
    };
    hash_with(0x11)();
    sweep_in_c("rte_eth_dev_rss_hash_update", hash_with(0x35), "again", hash_with(0x11));
    sweep_in_c(
        "rte_eth_promiscuous_enable", [] { must(rte_eth_promiscuous_enable(0)); }, "rte_eth_promiscuous_disable",
        [] { must(rte_eth_promiscuous_disable(0)); });

    rte_flow* flow = nullptr;
    const auto create = [&] {
        const rte_flow_attr attributes{.ingress = 1};
        const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH}, {RTE_FLOW_ITEM_TYPE_IPV4}, {RTE_FLOW_ITEM_TYPE_END}};
        const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_DROP}, {RTE_FLOW_ACTION_TYPE_END}};
        rte_flow_error error{.message = ""};
        flow = rte_flow_create(0, &attributes, pattern, actions, &error);
        if (flow == nullptr) throw Returned{rte_errno, error.message};
        if (*error.message != 0) throw std::logic_error{"a handle came with an error"};
    };
    sweep_in_c("rte_flow_create", create, "rte_flow_destroy", [&] { must(rte_flow_destroy(0, flow, nullptr)); });
}
