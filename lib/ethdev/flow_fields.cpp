#include <millrace/detail/flow_fields.hpp>

#include <millrace/detail/text.hpp>

namespace millrace::detail {

namespace {

template <typename T>
T from_bits(FieldBits bits) {
    T result{};
    if constexpr (std::is_integral_v<T>) {
        result = static_cast<T>(bits);
    } else {
        for (std::size_t i = sizeof(T); i-- > 0; bits >>= 8) result.bytes[i] = static_cast<std::uint8_t>(bits);
    }
    return result;
}

template <typename Header, typename T>
T type_of(flow::Masked<T> Header::*member);
template <typename Header, typename T>
Header owner_of(flow::Masked<T> Header::*member);

template <auto Member, typename T = decltype(type_of(Member))>
constexpr FlowField field(std::string_view name, unsigned offset,
                          unsigned width = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T)) {
    using Kind = FlowField::Kind;
    const Kind kind = std::is_same_v<T, MacAddress>    ? Kind::mac
                      : std::is_same_v<T, Ipv4Address> ? Kind::ipv4
                      : std::is_same_v<T, Ipv6Address> ? Kind::ipv6
                                                       : Kind::number;
    using Header = decltype(owner_of(Member));
    return {name,
            offset,
            width,
            kind,
            [](flow::Item& item, const FieldMatch& match) {
                std::get<Header>(item).*Member = {from_bits<T>(match.first), from_bits<T>(match.mask)};
            },
            [](const flow::Item& item) {
                const auto& [value, mask] = std::get<Header>(item).*Member;
                return FieldMatch{flow::Value{value}.bits, flow::Value{value}.bits, flow::Value{mask}.bits};
            }};
}

template <auto Member, auto Range>
constexpr FlowField port_field(std::string_view name, unsigned offset) {
    using Header = decltype(owner_of(Member));
    return {name,
            offset,
            16,
            FlowField::Kind::number,
            [](flow::Item& item, const FieldMatch& match) {
                if (match.first == match.last) return field<Member>("", 0).store(item, match);
                if (match.mask != UINT16_MAX)
                    throw FieldError{true, "a range of ports cannot have a mask", "give the mask 0xffff"};
                std::get<Header>(item).*
                    Range = {from_bits<std::uint16_t>(match.first), from_bits<std::uint16_t>(match.last)};
            },
            [](const flow::Item& item) {
                const auto [first, last] = std::get<Header>(item).*Range;
                return first == 0 && last == UINT16_MAX ? field<Member>("", 0).load(item)
                                                        : FieldMatch{first, last, UINT16_MAX};
            },
            true};
}

constexpr FieldBits fragment_bits = Ipv4Header::more_fragments | Ipv4Header::offset_mask;

// The card knows only whether a packet is a fragment.
void store_fragment_offset(flow::Item& item, const FieldMatch& match) {
    const auto [first, last, mask] = match;
    const bool none = first == 0 && last == 0 && (mask & fragment_bits) == fragment_bits;
    const bool all = first == 1 && last == fragment_bits && mask == fragment_bits;
    if (!none && !all) {
        throw FieldError{
            first != last, "the item ipv4 can tell fragments from whole packets, and no more",
            "give fragment_offset mask 0x3fff with spec 0 for whole packets, or with spec 1 and last 0x3fff"};
    }
    std::get<flow::Ipv4>(item).is_fragment = all;
}

FieldMatch load_fragment_offset(const flow::Item& item) {
    const auto [is_fragment, matters] = std::get<flow::Ipv4>(item).is_fragment;
    return !matters      ? FieldMatch{}
           : is_fragment ? FieldMatch{1, fragment_bits, fragment_bits}
                         : FieldMatch{0, 0, fragment_bits};
}

void store_tag_index(flow::Item& item, const FieldMatch& match) {
    if (match.mask != UINT8_MAX) throw FieldError{false, "the index of a tag cannot have a mask", "give one index"};
    std::get<flow::HasTag>(item).index = match.first;
}

FieldMatch load_tag_index(const flow::Item& item) {
    return {std::get<flow::HasTag>(item).index, std::get<flow::HasTag>(item).index, UINT8_MAX};
}

constexpr FlowField eth_fields[] = {
    field<&flow::Eth::destination>("dst", 0),
    field<&flow::Eth::source>("src", 48),
    field<&flow::Eth::type>("type", 96),
    field<&flow::Eth::has_vlan>("has_vlan", 119),
};
constexpr FlowField vlan_fields[] = {
    {"tci", 0, 16},
    field<&flow::Vlan::priority>("pcp", 0, 3),
    field<&flow::Vlan::drop_eligible>("dei", 3),
    field<&flow::Vlan::id>("vid", 4, 12),
    field<&flow::Vlan::inner_type>("inner_type", 16),
    field<&flow::Vlan::has_more_vlan>("has_more_vlan", 39),
};
constexpr FlowField ipv4_fields[] = {
    field<&flow::Ipv4::source>("src", 96),
    field<&flow::Ipv4::destination>("dst", 128),
    field<&flow::Ipv4::protocol>("proto", 72),
    field<&flow::Ipv4::type_of_service>("tos", 8),
    field<&flow::Ipv4::time_to_live>("ttl", 64),
    {"fragment_offset", 48, 16, FlowField::Kind::number, store_fragment_offset, load_fragment_offset, true,
     fragment_bits},
};
constexpr FlowField ipv6_fields[] = {
    field<&flow::Ipv6::source>("src", 64),
    field<&flow::Ipv6::destination>("dst", 192),
    field<&flow::Ipv6::protocol>("proto", 48),
    field<&flow::Ipv6::traffic_class>("tc", 4),
    field<&flow::Ipv6::flow_label>("flow", 12, 20),
    field<&flow::Ipv6::hop_limit>("hop", 56),
    field<&flow::Ipv6::is_fragment>("has_frag_ext", 325),
};
constexpr FlowField tcp_fields[] = {
    port_field<&flow::Tcp::source_port, &flow::Tcp::source_ports>("src", 0),
    port_field<&flow::Tcp::destination_port, &flow::Tcp::destination_ports>("dst", 16),
    field<&flow::Tcp::flags>("flags", 104),
};
constexpr FlowField udp_fields[] = {
    port_field<&flow::Udp::source_port, &flow::Udp::source_ports>("src", 0),
    port_field<&flow::Udp::destination_port, &flow::Udp::destination_ports>("dst", 16),
};
constexpr FlowField icmp_fields[] = {field<&flow::Icmp::type>("type", 0), field<&flow::Icmp::code>("code", 8)};
constexpr FlowField icmp6_fields[] = {field<&flow::Icmp6::type>("type", 0), field<&flow::Icmp6::code>("code", 8)};
constexpr FlowField vxlan_fields[] = {field<&flow::Vxlan::vni>("vni", 32, 24)};
constexpr FlowField gre_fields[] = {
    field<&flow::Gre::protocol>("protocol", 16), {"c_rsvd0_ver", 0, 16},
    field<&flow::Gre::has_checksum>("c_bit", 0), field<&flow::Gre::has_key>("k_bit", 2),
    field<&flow::Gre::has_sequence>("s_bit", 3),
};
constexpr FlowField gre_key_fields[] = {field<&flow::Gre::key>("value", 0)};

constexpr FlowField geneve_fields[] = {
    field<&flow::Geneve::vni>("vni", 32, 24),
    field<&flow::Geneve::protocol>("protocol", 16),
    field<&flow::Geneve::option_words>("optlen", 2, 6),
    field<&flow::Geneve::oam>("oam", 8),
};
constexpr FlowField gtp_fields[] = {
    field<&flow::Gtp::teid>("teid", 32),
    field<&flow::Gtp::message_type>("msg_type", 8),
    field<&flow::Gtp::flags>("v_pt_rsv_flags", 0),
};
constexpr FlowField mpls_fields[] = {
    field<&flow::Mpls::label>("label", 0, 20),
    field<&flow::Mpls::traffic_class>("tc", 20, 3),
    field<&flow::Mpls::bottom_of_stack>("s", 23),
    field<&flow::Mpls::time_to_live>("ttl", 24),
};
constexpr FlowField esp_fields[] = {field<&flow::Esp::spi>("spi", 0)};
constexpr FlowField tag_fields[] = {{"index", 32, 8, FlowField::Kind::number, store_tag_index, load_tag_index},
                                    field<&flow::HasTag::value>("data", 0)};
constexpr FlowField meta_fields[] = {field<&flow::HasMeta::value>("data", 0)};
constexpr FlowField mark_fields[] = {field<&flow::HasMark::id>("id", 0)};
constexpr FlowField vport_fields[] = {field<&flow::SourceVport::vport>("number", 0)};

constexpr FlowHeader all_headers[] = {
    {"eth", 15, 14, flow::Eth{}, eth_fields},        {"vlan", 5, 4, flow::Vlan{}, vlan_fields},
    {"ipv4", 20, 20, flow::Ipv4{}, ipv4_fields},     {"ipv6", 44, 40, flow::Ipv6{}, ipv6_fields},
    {"tcp", 20, 20, flow::Tcp{}, tcp_fields},        {"udp", 8, 8, flow::Udp{}, udp_fields},
    {"icmp", 8, 8, flow::Icmp{}, icmp_fields},       {"icmp6", 4, 4, flow::Icmp6{}, icmp6_fields},
    {"vxlan", 8, 8, flow::Vxlan{}, vxlan_fields},    {"gre", 4, 4, flow::Gre{}, gre_fields},
    {"geneve", 8, 8, flow::Geneve{}, geneve_fields}, {"gtp", 8, 8, flow::Gtp{}, gtp_fields},
    {"mpls", 4, 4, flow::Mpls{}, mpls_fields},       {"esp", 8, 8, flow::Esp{}, esp_fields},
    {"tag", 5, 0, flow::HasTag{}, tag_fields},       {"meta", 4, 0, flow::HasMeta{}, meta_fields},
    {"mark", 4, 0, flow::HasMark{}, mark_fields},    {"vport", 2, 0, flow::SourceVport{}, vport_fields},
    {"gtpu", 8, 8, flow::Gtp{}, gtp_fields},         {"gre_key", 4, 4, std::nullopt, gre_key_fields},
};

FieldBits read_field(std::span<const std::uint8_t> header, const FlowField& field) {
    FieldBits bits = 0;
    for (unsigned bit = field.offset; bit < field.offset + field.width; ++bit)
        bits = bits << 1 | (header[bit / 8] >> (7 - bit % 8) & 1);
    return bits;
}

void write_field(std::span<std::uint8_t> header, const FlowField& field, FieldBits bits) {
    for (unsigned bit = field.offset + field.width; bit-- > field.offset; bits >>= 1) {
        const unsigned place = 0x80U >> bit % 8;
        header[bit / 8] = (header[bit / 8] & ~place) | ((bits & 1) != 0 ? place : 0);
    }
}

}  // namespace

std::span<const FlowHeader> flow_headers() noexcept { return all_headers; }

const FlowHeader& flow_header(std::string_view name) noexcept {
    return *std::ranges::find(all_headers, name, &FlowHeader::name);
}

HeaderMatch::HeaderMatch(const flow::Item& item) : HeaderMatch{all_headers[item.index()]} {
    for (const FlowField& field : header.fields) {
        if (field.load != nullptr) set(field, field.load(item));
    }
}

void HeaderMatch::set(const FlowField& field, const FieldMatch& match) {
    write_field(first, field, match.first);
    write_field(last, field, match.last);
    write_field(mask, field, match.mask);
}

void HeaderMatch::add_to(flow::Pattern& pattern) const {
    if (header.blank) {
        pattern.push_back(*header.blank);
    } else if (auto* const gre = pattern.empty() ? nullptr : std::get_if<flow::Gre>(&pattern.back())) {
        gre->has_key = true;
    } else {
        throw Error{EINVAL, format("the item {} has no gre before it", header.name), "add one"};
    }
    std::vector<std::uint8_t> unmatched = mask;
    std::vector<std::string_view> names;
    for (const FlowField& field : header.fields) {
        if (field.store == nullptr) continue;
        names.push_back(field.name);
        write_field(unmatched, field, 0);
        const FieldBits bits = read_field(mask, field), from = read_field(first, field), to = read_field(last, field);
        const FieldMatch match{from & bits, (to != 0 ? to : from) & bits, bits};
        if (match.first != match.last && !field.takes_range) {
            throw FieldError{true, format("the item {} cannot match a range of {}", header.name, field.name),
                             "use a mask or a prefix, or several rules"};
        }
        if (bits != 0) field.store(pattern.back(), match);
    }
    if (const auto byte = std::ranges::find_if(unmatched, std::identity{}); byte != unmatched.end()) {
        throw FieldError{false,
                         format("the item {} cannot match the bits {:#04x} of its byte {}", header.name, *byte,
                                byte - unmatched.begin()),
                         format("mask all but {}", join(names))};
    }
}

}  // namespace millrace::detail
