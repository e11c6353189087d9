// Random rules come and go, and the card must treat random frames as a plain reading of those rules would.
#include <algorithm>
#include <random>

#include <millrace/toeplitz.hpp>

#include "flow/rig.hpp"

using namespace rig;
using namespace millrace::flow;

namespace {

template <typename T>
bool fits(const Masked<T>& field, std::type_identity_t<T> actual) {
    using Raw = std::array<std::uint8_t, sizeof(T)>;
    const Raw value = std::bit_cast<Raw>(field.value), mask = std::bit_cast<Raw>(field.mask),
              seen = std::bit_cast<Raw>(actual);
    for (std::size_t i = 0; i < sizeof(T); ++i) {
        if (((value[i] ^ seen[i]) & mask[i]) != 0) return false;
    }
    return true;
}

struct Reader {
    const Frame& frame;
    const Headers* h = &frame.outer;

    bool operator()(const auto& /*never generated*/) const { throw std::logic_error{"an unknown item"}; }
    bool operator()(const Eth& eth) const {
        if (h != &frame.outer && frame.is_gre()) return false;
        if (eth.type.mask != 0 && !eth.has_vlan.mask && h->tag) return false;
        return fits(eth.destination, h->destination) && fits(eth.source, h->source) && fits(eth.type, h->type) &&
               fits(eth.has_vlan, h->tag.has_value());
    }
    bool operator()(const Vlan& vlan) const {
        return h->tag && fits(vlan.id, *h->tag & 0xfff) && fits(vlan.priority, *h->tag >> 13) &&
               fits(vlan.drop_eligible, (*h->tag & 0x1000) != 0) && fits(vlan.inner_type, h->type);
    }
    bool operator()(const Ipv4& ip) const {
        return h->type == ether_type::ipv4 && fits(ip.source, h->source4) && fits(ip.destination, h->destination4) &&
               fits(ip.protocol, h->protocol) && fits(ip.type_of_service, h->traffic_class) &&
               fits(ip.time_to_live, h->hops) && fits(ip.is_fragment, h->first_fragment);
    }
    bool operator()(const Ipv6& ip) const {
        return h->type == ether_type::ipv6 && fits(ip.source, h->source6) && fits(ip.destination, h->destination6) &&
               fits(ip.protocol, h->protocol) && fits(ip.traffic_class, h->traffic_class) &&
               fits(ip.hop_limit, h->hops) && fits(ip.flow_label, h->flow_label) &&
               fits(ip.is_fragment, h->first_fragment);
    }
    bool ports(const auto& item) const {
        return fits(item.source_port, h->source_port) && fits(item.destination_port, h->destination_port);
    }
    bool operator()(const Tcp& tcp) const {
        return h->carries(ip_protocol::tcp) && ports(tcp) && fits(tcp.flags, h->tcp_flags);
    }
    bool operator()(const Udp& udp) const { return h->carries(ip_protocol::udp) && ports(udp); }
    bool message(const auto& item) const { return fits(item.type, h->icmp_type) && fits(item.code, h->icmp_code); }
    bool operator()(const Icmp& icmp) const { return h->carries(ip_protocol::icmp) && message(icmp); }
    bool operator()(const Icmp6& icmp) const { return h->carries(ip_protocol::icmpv6) && message(icmp); }
    bool enter_tunnel() {
        if (frame.inner) h = &*frame.inner;
        return true;
    }
    bool operator()(const Vxlan& vxlan) {
        return frame.is_vxlan() && fits(vxlan.vni, frame.tunnel_id) && enter_tunnel();
    }
    bool operator()(const Gre& gre) {
        return frame.is_gre() && enter_tunnel() && fits(gre.protocol, h->type) &&
               fits(gre.has_key, frame.gre_has_key) &&
               (gre.key.mask == 0 || (frame.gre_has_key && fits(gre.key, frame.tunnel_id)));
    }
};

bool matches(const Pattern& pattern, const Frame& frame) {
    Reader reader{frame};
    return std::ranges::all_of(pattern, [&](const Item& item) { return std::visit(reader, item); });
}

bool names_outer_ip(const Pattern& pattern) {
    for (const Item& item : pattern) {
        if (std::holds_alternative<Vxlan>(item) || std::holds_alternative<Gre>(item)) break;
        if (std::holds_alternative<Ipv4>(item) || std::holds_alternative<Ipv6>(item)) return true;
    }
    return false;
}

unsigned spread(const Frame& frame, const Rss& rss, const Pattern& pattern) {
    const Headers& h = frame.outer;
    const HashType version = h.type == ether_type::ipv4 ? HashType::ipv4 | HashType::ipv4_tcp | HashType::ipv4_udp
                                                        : HashType::ipv6 | HashType::ipv6_tcp | HashType::ipv6_udp;
    const HashType types = without(rss.types, without(HashType::all, version));
    const bool ports = !h.first_fragment && ((h.protocol == ip_protocol::tcp && has(types, HashType::tcp)) ||
                                             (h.protocol == ip_protocol::udp && has(types, HashType::udp)));
    const bool addresses = has(types, names_outer_ip(pattern) ? HashType::all : HashType::ip);
    if (!h.is_ip() || !(ports || addresses)) return rss.queues[0];
    const Bytes bytes = frame.bytes();
    static std::map<Bytes, Toeplitz> hashes;
    const Toeplitz& toeplitz = hashes.try_emplace(rss.key, rss.key).first->second;
    return rss.queues[toeplitz.hash_frame(bytes, parse_frame(bytes).outer, ports) % 512 % rss.queues.size()];
}

Arrival outcome(const Rule& rule, const Frame& frame) {
    Arrival arrival;
    for (const Action& action : rule.actions) {
        if (const auto* queue = std::get_if<Queue>(&action)) arrival.queue = queue->index;
        if (const auto* rss = std::get_if<Rss>(&action)) arrival.queue = spread(frame, *rss, rule.pattern);
        if (const auto* mark = std::get_if<Mark>(&action)) arrival.mark = mark->id;
        arrival.flagged |= std::holds_alternative<Mark>(action) || std::holds_alternative<Flag>(action);
    }
    return arrival;
}

// Values come from short lists, so that rules overlap. Each multicast address has its unicast twin.
class Generator {
public:
    Generator(unsigned seed, bool counts) : random_{seed}, counts_{counts} {}

    bool one_in(unsigned n) { return random_() % n == 0; }
    unsigned below(std::size_t n) { return random_() % n; }

    Frame frame() {
        Frame frame{headers()};
        if (frame.outer.is_ip() && one_in(3)) {
            frame = {frame.outer, headers(), pick<std::uint32_t>({1, 42, 0xabcdef}), one_in(2)};
            frame.outer.protocol = pick({ip_protocol::udp, ip_protocol::gre});
            frame.outer.destination_port = VxlanHeader::udp_port;
            frame.outer.first_fragment = false;
        }
        return frame;
    }

    /// One that `frame` matches.
    Rule rule(const Frame& frame) {
        Rule rule{.actions = actions(), .priority = below(Rule::priorities)};
        const bool to_the_end = describe(frame.outer, true, frame.is_gre(), rule.pattern);
        if (!frame.inner || !to_the_end) return rule;
        if (frame.is_vxlan()) {
            if (auto* udp = std::get_if<Udp>(&rule.pattern.back())) udp->destination_port = {};
            rule.pattern.emplace_back(Vxlan{maybe(frame.tunnel_id)});
        } else {
            rule.pattern.emplace_back(Gre{.protocol = maybe(frame.inner->type),
                                          .has_key = maybe(frame.gre_has_key),
                                          .key = frame.gre_has_key ? maybe(frame.tunnel_id) : Masked<std::uint32_t>{}});
        }
        describe(*frame.inner, frame.is_vxlan(), false, rule.pattern);
        return rule;
    }

private:
    template <typename T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

    Headers headers() {
        const auto mac = [&] {
            return MacAddress::parse(
                pick({"02:00:00:00:00:01", "02:00:00:00:00:01", "ff:ff:ff:ff:ff:ff", "fe:ff:ff:ff:ff:ff",
                      "01:00:5e:00:01:01", "00:00:5e:00:01:01", "33:33:00:00:00:01"}));
        };
        const auto ipv4 = [&] {
            return Ipv4Address::parse(pick({"10.0.0.1", "10.0.1.2", "239.1.1.1", "255.255.255.255"}));
        };
        const auto ipv6 = [&] { return Ipv6Address::parse(pick({"2001:db8::1", "2001:db8::e000:2", "ff02::1"})); };
        const auto port = [&] { return pick<std::uint16_t>({53, 80, 9999}); };
        const auto small = [&] { return pick<std::uint8_t>({1, 8, 0x92}); };
        Headers h{
            mac(),     mac(),
            {},        pick({ether_type::ipv4, ether_type::ipv4, ether_type::ipv6, ether_type::ipv6, ether_type::arp}),
            ipv4(),    ipv4(),
            ipv6(),    ipv6(),
            0,         small(),
            small(),   small() * 0x1001U,
            one_in(5), port(),
            port(),    small(),
            small(),   small()};
        h.protocol = pick({ip_protocol::udp, ip_protocol::udp, ip_protocol::tcp, ip_protocol::sctp,
                           h.type == ether_type::ipv4 ? ip_protocol::icmp : ip_protocol::icmpv6});
        if (one_in(3)) h.tag = pick<std::uint16_t>({0, 5, 0xb005, 0x6fff});
        return h;
    }

    template <typename T>
    Masked<T> maybe(T value) {
        if (!one_in(4)) return {};
        Masked<T> field{value};
        if (one_in(2)) return field;
        if constexpr (std::is_integral_v<T>) {
            field.mask = static_cast<T>(random_());
        } else {
            for (std::uint8_t& byte : field.mask.bytes) byte = pick<std::uint8_t>({0, 1, 0xe0, 0xff});
        }
        return field;
    }

    // False if it stops short of the last header.
    bool describe(const Headers& h, bool has_ethernet, bool ends_at_ip, Pattern& pattern) {
        if (has_ethernet && !one_in(4)) {
            Eth eth{one_in(3) ? h.destination : maybe(h.destination),
                    one_in(3) ? maybe(h.source) : Masked<MacAddress>{}};
            if (one_in(4)) eth.type = h.type;
            if (one_in(4) || (h.tag && eth.type.mask != 0)) eth.has_vlan = h.tag.has_value();
            pattern.emplace_back(eth);
        }
        if (has_ethernet && h.tag && one_in(2)) {
            pattern.emplace_back(Vlan{maybe<std::uint16_t>(*h.tag & 0xfff), maybe<std::uint8_t>(*h.tag >> 13),
                                      maybe((*h.tag & 0x1000) != 0), maybe(h.type)});
        }
        if (!h.is_ip() || one_in(4)) return false;
        if (h.type == ether_type::ipv4) {
            pattern.emplace_back(Ipv4{maybe(h.source4), maybe(h.destination4), maybe(h.protocol),
                                      maybe(h.traffic_class), maybe(h.hops), maybe(h.first_fragment)});
        } else {
            pattern.emplace_back(Ipv6{maybe(h.source6), maybe(h.destination6), maybe(h.protocol),
                                      maybe(h.traffic_class), maybe(h.hops), maybe(h.flow_label),
                                      maybe(h.first_fragment)});
        }
        if (ends_at_ip) return true;
        if (one_in(4)) return false;
        if (h.protocol == ip_protocol::tcp)
            pattern.emplace_back(Tcp{maybe(h.source_port), maybe(h.destination_port), maybe(h.tcp_flags)});
        if (h.protocol == ip_protocol::udp) pattern.emplace_back(Udp{maybe(h.source_port), maybe(h.destination_port)});
        if (h.protocol == ip_protocol::icmp) pattern.emplace_back(Icmp{maybe(h.icmp_type), maybe(h.icmp_code)});
        if (h.protocol == ip_protocol::icmpv6) pattern.emplace_back(Icmp6{maybe(h.icmp_type), maybe(h.icmp_code)});
        return true;
    }

    std::vector<Action> actions() {
        if (one_in(8)) return {pick<Action>({flow::Drop{}, ToKernel{}})};
        std::vector<Action> actions{Queue{below(queues)}};
        if (one_in(3)) {
            Rss rss{pick<std::vector<std::uint16_t>>({{0, 1, 2, 3}, {3, 1}, {2, 3, 0}}),
                    pick({HashType::all, HashType::ip, HashType::udp, HashType::ipv4 | HashType::ipv6_tcp}), Bytes(40)};
            std::ranges::generate(rss.key, std::minstd_rand{1 + below(2)});
            actions[0] = rss;
        }
        if (one_in(8)) return {actions[0], Flag{}};
        actions.emplace_back(Mark{next_mark_++});
        if (counts_) actions.emplace_back(Count{});
        return actions;
    }

    std::mt19937 random_;
    bool counts_;
    std::uint32_t next_mark_ = 0;
};

class Trial : Rig {
public:
    explicit Trial(unsigned seed) : seed_{seed}, make_{seed, !on_verbs} { keep_one_rule(); }

    /// Returns how many frames a rule took.
    unsigned run() {
        for (step_ = 0; step_ < 40; ++step_) {
            change_or_start_afresh();
            for (const auto& [id, frame] : examples_) check(frame);
            for (unsigned i = 0; i < 8; ++i) check(variation());
        }
        for (const auto& [id, rule] : rules_) {
            if (rule.actions.size() == 3)
                CHECK_EQ(port.query_flow(id).packets, marked_[std::get<Mark>(rule.actions[1]).id]);
        }
        return taken_;
    }

private:
    Frame variation() {
        Frame frame = make_.frame();
        if (examples_.empty() || make_.one_in(3)) return frame;
        const MacAddress destination = frame.outer.destination;
        const Frame& example = std::next(examples_.begin(), make_.below(examples_.size()))->second;
        if (make_.one_in(2)) {
            frame.outer.destination = example.outer.destination;
            return frame;
        }
        frame = example;
        frame.outer.destination = destination;
        return frame;
    }

    // The filter too can take more cuts than there is room for.
    void change_or_start_afresh() {
        try {
            change();
        } catch (const RuleError& error) {
            CHECK_EQ(error.code().value(), ENOSPC);
            if (port.started()) return;
            port.flush_flows();
            rules_.clear();
            keep_one_rule();
            port.start();
        }
    }

    void change() {
        if (make_.one_in(10)) port.isolate(!port.isolated());
        if (make_.one_in(10)) port.set_promiscuous(!port.filter().promiscuous);
        if (make_.one_in(15)) port.stop();
        if (rules_.size() > make_.below(20)) {
            const Id id = std::next(rules_.begin(), make_.below(rules_.size()))->first;
            port.destroy_flow(id);
            rules_.erase(id);
        } else {
            create(variation());
        }
        port.start();
    }

    void create(const Frame& frame) {
        const Rule rule = make_.rule(frame);
        CHECK(matches(rule.pattern, frame));
        const bool valid = accepts(rule);
        try {
            const Id id = port.create_flow(rule);
            rules_[id] = rule;
            examples_[id] = frame;
            CHECK(valid);
        } catch (const RuleError& error) {
            CHECK(!valid);
            CHECK(error.code().value() == EEXIST || error.code().value() == ENOSPC ||
                  error.cause().find("icmp") != std::string::npos);
        }
    }

    bool filter_takes(const MacAddress& address) const {
        return !port.isolated() && (port.filter().promiscuous || address == own || address == MacAddress::broadcast() ||
                                    address.bytes[0] == 0x33);
    }

    void check(const Frame& frame) {
        const Arrival arrival = send(frame);
        if (arrival.mark) ++marked_[*arrival.mark];
        std::map<unsigned, std::vector<Arrival>> by_priority;
        for (const auto& [id, rule] : rules_) {
            if (matches(rule.pattern, frame)) by_priority[rule.priority].push_back(outcome(rule, frame));
        }
        bool right = !arrival.flagged && (arrival.queue != Arrival::nowhere) == filter_takes(frame.outer.destination);
        if (!by_priority.empty()) right = std::ranges::count(by_priority.begin()->second, arrival) != 0;
        taken_ += by_priority.empty() ? 0 : 1;
        unit::check(right,
                    format("seed {}, step {}: a frame to {} went to queue {} with mark {}", seed_, step_,
                           frame.outer.destination.to_string(), int(arrival.queue), int(arrival.mark.value_or(-1)))
                        .c_str(),
                    __FILE__, __LINE__);
    }

    unsigned seed_, step_ = 0, taken_ = 0;
    Generator make_;
    std::map<Id, Rule> rules_;
    std::map<Id, Frame> examples_;
    std::map<std::uint32_t, unsigned> marked_;
};

}  // namespace

TEST(the_card_agrees_with_a_plain_classifier) {
    for (unsigned seed = 0; seed < seeds(); ++seed) CHECK(Trial{seed}.run() > 100);
}
