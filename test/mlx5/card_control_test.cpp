// Adapters, queues, handles and pools as an application may use and misuse them.
#include <future>

#include <millrace/detail/driver.hpp>
#include <millrace/detail/flow_fields.hpp>

#include "manual_card.hpp"

using namespace manual;

namespace {

PortConfig small_queues(PacketPool& pool, unsigned queues = 1) {
    return {.pool = pool, .queues = queues, .rx_descriptors = 64, .tx_descriptors = 64};
}

unsigned send_from(PacketPool& pool, const TxQueue& queue, const Frame& frame) {
    Burst<1> burst;
    CHECK(burst.push(pool.copy(frame)));
    return queue.send(burst);
}

bool was_sent(const Frame& frame) { return std::ranges::count(collect(), frame) == 1; }

void check_behaves_as_stopped(Card& card, const RxQueue& rx, const TxQueue& tx) {
    Burst<4> burst;
    CHECK(rx.receive(burst) == 0 && rx.waiting() == 0 && rx.fd() == -1 && !rx.arm() && rx.descriptors() == 0);
    CHECK(send_from(card.pool, tx, plain(64)) == 0 && tx.cleanup() == 0 && tx.in_flight() == 0);
}

// Three null ports behind one probe.
struct TripleAdapter : detail::Adapter {
    static inline unsigned alive = 0;

    explicit TripleAdapter(Eal& owner) : eal{owner} { ++alive; }
    ~TripleAdapter() override { --alive; }
    unsigned port_count() const noexcept override { return 3; }
    std::unique_ptr<detail::Device> open_port(unsigned index) override {
        const auto drivers = builtin_drivers();
        const Driver* const null = *std::ranges::find(drivers, std::string_view{"net_null"}, &Driver::name);
        return nulls.emplace_back(null->probe(eal, {}, {format("net_null{}", index)}))->open_port(0);
    }

    Eal& eal;
    std::vector<std::unique_ptr<detail::Adapter>> nulls;
};

}  // namespace

TEST(a_handle_outlasts_its_queue_and_its_port) {
    Card card;
    card.start(small_queues(card.pool, 2));
    const RxQueue rx = card.port.rx(0), rx_gone = card.port.rx(1);
    const TxQueue tx = card.port.tx(0), tx_gone = card.port.tx(1);
    card.port.stop();
    card.start(small_queues(card.pool));
    check_behaves_as_stopped(card, rx_gone, tx_gone);

    deliver(numbered(3));
    Burst<4> burst;
    CHECK(rx.waiting() == 3 && rx.receive(burst) == 3);
    burst.clear();
    CHECK(send_from(card.pool, tx, plain(70)) == 1 && was_sent(plain(70)));

    { const Port closing = std::move(card.port); }
    check_behaves_as_stopped(card, rx, tx);
    CHECK_ERROR(card.port.start(), "moved");
    CHECK_EQ(card.pool.available(), card.pool.size());
}

TEST(a_pool_that_goes_first_stops_only_a_port_that_uses_it) {
    for (const Direction direction : {Direction::rx, Direction::tx}) {
        Card card;
        std::optional<PacketPool> doomed{std::in_place, card.eal(), PacketPoolConfig{.packets = 256}};
        card.start(small_queues(direction == Direction::rx ? *doomed : card.pool));
        CHECK(PacketPool(card.eal(), {.packets = 8}).size() == 8 && card.port.started());
        if (direction == Direction::tx) CHECK_EQ(send_from(*doomed, card.port.tx(0), plain(1000)), 1);
        doomed.reset();
        CHECK(!card.port.started() && card.receive().empty());
        if (direction == Direction::rx) CHECK_ERROR(card.port.start(), "has been destroyed");
        card.start(small_queues(card.pool));
        deliver(numbered(2));
        CHECK(card.receive() == numbered(2));
        collect();
        card.check_balance();
    }
}

TEST(a_port_that_only_sends_needs_no_pool) {
    Card card;
    CHECK_ERROR(card.start({}), "pool");
    PortConfig config = small_queues(card.pool);
    config = PortConfig{.tx_queues = 1};
    card.start(config);
    CHECK(card.port.queue_count(Direction::rx) == 0 && card.pool.available() == card.pool.size());
    CHECK(send_from(card.pool, card.port.tx(0), plain(80)) == 1 && was_sent(plain(80)));
}

TEST(each_queue_has_its_own_size_and_offloads) {
    Card card;
    Port& port = card.port;
    port.configure(small_queues(card.pool, 2));
    port.setup_queue(Direction::rx, 1, {.descriptors = 100, .rx_offloads = RxOffload::vlan_strip});
    port.setup_queue(Direction::tx, 0, {.descriptors = 256, .deferred = true});
    CHECK_ERROR(port.setup_queue(Direction::rx, 2, {}), "queue 2");
    CHECK_ERROR(port.setup_queue(Direction::rx, 0, {.rx_offloads = RxOffload::vlan_filter}), "vlan_filter");
    port.start();
    CHECK_ERROR(port.setup_queue(Direction::rx, 0, {}), "stop");
    CHECK(port.rx(0).descriptors() == 64 && port.rx(1).descriptors() == 128 && port.tx(0).descriptors() == 256);
    CHECK_EQ(send_from(card.pool, port.tx(0), plain(64)), 0);

    Frame tagged = plain(64);
    tagged.insert(tagged.begin() + 12, {0x81, 0, 0, 7});
    for (const std::uint16_t queue : {0, 1}) {
        const flow::Id rule = port.create_flow({{}, {flow::Queue{queue}}});
        deliver({tagged});
        Burst<2> burst;
        CHECK(port.rx(queue).receive(burst) == 1 && bytes_of(burst[0]) == (queue == 0 ? tagged : plain(64)));
        port.destroy_flow(rule);
    }
}

TEST(a_rule_number_never_names_another_rule) {
    Card card;
    card.start(small_queues(card.pool));
    const flow::Id stale = card.port.create_flow({{flow::Tcp{}}, {flow::Drop{}}});
    card.port.flush_flows();
    card.port.create_flow({{flow::Udp{}}, {flow::Drop{}}});
    CHECK_ERROR(card.port.destroy_flow(stale), "has no flow rule");
    CHECK_ERROR(card.port.create_flow({.actions = {flow::Drop{}}, .table = {.transfer = true}}), "switchdev");
    CHECK_EQ(card.port.flows().size(), 1);
}

TEST(direct_queues_are_a_destination_like_any_other) {
    Card card;
    card.start(small_queues(card.pool));
    flow::Queue destination{};
    {
        const DirectQueues direct{card.port, {8, 8}};
        destination = direct.queue();
        card.port.create_flow({{flow::Eth{.type = 0x88b5}}, {destination}});
        deliver(numbered(1));
        CHECK(card.receive().empty() && card.port.flows().size() == 1);
    }
    CHECK(card.port.flows().empty());
    CHECK_ERROR(card.port.create_flow({{}, {destination}}), "closed");
    deliver(numbered(1));
    CHECK(card.receive() == numbered(1));
}

// Two rules with one pattern are refused, so a field that the driver overlooked would show.
TEST(every_field_of_the_table_reaches_the_card) {
    Card card;
    card.start(small_queues(card.pool));
    unsigned fields = 0;
    for (const detail::FlowHeader& header : detail::flow_headers()) {
        if (header.name.starts_with("icmp") && card.port.info().model.find("-4") != std::string::npos) continue;
        for (const detail::FlowField& field : header.fields) {
            // A tag's index means nothing without its data, and a vport nothing outside a transfer rule.
            if (field.store == nullptr || field.name == "index" || header.name == "vport") continue;
            for (const bool with_field : {false, true}) {
                flow::Pattern pattern(header.blank ? 0 : 1, flow::Gre{});
                detail::HeaderMatch match{header};
                const detail::FieldBits mask = field.name == "v_pt_rsv_flags" ? 7 : field.usual_mask;
                if (with_field) match.set(field, {field.takes_range ? 0U : 1U, 0, mask});
                match.add_to(pattern);
                try {
                    card.port.create_flow({pattern, {flow::Drop{}}});
                } catch (const flow::RuleError& error) {
                    const std::string why = error.what();
                    CHECK_EQ(why.find("DevX") != std::string::npos ? "" : why, "");
                }
            }
            fields += card.port.flows().size() == 2 ? 1 : 0;
            card.port.flush_flows();
        }
    }
    CHECK(fields >= 28);
}

TEST(statistics_do_not_wait_for_a_stop) {
    Card card;
    card.start(small_queues(card.pool));
    deliver(numbered(5));
    CHECK_EQ(card.receive().size(), 5);

    // The stop frees this packet, and so stands still until the statistics have been read.
    struct Reader {
        Port* port;
        std::future<PortStats> stats;
        bool in_time;
    } reader{&card.port};
    const auto read = [](void* /*memory*/, void* context) {
        auto& self = *static_cast<Reader*>(context);
        self.stats = std::async(std::launch::async, [&] { return self.port->xstats(), self.port->stats(); });
        self.in_time = self.stats.wait_for(std::chrono::seconds{20}) == std::future_status::ready;
    };
    ExternalBuffer external{read, &reader, 0};
    const Packet memory = card.pool.copy(plain(1000));
    Packet packet = card.pool.allocate();
    CHECK(packet->attach({reinterpret_cast<std::byte*>(memory->data()), 1000}, external) && packet->append(1000));
    Burst<1> burst;
    CHECK(burst.push(std::move(packet)) && card.port.tx(0).send(burst) == 1);
    card.port.stop();
    CHECK(reader.in_time && reader.stats.get().rx.packets == 5);
    collect();
}

TEST(a_port_forwards_without_loss_while_its_pool_grows_tenfold) {
    for (const Arguments& path :
         {Arguments{}, {{"rx_vec_en", "0"}, {"tx_vec_en", "0"}}, {{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}}}) {
        Card card{path};
        PacketPool pool{card.eal(), {.packets = 512, .cache_size = 32, .grow_to = 5120}};
        card.start(small_queues(pool));
        const std::byte* const start = pool.arena().data();
        std::vector<Packet> held;
        for (unsigned round = 0; held.size() < 4800; ++round) {
            // The card is stepped as fast as this thread runs, so it is given the time that a wire would take.
            while (pool.size() < pool.max_size() && pool.available() < 200) std::this_thread::yield();
            const std::vector frames(16, plain(600, round));
            deliver(frames);
            Burst<16> burst;
            while (burst.size() < 16 && card.port.rx(0).receive(burst) != 0) continue;
            CHECK_EQ(card.port.tx(0).send(burst), 16);
            CHECK_EQ(std::ranges::count(collect(), frames[0]), 16);
            for (unsigned i = 0; i < 32; ++i) CHECK(held.emplace_back(pool.allocate()));
        }
        held.clear();
        card.port.stop();
        CHECK(pool.size() == 5120 && pool.available() == 5120 && pool.arena().data() == start);
        CHECK(card.port.summary().ends_with("lost none"));
    }
}

TEST(an_adapter_yields_its_ports_and_lasts_as_long_as_any) {
    Eal eal{{.no_huge = true, .no_pci = true, .no_telemetry = true}};
    constexpr Driver triple{"net_triple", nullptr,
                            [](Eal& owner, const PciDevice&, const DeviceRequest&) -> std::unique_ptr<detail::Adapter> {
                                return std::make_unique<TripleAdapter>(owner);
                            }};
    const Driver* const drivers[] = {&triple};
    Devices devices{eal, drivers};
    CHECK(devices.attach_all({"net_triple0"}, drivers) == std::vector{0U, 1U, 2U});
    {
        const Port port = devices.start(1, {.tx_queues = 1});
        CHECK_ERROR(devices.detach(1), "close it first");
        devices.detach(0);
        devices.detach(2);
        CHECK_ERROR(devices.open(2), "detached");
        CHECK_EQ(TripleAdapter::alive, 1);
    }
    CHECK_EQ(TripleAdapter::alive, 0);
}
