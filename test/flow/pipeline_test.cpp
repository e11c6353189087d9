// Random rules over several groups, and random frames: the card does with each what the interpreter does.
#include <random>
#include <set>

#include "flow/interpreter.hpp"

namespace interpreter {

namespace {

// In the order that frames may pass them, which on receive is not that of their numbers.
constexpr unsigned ingress_groups[] = {0, 2, 70000, 1, 300}, egress_groups[] = {0, 1, 2};

class Generator {
public:
    Generator(unsigned seed, unsigned hairpin) : random_{seed}, hairpin_{hairpin} {}

    unsigned below(std::size_t bound) { return random_() % bound; }

    Frame frame() {
        Frame made{{level()}};
        if (!one_in(3)) return made;
        Level outer = level();
        outer.tcp = false;
        outer.destination_port = 4789;
        made.levels.insert(made.levels.begin(), outer);
        return made;
    }

    /// Its priority is unlike that of any other in its table.
    Rule rule(const std::map<Id, Rule>& others) {
        const bool egress = one_in(3);
        const std::span<const unsigned> groups = egress ? std::span<const unsigned>{egress_groups} : ingress_groups;
        const unsigned place = below(groups.size());
        Rule made{.priority = below(place == 0 ? Rule::priorities : Rule::priorities_in_other_groups),
                  .table = {egress ? Direction::tx : Direction::rx, groups[place]}};
        const auto clashes = [&](const auto& other) {
            return std::tie(made.priority, made.table.direction, made.table.group) ==
                   std::tie(other.second.priority, other.second.table.direction, other.second.table.group);
        };
        if (std::ranges::any_of(others, clashes)) return rule(others);
        Known known = add_headers(made.pattern);
        if (place != 0 && one_in(4)) made.pattern.emplace_back(HasTag{below(2), {below(2), 1}});
        if ((place != 0 || egress) && one_in(5)) made.pattern.emplace_back(HasMeta{{below(2), 1}});
        if (place != 0 && !egress && one_in(8)) made.pattern.emplace_back(HasMark{below(2)});
        if (known.udp_to_any_port && one_in(2)) {
            made.pattern.emplace_back(Vxlan{one_in(2) ? Masked{1 + below(2)} : Masked<std::uint32_t>{}});
            const Known inner = add_headers(made.pattern, true);
            if (!egress && one_in(2)) made.actions.emplace_back(Decap{}), known = inner;
        }
        if (!egress && place == 0 && made.actions.empty() && one_in(10))
            return made.actions = {Count{}, ToKernel{}}, made;
        add_actions(made, known, groups.subspan(place + 1));
        return made;
    }

private:
    struct Known {
        bool ip = false, ports = false, udp_to_any_port = false;
    };

    bool one_in(unsigned count) { return below(count) == 0; }
    template <typename T>
    Masked<T> maybe(const T& value) {
        return one_in(3) ? Masked<T>{value} : Masked<T>{};
    }
    MacAddress mac() {
        return {{static_cast<std::uint8_t>(one_in(3) ? 1 : 2), 0, 0, 0, 0, static_cast<std::uint8_t>(1 + below(2))}};
    }
    Ipv4Address ipv4() { return {{10, 0, 0, static_cast<std::uint8_t>(below(2))}}; }
    Ipv6Address ipv6() {
        return {{0x20, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, static_cast<std::uint8_t>(below(2))}};
    }
    std::uint16_t port() { return 1020 + below(8); }
    std::uint16_t vlan() { return 1 + below(2); }

    Level level() {
        Level made{mac(),
                   mac(),
                   {},
                   one_in(3),
                   one_in(2),
                   ipv4(),
                   ipv4(),
                   ipv6(),
                   ipv6(),
                   static_cast<std::uint8_t>(below(256)),
                   static_cast<std::uint8_t>(63 + below(2)),
                   port(),
                   port(),
                   below(~0U),
                   1 + below(2)};
        while (made.tags.size() < 2 && one_in(3)) made.tags.push_back(vlan());
        return made;
    }

    template <typename Transport>
    Transport transport() {
        Transport item{.source_port = maybe(port())};
        if (const std::uint16_t first = port(); one_in(4))
            item.destination_ports = {first, static_cast<std::uint16_t>(first + below(3000))};
        return item;
    }

    Known add_headers(Pattern& pattern, bool inner = false) {
        if (one_in(3)) pattern.emplace_back(Eth{.destination = mac()});
        for (unsigned tags = 0; tags < 2 && one_in(6); ++tags) pattern.emplace_back(Vlan{.id = maybe(vlan())});
        if (one_in(inner ? 2 : 3)) return {};
        pattern.push_back(one_in(4)
                              ? Item{Ipv6{.destination = maybe(ipv6())}}
                              : Ipv4{.source = maybe(ipv4()),
                                     .time_to_live = one_in(6) ? Masked<std::uint8_t>{63} : Masked<std::uint8_t>{}});
        if (one_in(3)) return {true};
        if (one_in(2)) return pattern.emplace_back(Udp{}), Known{true, true, true};
        pattern.push_back(one_in(2) ? Item{transport<Tcp>()} : transport<Udp>());
        return {true, true};
    }

    Action modification(const Known& known) {
        switch (below(11)) {
            case 0: return Set{one_in(2) ? Field::mac_source : Field::mac_destination, mac()};
            case 1: return Set{one_in(2) ? Field::ipv4_source : Field::ipv4_destination, ipv4()};
            case 2:
                return Set{Field::ipv6_destination, Value::Bits{random_()} << below(96),
                           Value::Bits{0xffffff} << below(104)};
            case 3: return Set{Field::meta, below(4), one_in(2) ? 0x5U : ~0U};
            case 4: return Add{Field::tcp_sequence, std::int64_t{below(2000)} - 1000};
            case 5: return flow::Copy{Field::ipv4_source, tag(below(2)), 1 + below(8), 0, 0};
            case 6: return flow::Copy{Field::mac_source, Field::ipv6_destination, 1 + below(24), below(24), below(100)};
            case 7: return known.ip ? Action{Add{Field::ttl, -1}} : modification(known);
            case 8:
                return known.ports ? Action{Set{one_in(2) ? Field::source_port : Field::destination_port, port()}}
                                   : modification(known);
            default: return Set{tag(below(2)), below(2)};
        }
    }

    void add_actions(Rule& rule, const Known& known, std::span<const unsigned> later_groups) {
        std::vector<Action>& actions = rule.actions;
        const bool egress = rule.table.direction == Direction::tx, jumps = !later_groups.empty() && !one_in(3);
        const bool drops = !jumps && one_in(8), turns_back = !egress && !jumps && !drops && one_in(2);
        if (!egress && one_in(5)) actions.emplace_back(PopVlan{});
        for (unsigned count = below(4); count != 0; --count) actions.push_back(modification(known));
        const std::size_t before = actions.size();
        if ((egress || turns_back) && one_in(6)) actions.emplace_back(PushVlan{vlan(), 0});
        if ((egress || turns_back) && one_in(6)) {
            const Level& own = Interpreter::tunnel;
            actions.emplace_back(Encap{headers({Eth{own.destination, own.source}, Ipv4{own.source4, own.destination4},
                                                Udp{own.source_port}, Vxlan{own.vni}})});
        }
        const bool adds_headers = actions.size() != before;
        if (!egress && !drops && one_in(3)) actions.emplace_back(Mark{below(2)});
        if (!egress && !adds_headers && one_in(8)) actions.emplace_back(Mirror{{below(rig::queues)}});
        actions.emplace_back(Count{});
        const auto queue = static_cast<std::uint16_t>(turns_back ? hairpin_ : below(rig::queues));
        if (jumps) actions.emplace_back(Jump{later_groups[below(later_groups.size())]});
        if (drops) actions.emplace_back(flow::Drop{});
        if (!egress && !jumps && !drops) actions.push_back(one_in(3) ? Action{Rss{{queue}}} : flow::Queue{queue});
    }

    std::mt19937 random_;
    unsigned hairpin_;
};

Outcome observe(const Port& port, const Bytes& frame) {
    CHECK_EQ(millrace_sim_inject(0, frame.data(), frame.size(), 1), 1);
    millrace_sim_step();
    Outcome outcome;
    for (unsigned queue = 0; queue < rig::queues; ++queue) {
        Burst<8> burst;
        port.rx(queue).receive(burst);
        for (const Mbuf& packet : burst) {
            outcome.copies.emplace_back(
                queue, Bytes{packet.bytes().begin(), packet.bytes().end()},
                (packet.ol_flags & rx_flag::mark) != 0 ? std::optional{packet.hash.fdir.hi} : std::nullopt);
        }
    }
    for (const Bytes& sent : rig::sent_frames()) {
        if (sent.back() == Frame::filler)
            outcome.copies.emplace_back(Outcome::wire, sent, std::nullopt);  // or the kernel sent it
    }
    std::ranges::sort(outcome.copies);
    return outcome;
}

std::string text_of(const Outcome& outcome) {
    std::string text;
    for (const auto& [queue, bytes, mark] : outcome.copies) {
        text += format("\nqueue {}, mark {}: ", static_cast<int>(queue), mark ? static_cast<int>(*mark) : -1);
        for (const std::uint8_t byte : bytes) text += format("{:02x}", byte);
    }
    return text;
}

// What a virtual function sends to its own address never reaches the wire.
Outcome less_the_switchs(Outcome outcome, const Port& port) {
    const char* const function = std::getenv("MILLRACE_TEST_LINUX");
    if (function == nullptr || std::string_view{function} != "vf") return outcome;
    std::erase_if(outcome.copies, [own = port.mac_address()](const auto& copy) {
        return std::get<0>(copy) == Outcome::wire && std::memcmp(std::get<1>(copy).data(), &own, sizeof own) == 0;
    });
    return outcome;
}

}  // namespace

TEST(the_card_agrees_with_an_interpreter_of_groups_and_rewriting) {
    rig::Rig rig;
    if (!rig.processes_packets()) return CHECK_ERROR((Hairpin{rig.port, rig.port}), "no hairpin queues", "ConnectX-5");
    rig.port.isolate(true);
    rig.keep_one_rule();
    const Hairpin hairpin{rig.port, rig.port};
    std::set<unsigned> places_reached;
    for (unsigned seed = 0; seed < 2 * rig::seeds(); ++seed) {
        Generator generator{seed, hairpin.number()};
        Interpreter interpreter{.hairpin = hairpin.number()};
        rig.port.reset_stats();
        for (unsigned round = 0; round < 4; ++round) {
            std::erase_if(interpreter.rules, [&](const auto& rule) {
                return generator.below(3) == 0 && (rig.port.destroy_flow(rule.first), true);
            });
            while (interpreter.rules.size() < 50) {
                const Rule rule = generator.rule(interpreter.rules);
                interpreter.rules.emplace(rig.port.create_flow(rule), rule);
            }
            if (round == 2) rig.port.stop(), rig.port.start();
            for (unsigned count = 0; count < 60; ++count) {
                const Frame frame = generator.frame();
                const Outcome expected = less_the_switchs(interpreter.receive(frame), rig.port);
                const Outcome seen = observe(rig.port, frame.bytes());
                for (const auto& copy : expected.copies) places_reached.insert(std::get<0>(copy));
                if (seen.copies == expected.copies) continue;
                CHECK_EQ(text_of(seen), format("{}\nfor seed {} and{}\n{}", text_of(expected), seed,
                                               text_of({{{0, frame.bytes(), {}}}}), rig.port.dump_flows()));
            }
        }
        for (const auto& [id, hits] : rig.port.query_flows()) {
            const bool counts_the_kernels_too = interpreter.rules.at(id).table.direction == Direction::tx;
            CHECK(hits.packets == interpreter.hits[id] ||
                  (counts_the_kernels_too && hits.packets > interpreter.hits[id]));
        }
        CHECK_EQ(rig::counter(rig.port, "rx_group_misses"), interpreter.group_misses);
        for (const auto& [id, rule] : interpreter.rules) rig.port.destroy_flow(id);
    }
    CHECK_EQ(places_reached.size(), rig::queues + 1);
}

}  // namespace interpreter
