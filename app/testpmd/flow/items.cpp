// The items of a pattern. Their fields come from ethdev's table.
#include <map>

#include <millrace/detail/flow_fields.hpp>

#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

using detail::FieldBits;
using detail::FlowField;

// Those of DPDK's that cannot be matched.
constexpr std::string_view lacking_items =
    "any invert raw sctp e_tag nvgre mpls fuzzy gtp* geneve* vxlan-gpe arp_eth_ipv4 ipv6_* icmp6_* meta mark tag pppo* "
    "higig2 l2tp* esp ah pfcp ecpri integrity conntrack port_id port_representor represented_port flex ppp meter "
    "gre_option pf vf phy_port random quota aggr_affinity tx_queue ib_bth ptype nsh compare end_set";
constexpr std::pair<std::string_view, std::string_view> lacking_fields[] = {
    {"vlan", "has_more_vlan"},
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

FieldBits read_value(Cursor& cursor, const FlowField& field) {
    if (field.kind == FlowField::Kind::mac) return read_address<MacAddress>(cursor);
    if (field.kind == FlowField::Kind::ipv6) return read_address<Ipv6Address>(cursor);
    if (field.kind == FlowField::Kind::ipv4 && !detail::to_number(cursor.peek()))
        return read_address<Ipv4Address>(cursor);
    return cursor.number(field.name, (std::uint64_t{1} << field.width) - 1);
}

void read_relation(Cursor& cursor, const FlowField& field, detail::FieldMatch& match) {
    const FieldBits all = ~FieldBits{0} >> (128 - field.width);
    const std::string_view relation = cursor.choose({"is", "spec", "mask", "prefix", "last"});
    if (relation == "prefix") {
        const unsigned length = cursor.number("length", field.width);
        match.mask = length == field.width ? all : all & ~(all >> length);
        return;
    }
    const FieldBits value = read_value(cursor, field);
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

}  // namespace

flow::Pattern read_pattern(Cursor& cursor) {
    flow::Pattern pattern;
    while (!cursor.skip("end")) {
        if (is_listed(cursor.peek(), lacking_items)) {
            throw Error{ENOTSUP, format("the item {} is not supported", detail::printable(cursor.peek())),
                        "match on eth, vlan, ipv4, ipv6, tcp, udp, icmp, icmp6, vxlan or gre"};
        }
        if (const detail::FlowHeader* const header = cursor.choose_from(detail::flow_headers(), {"end", "void"})) {
            read_fields(cursor, *header).add_to(pattern);
        } else {
            cursor.choose({"/"});
        }
    }
    return pattern;
}

}  // namespace millrace::testpmd
