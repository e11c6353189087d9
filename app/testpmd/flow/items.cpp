// The items of a pattern. Their fields come from ethdev's table.
#include <map>

#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

using detail::FieldBits;
using detail::FlowField;

// Those of DPDK's that cannot be matched.
constexpr std::string_view lacking_items =
    "any invert raw sctp e_tag nvgre fuzzy gtpc gtp_psc geneve-opt vxlan-gpe arp_eth_ipv4 ipv6_* icmp6_* pppo* higig2 "
    "l2tp* ah pfcp "
    "ecpri integrity conntrack flex ppp meter gre_option pf vf phy_port "
    "random quota "
    "aggr_affinity tx_queue ib_bth ptype nsh compare";
constexpr std::pair<std::string_view, std::string_view> lacking_fields[] = {
    {"ipv4", "version_ihl packet_id length"},
    {"ipv6", "length ipv6_routing_ext"},
    {"icmp", "ident seq"},
    {"vxlan", "first_rsvd second_rsvd third_rsvd last_rsvd flag_* group_policy_id protocol"}};

template <typename Address>
FieldBits read_address(Cursor& cursor) {
    FieldBits bits = 0;
    for (const std::uint8_t byte : cursor.value({"<address>"}, Address::parse).bytes) bits = bits << 8 | byte;
    return bits;
}

void read_relation(Cursor& cursor, const FlowField& field, detail::FieldMatch& match) {
    const FieldBits all = ~FieldBits{0} >> (128 - field.width);
    const std::string_view relation = cursor.choose({"is", "spec", "mask", "prefix", "last"});
    if (relation == "prefix") {
        const unsigned length = cursor.number("length", field.width);
        match.mask = length == field.width ? all : all & ~(all >> length);
        return;
    }
    const FieldBits value = read_value(cursor, field.name, field.kind, field.width);
    if (relation == "is") match.mask = all;
    if (relation == "is" || relation == "spec") match.first = value;
    if (relation == "mask") match.mask = value;
    if (relation == "last") match.last = value;
}

detail::HeaderMatch read_fields(Cursor& cursor, const detail::FlowHeader& header) {
    std::map<const FlowField*, detail::FieldMatch> given;
    for (;;) {
        for (const auto& [item, fields] : lacking_fields) {
            if (item != header.name || !is_listed(cursor.peek(), fields)) continue;
            throw Error{ENOTSUP, format("the item {} cannot match {}", item, cursor.peek()), "leave that field out"};
        }
        const FlowField* const field = cursor.choose_from(header.fields, {"/"});
        if (field == nullptr) break;
        read_relation(cursor, *field,
                      given.try_emplace(field, detail::FieldMatch{.mask = field->usual_mask}).first->second);
    }
    detail::HeaderMatch match{header};
    for (const auto& [field, bits] : given) match.set(*field, bits);
    return match;
}

// Without a port, it is any.
flow::SourceVport read_source(Cursor& cursor, const ActionContext& context) {
    const std::string_view word = cursor.choose({"represented_port", "port_representor", "port_id"});
    const std::string_view field = word == "port_id" ? "id" : word == "port_representor" ? "port_id" : "ethdev_port_id";
    flow::SourceVport source;
    while (cursor.choose({"/", field}) == field) {
        cursor.choose({"is", "spec"});
        source.vport = context.vport_for(word, cursor.number("port", UINT16_MAX));
    }
    if (word == "port_representor" && !context.switch_ports.empty())
        source.vport = context.switch_ports.begin()->second.manager_vport;
    return source;
}

void read_items(Cursor& cursor, std::string_view end, const std::function<void(detail::HeaderMatch)>& take,
                const ActionContext* context = nullptr) {
    while (!cursor.skip(end)) {
        if (context != nullptr && is_listed(cursor.peek(), "represented_port port_representor port_id")) {
            take(detail::HeaderMatch{read_source(cursor, *context)});
            continue;
        }
        if (is_listed(cursor.peek(), lacking_items)) {
            throw Error{ENOTSUP, format("the item {} is not supported", detail::printable(cursor.peek())),
                        "give eth, vlan, ipv4, ipv6, tcp, udp, icmp, icmp6, vxlan, gre, geneve, gtp, mpls, esp, tag, "
                        "meta or mark"};
        }
        if (const detail::FlowHeader* const header = cursor.choose_from(detail::flow_headers(), {end, "void"})) {
            take(read_fields(cursor, *header));
        } else {
            cursor.choose({"/"});
        }
    }
}

}  // namespace

FieldBits read_value(Cursor& cursor, std::string_view name, FlowField::Kind kind, unsigned width) {
    if (kind == FlowField::Kind::mac) return read_address<MacAddress>(cursor);
    if (kind == FlowField::Kind::ipv6) return read_address<Ipv6Address>(cursor);
    if (kind == FlowField::Kind::ipv4 && !detail::to_number(cursor.peek())) return read_address<Ipv4Address>(cursor);
    return cursor.number(name, (std::uint64_t{1} << width) - 1);
}

flow::Pattern read_pattern(Cursor& cursor, const ActionContext& context) {
    flow::Pattern pattern;
    read_items(
        cursor, "end", [&](const detail::HeaderMatch& match) { match.add_to(pattern); }, &context);
    return pattern;
}

std::vector<std::uint8_t> read_headers(Cursor& cursor) {
    std::vector<detail::HeaderMatch> headers;
    read_items(cursor, "end_set", [&](detail::HeaderMatch match) { headers.push_back(std::move(match)); });
    return detail::assemble(headers, true);
}

}  // namespace millrace::testpmd
