#include "engine/switch.hpp"

#include <algorithm>

namespace simcard {
namespace {

constexpr std::size_t tag_at = 12, tag_length = 4;

bool has_tag(Bytes frame) { return load16(&frame[tag_at]) == customer_tag; }
bool exceeds(const Vport& vport, Bytes frame) { return frame.size() > vport.mtu + header_length + tag_length; }

void note_queue(ParsedFrame& frame, const Origin& origin) {
    frame.key[match::source_queue] = origin.queue >> 16;
    store16(&frame.key[match::source_queue + 1], origin.queue);
}

}  // namespace

Switch::Switch(Port& own_port, Bus& bus, std::deque<Switch>& all) : port{own_port}, all_{all} {
    for (unsigned number = 0; number <= bus.traits.virtual_functions; ++number)
        functions.emplace_back(*this, port, bus, number);
}

Switch::~Switch() {
    for (Function& function : functions) function.reset();
}

void Switch::set_mtu(Function& function, unsigned mtu) {
    function.vport.mtu = mtu;
    port.interface.mtu = 0;
    for (const Function& each : functions) {
        if (each.vport_number == 0 || !each.event_queues.empty())
            port.interface.mtu = std::max(port.interface.mtu, each.vport.mtu);
    }
}

// What the FDB does not place goes from the wire to the physical function, or from a function to the wire.
const ParsedFrame& Switch::consult_fdb(ParsedFrame& frame, std::uint16_t source) {
    store16(&frame.key[match::source_port], source);
    const ParsedFrame* leaving = &frame;
    const Route::Verdict verdict = route_.walk(functions[0].root(TableType::fdb), leaving);
    if (verdict == Route::Verdict::missed) route_.vports.push_back(source == uplink_vport ? 0 : uplink_vport);
    if (verdict == Route::Verdict::dropped) route_.drop(Drop::rule);
    if (leaving == &frame) return frame;
    ParsedFrame& without_registers = route_.keep({leaving->bytes.begin(), leaving->bytes.end()});
    store16(&without_registers.key[match::source_port], source);
    return without_registers;
}

void Switch::plan_to_vport(std::uint16_t number, const ParsedFrame& frame) {
    Function& function = functions[number];
    if (function.vport.grant.link == Vport::Grant::Link::down) return route_.drop(Drop::link_down);
    if (route_.walk(function.root(TableType::egress_acl), frame) == Route::Verdict::dropped)
        return route_.drop(Drop::vf_filter);
    if (has_virtual_functions() && exceeds(function.vport, frame.bytes)) return route_.drop(Drop::oversize);
    Function& first = all_[port.index & ~1U].functions[0];
    if (number == 0 && &first != &function && first.lag_demux != nullptr) return route_.enter(function, frame, &first);
    if (!function.vport.grant.strips_tag || !has_tag(frame.bytes)) return route_.enter(function, frame);
    std::vector<std::uint8_t> bare{frame.bytes.begin(), frame.bytes.end()};
    bare.erase(bare.begin() + tag_at, bare.begin() + tag_at + tag_length);
    route_.enter(function, route_.keep(std::move(bare)));
}

Route& Switch::plan_from_wire(ParsedFrame& frame) {
    route_.clear();
    if (!has_virtual_functions()) {
        route_.enter(functions[0], frame);
        return route_;
    }
    const ParsedFrame& switched = consult_fdb(frame, uplink_vport);
    for (const std::uint16_t number : route_.vports) {
        number != uplink_vport ? plan_to_vport(number, switched) : route_.drop(Drop::own_frame);
    }
    return route_;
}

bool Switch::loops_back(const Function& from, Bytes frame) {
    if (is_multicast(frame)) return from.vport.loops_multicast;
    return from.vport.loops_unicast && std::ranges::any_of(from.vport.wish.unicast, [&](const Mac& own) {
               return std::memcmp(own.data(), frame.data(), own.size()) == 0;
           });
}

ParsedFrame* Switch::plan_from_vport(Function& from, Bytes frame) {
    ParsedFrame& sent = route_.keep({frame.begin(), frame.end()});
    route_.walk(from.root(TableType::send_sniffer), sent);
    if (route_.walk(from.root(TableType::ingress_acl), sent) == Route::Verdict::dropped) {
        route_.drop(Drop::vf_filter);
        return nullptr;
    }
    if (!from.vport.grant.inserted_tag || has_tag(frame)) return &sent;
    std::vector<std::uint8_t> tagged{frame.begin(), frame.end()};
    tagged.insert(tagged.begin() + tag_at, tag_length, 0);
    store32(&tagged[tag_at], std::uint32_t{customer_tag} << 16 | *from.vport.grant.inserted_tag);
    return &route_.keep(std::move(tagged));
}

const Function* Switch::on_this_card(unsigned id) const {
    const unsigned index = id % max_ports, vport = id / max_ports;
    const bool exists = index < all_.size() && (index | 1) == (port.index | 1) && vport < functions.size();
    return exists ? &all_[index].functions[vport] : nullptr;
}

// Linux remaps a member that is down to the other one.
Port& Switch::port_for(const Tis* tis) const {
    constexpr unsigned remap_of_first = 7;
    const unsigned first = port.index & ~1U;
    const auto& lag = all_[first].lag_context;
    if (!lag || tis == nullptr || tis->strict_affinity) return port;
    const unsigned wanted = tis->affinity != 0 ? tis->affinity - 1 : tis->number;
    return all_[first + (((*lag)[remap_of_first - wanted % 2] & 0xf) == 2 ? 1 : 0)].port;
}

// In a LAG, a function that follows the port follows the member that it sends on.
bool Switch::may_send(const Function& from, const Tis* tis) const {
    if (!all_[port.index & ~1U].lag_context || from.vport.grant.link != Vport::Grant::Link::as_the_port)
        return from.link_up();
    return (tis != nullptr && tis->strict_affinity) || port_for(tis).link_up();
}

void Switch::send(Function& from, Bytes frame, const Origin& origin) {
    const FlowTable* const tables = from.root(TableType::nic_send);
    if (tables == nullptr) return pass_on(from, frame, origin);
    Route route{parser};
    ParsedFrame& built = route.keep({frame.begin(), frame.end()});
    built.set_registers({.a = origin.metadata});
    note_queue(built, origin);
    const ParsedFrame* sent = &built;
    const bool dropped = route.walk(tables, sent) == Route::Verdict::dropped;
    route.follow(port, nullptr);
    dropped ? port.drop(Drop::send_rule) : pass_on(from, sent->bytes, origin);
}

void Switch::pass_on(Function& from, Bytes frame, const Origin& origin) {
    const Tis* const tis = origin.tis;
    const bool loops = loops_back(from, frame);
    if (has_virtual_functions()) {
        if (!may_send(from, tis)) return port.drop(Drop::send_link_down);
        if (exceeds(from.vport, frame)) return port.drop(Drop::send_oversize);
        from.vport.sent.add(frame);
    } else if (!loops && from.root(TableType::send_sniffer) == nullptr) {
        return port_for(tis).transmit(frame, origin.time);
    }
    route_.clear();
    if (ParsedFrame* const sent = plan_from_vport(from, frame)) {
        if (loops) plan_to_vport(from.vport_number, *sent);
        note_queue(*sent, origin);
        const ParsedFrame& switched = !loops || is_multicast(frame) ? consult_fdb(*sent, from.vport_number) : *sent;
        for (const std::uint16_t number : route_.vports) {
            if (number == uplink_vport) {
                port_for(tis).transmit(switched.bytes, origin.time);
            } else if (number != from.vport_number) {
                plan_to_vport(number, switched);
            } else if (!is_multicast(frame)) {
                route_.drop(Drop::own_frame);
            }
        }
    }
    route_.follow(port, tis != nullptr ? tis->domain.get() : nullptr);
}

}  // namespace simcard
