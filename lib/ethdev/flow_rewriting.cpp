#include <millrace/detail/flow_rewriting.hpp>

#include <algorithm>

namespace millrace {

namespace {

using Kind = detail::FlowField::Kind;

constexpr detail::WritableField all_writable_fields[] = {
    {"mac_src", 48, Kind::mac, "set_mac_src", "mac_addr"},
    {"mac_dst", 48, Kind::mac, "set_mac_dst", "mac_addr"},
    {"mac_type", 16},
    {"vlan_id", 12, Kind::number, "of_set_vlan_vid", "vlan_vid"},
    {"", 3, Kind::number, "of_set_vlan_pcp", "vlan_pcp"},
    {"ipv4_src", 32, Kind::ipv4, "set_ipv4_src", "ipv4_addr"},
    {"ipv4_dst", 32, Kind::ipv4, "set_ipv4_dst", "ipv4_addr"},
    {"ipv4_dscp", 6, Kind::number, "set_ipv4_dscp", "dscp_value"},
    {"ipv4_ttl", 8},
    {"ipv6_src", 128, Kind::ipv6, "set_ipv6_src", "ipv6_addr"},
    {"ipv6_dst", 128, Kind::ipv6, "set_ipv6_dst", "ipv6_addr"},
    {"ipv6_dscp", 6, Kind::number, "set_ipv6_dscp", "dscp_value"},
    {"ipv6_hoplimit", 8},
    {"tcp_port_src", 16},
    {"tcp_port_dst", 16},
    {"tcp_seq_num", 32},
    {"tcp_ack_num", 32},
    {"tcp_flags", 9},
    {"udp_port_src", 16},
    {"udp_port_dst", 16},
    {"", 8, Kind::number, "set_ttl", "ttl_value"},
    {"", 16, Kind::number, "set_tp_src", "port"},
    {"", 16, Kind::number, "set_tp_dst", "port"},
    {"meta", 32, Kind::number, "set_meta", "data"},
    {"tag", 32, Kind::number, "set_tag", "data"},
};
static_assert(std::size(all_writable_fields) == static_cast<std::size_t>(flow::Field::first_tag) + 1);

/// How the header before one names it: by an EtherType, an IP protocol or a UDP port.
struct Carried {
    std::string_view header;
    std::uint16_t ether_type;
    std::uint8_t protocol;
    std::uint16_t udp_port;
};
constexpr Carried carried[] = {
    {"eth", ether_type::ethernet, 0, 0},
    {"vlan", ether_type::vlan, 0, 0},
    {"ipv4", ether_type::ipv4, ip_protocol::ipv4, 0},
    {"ipv6", ether_type::ipv6, ip_protocol::ipv6, 0},
    {"tcp", 0, ip_protocol::tcp, 0},
    {"udp", 0, ip_protocol::udp, 0},
    {"gre", 0, ip_protocol::gre, 0},
    {"esp", 0, 50, 4500},
    {"vxlan", 0, 0, VxlanHeader::udp_port},
    {"geneve", 0, 0, 6081},
    {"gtp", 0, 0, 2152},
    {"gtpu", 0, 0, 2152},
    {"mpls", ether_type::mpls, 137, 6635},
};

void fill_if_zero(std::span<std::uint8_t> field, std::uint16_t value) {
    if (std::ranges::any_of(field, std::identity{})) return;
    field.front() = value >> 8;
    field.back() = value;
}

void complete(std::string_view name, std::span<std::uint8_t> header, const Carried& next, bool keep_ttl) {
    constexpr std::uint8_t usual_ttl = 64, usual_hop_limit = 255;  // as in DPDK
    if (name == "eth" || name == "vlan") fill_if_zero(header.last(2), next.ether_type);
    if (name == "gre" || name == "geneve") fill_if_zero(header.subspan(2, 2), next.ether_type);
    if (name == "udp") fill_if_zero(header.subspan(2, 2), next.udp_port);
    if (name == "vxlan") fill_if_zero(header.first(1), VxlanHeader::has_vni >> 24);
    if (name != "ipv4" && name != "ipv6") return;
    const bool is_ipv4 = name == "ipv4";
    if (header[0] >> 4 == 0) header[0] |= is_ipv4 ? 0x45 : 0x60;
    fill_if_zero(header.subspan(is_ipv4 ? 9 : 6, 1), next.protocol);
    if (!keep_ttl) fill_if_zero(header.subspan(is_ipv4 ? 8 : 7, 1), is_ipv4 ? usual_ttl : usual_hop_limit);
}

constexpr std::size_t shortest_tunnel = sizeof(EthernetHeader) + sizeof(Ipv4Header);

}  // namespace

std::span<const detail::WritableField> detail::writable_fields() noexcept { return all_writable_fields; }

const detail::WritableField& detail::describe(flow::Field field) noexcept {
    return all_writable_fields[static_cast<std::size_t>(std::min(field, flow::Field::first_tag))];
}

flow::Action detail::ModifyField::action() const {
    const WritableField& field = describe(to);
    if (width == 0 || width > field.width || to_offset > field.width - width) {
        throw Error{EINVAL,
                    format("modify_field cannot change {} bits of {} from bit {} on", width, field.name, to_offset),
                    format("it has {} bits, counted from the lowest", field.width)};
    }
    if (from && operation != Operation::set)
        throw Error{ENOTSUP, "modify_field cannot add or subtract a field", "give a value as the source"};
    if (from) return flow::Copy{*from, to, width, from_offset, to_offset};

    // DPDK's items for meta and tags are in host order.
    const std::size_t bytes = (field.width + 7) / 8;
    const bool reversed = to >= flow::Field::meta && std::endian::native == std::endian::little;
    FieldBits bits = 0;
    for (std::size_t i = 0; i < bytes; ++i) bits = bits << 8 | value[reversed ? bytes - 1 - i : i];
    const FieldBits mask = ~FieldBits{0} >> (128 - width) << to_offset;
    if (operation == Operation::set) return flow::Set{to, bits & mask, mask};
    if (width != field.width)
        throw Error{ENOTSUP, "modify_field cannot add to a part of a field", format("give the width {}", field.width)};
    const auto amount = static_cast<std::int64_t>(bits & mask & UINT32_MAX);
    return flow::Add{to, operation == Operation::add ? amount : -amount};
}

std::vector<std::uint8_t> detail::assemble(std::span<const HeaderMatch> headers, bool keep_ttl) {
    std::vector<std::uint8_t> bytes;
    for (std::size_t i = 0; i < headers.size(); ++i) {
        const FlowHeader& header = headers[i].header;
        if (header.bytes_on_wire == 0) throw Error{EINVAL, format("{} is no header", header.name), "leave it out"};
        const std::size_t after = i + (i + 1 < headers.size() && !headers[i + 1].header.blank ? 2 : 1);  // a GRE key
        const auto* const next =
            std::ranges::find(carried, after < headers.size() ? headers[after].header.name : "", &Carried::header);
        std::copy_n(headers[i].first.begin(), header.bytes_on_wire, std::back_inserter(bytes));
        complete(header.name, std::span{bytes}.last(header.bytes_on_wire),
                 next != std::end(carried) ? *next : Carried{}, keep_ttl);
    }
    return bytes;
}

std::vector<std::uint8_t> flow::headers(const Pattern& outside_in) {
    std::vector<detail::HeaderMatch> all;
    for (const Item& given : outside_in) {
        Item item = given;
        auto* const gre = std::get_if<Gre>(&item);
        if (gre != nullptr && gre->key.mask != 0) gre->has_key = true;
        // What a tunnel carries is a frame, unless it is said to be something else.
        auto* const geneve = std::get_if<Geneve>(&item);
        auto* const carries = gre != nullptr ? &gre->protocol : geneve != nullptr ? &geneve->protocol : nullptr;
        if (carries != nullptr && carries->mask == 0 && &given == &outside_in.back()) *carries = ether_type::ethernet;
        all.emplace_back(item);
        if (gre == nullptr || !gre->has_key.value) continue;
        const detail::FlowHeader& key = detail::flow_header("gre_key");
        all.emplace_back(key).set(key.fields[0], key.fields[0].load(item));
    }
    return detail::assemble(all, false);
}

void detail::ActionList::end_raw_decap() {
    const std::size_t removed = std::exchange(removed_, std::nullopt).value_or(0);
    if (removed == 0 || removed >= shortest_tunnel) return;
    throw Error{ENOTSUP, format("raw_decap of {} bytes would leave no Ethernet header", removed),
                "remove a whole tunnel, or follow it with a raw_encap of a tunnel"};
}

void detail::ActionList::add(flow::Action action) {
    end_raw_decap();
    actions_.push_back(std::move(action));
}

void detail::ActionList::raw_decap(std::size_t bytes) {
    add(flow::Decap{});
    removed_ = bytes;
}

void detail::ActionList::raw_encap(std::vector<std::uint8_t> headers) {
    const bool adds_tunnel = headers.size() >= shortest_tunnel;
    const bool removed_tunnel = removed_ && (removed_ == 0U || *removed_ >= shortest_tunnel);
    if (!removed_ || adds_tunnel == removed_tunnel) return add(flow::Encap{std::move(headers)});
    removed_.reset();
    actions_.back() =
        adds_tunnel ? flow::Action{flow::Encap{std::move(headers), true}} : flow::Decap{std::move(headers)};
}

std::vector<flow::Action> detail::ActionList::finish() {
    end_raw_decap();
    return std::move(actions_);
}

}  // namespace millrace
