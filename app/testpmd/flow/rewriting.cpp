// The actions that change a frame, and their settings.
#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

using detail::ModifyField;
using detail::WritableField;
using flow::Field;

// Those that DPDK's modify_field names, and that the card cannot change here.
constexpr std::string_view lacking_modify_fields =
    "start vlan_type vxlan_* geneve_* gtp_* mark pointer ipv4_ecn ipv6_ecn meter_color ipv6_proto flex_item "
    "hash_result mpls "
    "tcp_data_off ipv4_ihl ipv4_total_len ipv6_payload_len ipv4_proto ipv6_flow_label ipv6_traffic_class esp_* random";

Field field_of(const WritableField& field) { return Field(&field - detail::writable_fields().data()); }

/// Nothing for "value".
std::optional<Field> read_field(Cursor& cursor, bool or_value) {
    if (is_listed(cursor.peek(), lacking_modify_fields)) {
        throw Error{ENOTSUP, format("modify_field does not support {}", detail::printable(cursor.peek())),
                    "give an address, a port, a TTL, DSCP, one of TCP's fields, tag or meta"};
    }
    std::vector<std::string_view> names;
    for (const WritableField& field : detail::writable_fields()) {
        if (!field.name.empty()) names.push_back(field.name);
    }
    if (or_value) names.emplace_back("value");
    const auto found = std::ranges::find(detail::writable_fields(), cursor.choose(names), &WritableField::name);
    return found != detail::writable_fields().end() ? std::optional{field_of(*found)} : std::nullopt;
}

// Older versions of DPDK give a tag's index as its level.
Field at_level(Field field, unsigned level) {
    if (field == Field::first_tag) return flow::tag(level);
    if (level <= 1) return field;
    throw Error{ENOTSUP, "modify_field cannot reach inner headers", "give level 0, after a decap if need be"};
}

flow::Action read_modify_field(Cursor& cursor) {
    ModifyField modify;
    std::optional<Field> to;
    unsigned to_level = 0, from_level = 0;
    for (std::string_view word;
         (word = cursor.choose({"/", "op", "dst_type", "dst_level", "dst_tag_index", "dst_offset", "src_type",
                                "src_level", "src_tag_index", "src_offset", "src_value", "width"})) != "/";) {
        const bool of_source = word.starts_with("src");
        if (word == "op") {
            const std::string_view op = cursor.choose({"set", "add", "sub"});
            modify.operation = op == "set"   ? ModifyField::Operation::set
                               : op == "add" ? ModifyField::Operation::add
                                             : ModifyField::Operation::subtract;
        }
        if (word.ends_with("_type")) (of_source ? modify.from : to) = read_field(cursor, of_source);
        if (word.ends_with("_level") || word.ends_with("_index"))
            (of_source ? from_level : to_level) |= cursor.number("level", UINT8_MAX);
        if (word.ends_with("_offset"))
            (of_source ? modify.from_offset : modify.to_offset) = cursor.number("offset", UINT32_MAX);
        if (word == "width") modify.width = cursor.number("width", UINT32_MAX);
        if (word != "src_value") continue;
        const std::vector<std::uint8_t> value = read_bytes(cursor, "value");
        if (value.size() > modify.value.size())
            throw Error{EINVAL, "the src_value of modify_field is too long", "give 16 bytes at most"};
        std::ranges::copy(value, modify.value.begin());
    }
    if (!to) throw Error{EINVAL, "modify_field has no dst_type", "name the field to change"};
    modify.to = at_level(*to, to_level);
    if (modify.from) modify.from = at_level(*modify.from, from_level);
    return modify.action();
}

flow::Set read_set(Cursor& cursor, const WritableField& field) {
    flow::Set set{field_of(field)};
    std::vector<std::string_view> words{"/", field.parameter};
    if (set.field >= Field::meta) words.emplace_back("mask");
    if (set.field == Field::first_tag) words.emplace_back("index");
    for (std::string_view word; (word = cursor.choose(words)) != "/";) {
        if (word == "index") set.field = flow::tag(cursor.number("index", UINT8_MAX));
        if (word != "index")
            (word == "mask" ? set.mask : set.value) = read_value(cursor, word, field.kind, field.width);
    }
    return set;
}

// DPDK's testpmd makes all of these from raw_encap and raw_decap too.
void add_tunnel(std::string_view name, const FlowSettings& settings, detail::ActionList& actions) {
    const auto found = settings.tunnels.find(name);
    const TunnelSettings tunnel = found != settings.tunnels.end() ? found->second : TunnelSettings{};
    const flow::Udp udp{tunnel.source_port, tunnel.destination_port};
    const flow::Mpls label{.label = tunnel.id & 0xfffff, .bottom_of_stack = true};
    const std::string_view kind = name.substr(0, name.find('_'));
    const std::vector<std::uint8_t> headers = kind == "l2"         ? tunnel.ethernet()
                                              : kind == "vxlan"    ? tunnel.headers({udp, flow::Vxlan{tunnel.id}})
                                              : kind == "nvgre"    ? tunnel.headers({flow::Gre{.key = tunnel.id << 8}})
                                              : kind == "mplsogre" ? tunnel.headers({flow::Gre{}, label})
                                                                   : tunnel.headers({udp, label});
    if (kind == "vxlan" || kind == "nvgre")
        return actions.add(name.ends_with("encap") ? flow::Action{flow::Encap{headers}} : flow::Decap{});
    name.ends_with("encap") ? actions.raw_encap(headers) : actions.raw_decap(headers.size());
}

}  // namespace

std::vector<std::string_view> rewriting_actions() {
    std::vector<std::string_view> names = detail::split(
        "modify_field dec_ttl inc_tcp_seq dec_tcp_seq inc_tcp_ack dec_tcp_ack of_push_vlan of_pop_vlan raw_encap "
        "raw_decap vxlan_encap "
        "vxlan_decap nvgre_encap nvgre_decap l2_encap l2_decap mplsogre_encap mplsogre_decap mplsoudp_encap "
        "mplsoudp_decap",
        ' ');
    for (const WritableField& field : detail::writable_fields()) {
        if (!field.setter.empty()) names.push_back(field.setter);
    }
    return names;
}

void read_rewriting(Cursor& cursor, std::string_view name, const FlowSettings& settings, detail::ActionList& actions) {
    const auto settable = std::ranges::find(detail::writable_fields(), name, &WritableField::setter);
    if (settable != detail::writable_fields().end()) return actions.add(read_set(cursor, *settable));
    if (name == "modify_field") return actions.add(read_modify_field(cursor));
    if (name.substr(3, 5) == "_tcp_") {
        const std::int64_t amount = read_setting(cursor, "value", UINT32_MAX);
        return actions.add(flow::Add{name.ends_with("seq") ? Field::tcp_sequence : Field::tcp_acknowledgment,
                                     name.starts_with("inc") ? amount : -amount});
    }
    if (name == "of_push_vlan") {
        const auto type = static_cast<std::uint16_t>(read_setting(cursor, "ethertype", UINT16_MAX));
        return actions.add(flow::PushVlan{.type = type});
    }
    if (name.starts_with("raw")) {
        const unsigned index = read_setting(cursor, "index", FlowSettings::lists - 1);
        if (name == "raw_decap") return actions.raw_decap(settings.raw_decap[index].size());
        if (!settings.raw_encap[index].empty()) return actions.raw_encap(settings.raw_encap[index]);
        throw Error{EINVAL, format("raw_encap {} has no headers", index),
                    format("first type: set raw_encap {} eth / ... / end_set", index)};
    }
    cursor.choose({"/"});
    if (name == "dec_ttl") return actions.add(flow::Add{Field::ttl, -1});
    name == "of_pop_vlan" ? actions.add(flow::PopVlan{}) : add_tunnel(name, settings, actions);
}

}  // namespace millrace::testpmd
