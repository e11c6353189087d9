// What flow rules mean, for frames that are held as fields and not as bytes. It shares nothing with driver or card.
#pragma once

#include <map>

#include "flow/rig.hpp"

namespace interpreter {

using namespace millrace;
using namespace millrace::flow;
using rig::Bytes;

/// Ethernet, IP, and TCP or UDP.
struct Level {
    MacAddress destination = rig::own, source{{2, 0, 0, 0, 1, 0}};
    std::vector<std::uint16_t> tags{};
    bool ipv6 = false, tcp = false;
    Ipv4Address source4{}, destination4{};
    Ipv6Address source6{}, destination6{};
    std::uint8_t traffic_class = 0, ttl = 64;
    std::uint16_t source_port = 0, destination_port = 0;
    std::uint32_t sequence = 0;
    std::uint32_t vni = 0;  // if another level follows
};

struct Frame {
    static constexpr std::uint8_t filler = 0xc3;

    std::vector<Level> levels;
    std::array<std::uint32_t, 2> tags{};
    std::uint32_t meta = 0;
    std::optional<std::uint32_t> mark{};

    Bytes bytes(std::size_t first = 0) const {
        const Level& level = levels[first];
        const bool carries = first + 1 < levels.size();
        Bytes body, frame, addresses;
        put(body, std::uint32_t{level.source_port} << 16 | level.destination_port, 4);
        if (level.tcp) put(body, std::uint64_t{level.sequence} << 32, 8), put(body, 0x5010ULL << 48, 8);
        if (!level.tcp) put(body, 0, 4);
        if (carries) put(body, 0x08ULL << 56 | level.vni << 8, 8);
        append(body, carries ? bytes(first + 1) : Bytes(40, filler));
        const std::uint8_t protocol = level.tcp ? 6 : 17;
        level.ipv6 ? (append(addresses, level.source6.bytes), append(addresses, level.destination6.bytes))
                   : (append(addresses, level.source4.bytes), append(addresses, level.destination4.bytes));
        if (!level.tcp) store(body, 4, body.size());
        const std::uint16_t sum = checksum(body, checksum(addresses, body.size() + protocol) ^ 0xffff);
        if (!carries) store(body, level.tcp ? 16 : 6, sum == 0 && !level.tcp ? 0xffff : sum);

        append(frame, level.destination.bytes);
        append(frame, level.source.bytes);
        for (const std::uint16_t tci : level.tags) put(frame, 0x81000000 | tci, 4);
        put(frame, level.ipv6 ? 0x86dd : 0x0800, 2);
        Bytes ip;
        if (level.ipv6)
            put(ip, 0x60000000 | level.traffic_class << 20, 4),
                put(ip, body.size() << 16 | protocol << 8 | level.ttl, 4);
        if (!level.ipv6)
            put(ip, 0x45000000 | level.traffic_class << 16 | (20 + body.size()), 4),
                put(ip, (level.ttl << 8 | protocol) * 0x10000ULL, 8);
        append(ip, addresses);
        if (!level.ipv6) store(ip, 10, checksum(ip, 0));
        append(frame, ip);
        append(frame, body);
        return frame;
    }

private:
    static void put(Bytes& to, std::uint64_t value, unsigned count) {
        while (count-- > 0) to.push_back(value >> 8 * count);
    }
    static void append(Bytes& to, const auto& more) { std::ranges::copy(more, std::back_inserter(to)); }
    static void store(Bytes& to, std::size_t at, std::uint16_t value) { to[at] = value >> 8, to[at + 1] = value; }
    static std::uint16_t checksum(const Bytes& data, std::uint64_t sum) {
        for (std::size_t i = 0; i < data.size(); ++i) sum += data[i] << (i % 2 == 0 ? 8 : 0);
        while (sum > 0xffff) sum = (sum >> 16) + (sum & 0xffff);
        return ~sum;
    }
};

template <typename T>
bool fits(const Masked<T>& wanted, const T& value) {
    return ((Value{wanted.value}.bits ^ Value{value}.bits) & Value{wanted.mask}.bits) == 0;
}

class Matcher {
public:
    explicit Matcher(const Frame& frame) : frame_{frame} {}

    bool operator()(const auto& /*never generated*/) const { throw std::logic_error{"an unknown item"}; }
    bool operator()(const Eth& eth) {
        return fits(eth.destination, level().destination) && fits(eth.source, level().source);
    }
    bool operator()(const Vlan& vlan) {
        return tag_ < level().tags.size() && fits<std::uint16_t>(vlan.id, level().tags[tag_++] & 0xfff);
    }
    bool operator()(const Ipv4& ip) {
        return has_ip() && !level().ipv6 && fits(ip.source, level().source4) &&
               fits(ip.destination, level().destination4) && fits(ip.time_to_live, level().ttl);
    }
    bool operator()(const Ipv6& ip) { return has_ip() && level().ipv6 && fits(ip.destination, level().destination6); }
    bool operator()(const Tcp& tcp) { return level().tcp && has_ports(tcp); }
    bool operator()(const Udp& udp) { return !level().tcp && has_ports(udp); }
    bool operator()(const Vxlan& vxlan) {
        const bool found = frame_.levels.size() > 1 && level().destination_port == 4789 && fits(vxlan.vni, level().vni);
        depth_ = 1;
        tag_ = 0;
        return found;
    }
    bool operator()(const HasTag& tag) const { return fits(tag.value, frame_.tags[tag.index]); }
    bool operator()(const HasMeta& meta) const { return fits(meta.value, frame_.meta); }
    bool operator()(const HasMark& mark) const { return frame_.mark && fits(mark.id, *frame_.mark); }

private:
    const Level& level() const { return frame_.levels[depth_]; }
    bool has_ip() const { return level().tags.size() <= 2; }
    bool has_ports(const auto& item) const {
        const auto within = [](PortRange range, std::uint16_t port) {
            return range.first <= port && port <= range.last;
        };
        return has_ip() && fits(item.source_port, level().source_port) &&
               fits(item.destination_port, level().destination_port) &&
               within(item.source_ports, level().source_port) &&
               within(item.destination_ports, level().destination_port);
    }

    const Frame& frame_;
    std::size_t depth_ = 0, tag_ = 0;
};

struct Outcome {
    /// Each copy: its queue or `wire`, its bytes and its mark.
    using Copy = std::tuple<unsigned, Bytes, std::optional<std::uint32_t>>;
    static constexpr unsigned wire = ~0U;

    std::vector<Copy> copies;
};

class Interpreter {
public:
    /// What an Encap of the rules puts on.
    static inline const Level tunnel{.source4 = {{192, 0, 2, 1}},
                                     .destination4 = {{192, 0, 2, 2}},
                                     .source_port = 77,
                                     .destination_port = 4789,
                                     .vni = 1};

    Outcome receive(Frame frame) {
        Outcome outcome;
        run({Direction::rx, 0}, std::move(frame), outcome);
        std::ranges::sort(outcome.copies);
        return outcome;
    }

    std::map<Id, Rule> rules;
    std::map<Id, std::uint64_t> hits;
    unsigned hairpin = 0;
    std::uint64_t group_misses = 0;

private:
    const Rule* first_to_take(Table table, const Frame& frame) {
        const std::pair<const Id, Rule>* best = nullptr;
        for (const auto& each : rules) {
            const Rule& rule = each.second;
            Matcher matcher{frame};
            const bool matches =
                rule.table.direction == table.direction && rule.table.group == table.group &&
                std::ranges::all_of(rule.pattern, [&](const Item& item) { return std::visit(matcher, item); });
            if (matches && (best == nullptr || rule.priority < best->second.priority)) best = &each;
        }
        if (best != nullptr) ++hits[best->first];
        return best != nullptr ? &best->second : nullptr;
    }

    /// Calls `use` with the field, if the frame has it.
    static void with_field(Frame& frame, Field field, const auto& use) {
        Level& level = frame.levels[0];
        if (field == Field::mac_source) use(level.source);
        if (field == Field::mac_destination) use(level.destination);
        if (field == Field::meta) use(frame.meta);
        if (field >= Field::first_tag) use(frame.tags[field == tag(0) ? 0 : 1]);
        if (level.tags.size() > 2) return;
        if (field == Field::ttl) use(level.ttl);
        if (field == Field::source_port) use(level.source_port);
        if (field == Field::destination_port) use(level.destination_port);
        if (field == Field::tcp_sequence && level.tcp) use(level.sequence);
        if (field == Field::ipv4_source && !level.ipv6) use(level.source4);
        if (field == Field::ipv4_destination && !level.ipv6) use(level.destination4);
        if (field == Field::ipv6_destination && level.ipv6) use(level.destination6);
    }

    static Value::Bits read(Frame& frame, Field field) {
        Value::Bits bits = 0;
        with_field(frame, field, [&](const auto& held) { bits = Value{held}.bits; });
        return bits;
    }

    static void write(Frame& frame, Field field, Value::Bits value, Value::Bits mask) {
        Value::Bits bits = (read(frame, field) & ~mask) | (value & mask);
        with_field(frame, field, [&]<typename T>(T& held) {
            if constexpr (std::is_integral_v<T>) {
                held = static_cast<T>(bits);
            } else {
                for (std::size_t i = held.bytes.size(); i-- > 0; bits >>= 8)
                    held.bytes[i] = static_cast<std::uint8_t>(bits);
            }
        });
    }

    /// True if it has added a header.
    static bool rewrite(Frame& frame, const Action& action) {
        std::vector<std::uint16_t>& tags = frame.levels[0].tags;
        if (const auto* set = std::get_if<Set>(&action)) write(frame, set->field, set->value.bits, set->mask.bits);
        if (const auto* add = std::get_if<Add>(&action))
            write(frame, add->field, read(frame, add->field) + add->amount, ~Value::Bits{0});
        if (const auto* copy = std::get_if<flow::Copy>(&action)) {
            write(frame, copy->to, read(frame, copy->from) >> copy->from_offset << copy->to_offset,
                  ((Value::Bits{1} << copy->bits) - 1) << copy->to_offset);
        }
        if (const auto* mark = std::get_if<Mark>(&action)) frame.mark = mark->id;
        if (std::holds_alternative<PopVlan>(action) && !tags.empty()) tags.erase(tags.begin());
        if (const auto* push = std::get_if<PushVlan>(&action)) tags.insert(tags.begin(), push->id.value_or(0));
        if (std::holds_alternative<Decap>(action)) frame.levels.erase(frame.levels.begin());
        if (std::holds_alternative<Encap>(action)) frame.levels.insert(frame.levels.begin(), tunnel);
        return std::holds_alternative<PushVlan>(action) || std::holds_alternative<Encap>(action);
    }

    void deliver(unsigned queue, const Frame& frame, bool passes_egress_rules, Outcome& outcome) {
        if (queue != hairpin) return static_cast<void>(outcome.copies.emplace_back(queue, frame.bytes(), frame.mark));
        if (passes_egress_rules) return run({Direction::tx, 0}, {frame.levels, {}, frame.meta}, outcome);
        outcome.copies.emplace_back(Outcome::wire, frame.bytes(), std::nullopt);
    }

    void run(Table table, Frame frame, Outcome& outcome) {
        const Rule* const rule = first_to_take(table, frame);
        if (rule == nullptr && table.direction == Direction::rx && table.group != 0) ++group_misses;
        bool added_header = false;
        for (const Action& action : rule != nullptr ? rule->actions : std::vector<Action>{}) {
            added_header |= rewrite(frame, action);
            if (const auto* mirror = std::get_if<Mirror>(&action)) deliver(mirror->queue.index, frame, true, outcome);
            if (const auto* queue = std::get_if<flow::Queue>(&action))
                return deliver(queue->index, frame, !added_header, outcome);
            if (const auto* rss = std::get_if<Rss>(&action))
                return deliver(rss->queues[0], frame, !added_header, outcome);
            if (const auto* jump = std::get_if<Jump>(&action))
                return run({table.direction, jump->group}, frame, outcome);
            if (std::holds_alternative<flow::Drop>(action) || std::holds_alternative<ToKernel>(action)) return;
        }
        if (table.direction == Direction::tx) outcome.copies.emplace_back(Outcome::wire, frame.bytes(), std::nullopt);
    }
};

}  // namespace interpreter
