// The items of a pattern, and their fields.
#include <map>

#include "flow/syntax.hpp"

namespace millrace::testpmd {

using namespace flow;

namespace {

// Wide enough for any field.
using Bits = __uint128_t;

struct Given {
    Bits spec = 0;
    std::optional<Bits> mask;
    std::optional<Bits> last;

    /// The part that lies `shift` bits up.
    template <typename T>
    Masked<T> as(unsigned shift = 0, Bits width = ~Bits{0}) const {
        return {to<T>(spec >> shift & width), to<T>(mask.value_or(~Bits{0}) >> shift & width)};
    }

private:
    template <typename T>
    static T to(Bits bits) {
        T result{};
        if constexpr (std::is_integral_v<T>) {
            result = static_cast<T>(bits);
        } else {
            for (std::size_t i = sizeof(T); i-- > 0; bits >>= 8) result.bytes[i] = static_cast<std::uint8_t>(bits);
        }
        return result;
    }
};

struct Field {
    std::string_view name;
    unsigned width;
    Bits (*read)(Cursor& cursor, const Field& field);
    void (*apply)(Item& item, const Given& given);
    bool takes_range = false;
};

template <typename T>
Bits read_value(Cursor& cursor, const Field& field) {
    if constexpr (std::is_integral_v<T>) {
        return cursor.number(field.name, (std::uint64_t{1} << field.width) - 1);
    } else {
        if (std::is_same_v<T, Ipv4Address> && detail::to_number(cursor.peek()))
            return cursor.number(field.name, UINT32_MAX);
        Bits bits = 0;
        for (const std::uint8_t byte : cursor.value({"<address>"}, T::parse).bytes) bits = bits << 8 | byte;
        return bits;
    }
}

template <typename Header, typename T>
T type_of(Masked<T> Header::*member);
template <typename Header, typename T>
Header owner_of(Masked<T> Header::*member);

template <auto Member, typename T = decltype(type_of(Member))>
Field field(std::string_view name, unsigned width = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T)) {
    return {name, width, read_value<T>,
            [](Item& item, const Given& given) { std::get<decltype(owner_of(Member))>(item).*Member = given.as<T>(); }};
}

void apply_tci(Item& item, const Given& given) {
    auto& vlan = std::get<Vlan>(item);
    vlan.priority = given.as<std::uint8_t>(13, 7);
    vlan.drop_eligible = given.as<bool>(12, 1);
    vlan.id = given.as<std::uint16_t>(0, 0xfff);
}

// The card knows only whether a packet is a fragment.
void apply_fragment_offset(Item& item, const Given& given) {
    constexpr Bits any = Ipv4Header::more_fragments | Ipv4Header::offset_mask;
    const Bits mask = given.mask.value_or(any), first = given.spec & mask, last = given.last.value_or(first) & mask;
    if (mask == 0) return;
    const bool none = last == 0 && first == 0 && (mask & any) == any, all = first == 1 && last == any && mask == any;
    if (!none && !all) {
        throw Error{ENOTSUP, "the item ipv4 can tell fragments from whole packets, and no more",
                    "give fragment_offset mask 0x3fff with spec 0 for whole packets, or with spec 1 and last 0x3fff"};
    }
    std::get<Ipv4>(item).is_fragment = all;
}

void apply_gre_flags(Item& item, const Given& given) {
    constexpr Bits known = GreHeader::has_checksum | GreHeader::has_key | GreHeader::has_sequence;
    if ((given.mask.value_or(0xffff) & ~known) != 0) {
        throw Error{ENOTSUP, "the item gre cannot match the version or the reserved bits",
                    "give c_rsvd0_ver mask 0xb000"};
    }
    auto& gre = std::get<Gre>(item);
    gre.has_checksum = given.as<bool>(15, 1);
    gre.has_key = given.as<bool>(13, 1);
    gre.has_sequence = given.as<bool>(12, 1);
}

struct ItemSyntax {
    std::string_view name;
    /// Without one, the fields belong to the GRE header before.
    std::optional<Item> blank;
    std::vector<Field> fields;
    /// Those of DPDK's that cannot be matched.
    std::string_view lacking = {};
};

const std::vector<ItemSyntax>& items() {
    constexpr auto number = read_value<unsigned>;
    static const std::vector<ItemSyntax> table{
        {"eth",
         Eth{},
         {field<&Eth::destination>("dst"), field<&Eth::source>("src"), field<&Eth::type>("type"),
          field<&Eth::has_vlan>("has_vlan")}},
        {"vlan",
         Vlan{},
         {{"tci", 16, number, apply_tci},
          field<&Vlan::priority>("pcp", 3),
          field<&Vlan::drop_eligible>("dei"),
          field<&Vlan::id>("vid", 12),
          field<&Vlan::inner_type>("inner_type")},
         "has_more_vlan"},
        {"ipv4",
         Ipv4{},
         {field<&Ipv4::source>("src"),
          field<&Ipv4::destination>("dst"),
          field<&Ipv4::protocol>("proto"),
          field<&Ipv4::type_of_service>("tos"),
          field<&Ipv4::time_to_live>("ttl"),
          {"fragment_offset", 16, number, apply_fragment_offset, true}},
         "version_ihl packet_id length"},
        {"ipv6",
         Ipv6{},
         {field<&Ipv6::source>("src"), field<&Ipv6::destination>("dst"), field<&Ipv6::protocol>("proto"),
          field<&Ipv6::traffic_class>("tc"), field<&Ipv6::flow_label>("flow", 20), field<&Ipv6::hop_limit>("hop"),
          field<&Ipv6::is_fragment>("has_frag_ext")},
         "length ipv6_routing_ext"},
        {"tcp",
         Tcp{},
         {field<&Tcp::source_port>("src"), field<&Tcp::destination_port>("dst"), field<&Tcp::flags>("flags")}},
        {"udp", Udp{}, {field<&Udp::source_port>("src"), field<&Udp::destination_port>("dst")}},
        {"icmp", Icmp{}, {field<&Icmp::type>("type"), field<&Icmp::code>("code")}, "ident seq"},
        {"icmp6", Icmp6{}, {field<&Icmp6::type>("type"), field<&Icmp6::code>("code")}},
        {"vxlan",
         Vxlan{},
         {field<&Vxlan::vni>("vni", 24)},
         "first_rsvd second_rsvd third_rsvd last_rsvd flag_* group_policy_id protocol"},
        {"gre",
         Gre{},
         {field<&Gre::protocol>("protocol"),
          {"c_rsvd0_ver", 16, number, apply_gre_flags},
          field<&Gre::has_checksum>("c_bit"),
          field<&Gre::has_key>("k_bit"),
          field<&Gre::has_sequence>("s_bit")}},
        {"gre_key", std::nullopt, {field<&Gre::key>("value")}},
    };
    return table;
}

constexpr std::string_view lacking_items =
    "any invert raw sctp e_tag nvgre mpls fuzzy gtp* geneve* vxlan-gpe arp_eth_ipv4 ipv6_* icmp6_* meta mark tag pppo* "
    "higig2 l2tp* esp ah pfcp ecpri integrity conntrack port_id port_representor represented_port flex ppp meter "
    "gre_option pf vf phy_port random quota aggr_affinity tx_queue ib_bth ptype nsh compare end_set";

void read_relation(Cursor& cursor, const Field& field, Given& given) {
    const Bits all = ~Bits{0} >> (128 - field.width);
    const std::string_view relation = cursor.choose({"is", "spec", "mask", "prefix", "last"});
    if (relation == "prefix") {
        const unsigned length = cursor.number("length", field.width);
        given.mask = length == field.width ? all : all & ~(all >> length);
        return;
    }
    const Bits value = field.read(cursor, field);
    if (relation == "is") given.mask = all;
    if (relation == "is" || relation == "spec") given.spec = value;
    if (relation == "mask") given.mask = value;
    if (relation == "last") given.last = value;
}

void read_fields(Cursor& cursor, const ItemSyntax& syntax, Item& item) {
    std::map<const Field*, Given> fields;
    for (;;) {
        if (!cursor.at_end() && is_listed(cursor.peek(), syntax.lacking)) {
            throw Error{ENOTSUP, format("the item {} cannot match {}", syntax.name, cursor.peek()),
                        "leave that field out"};
        }
        const Field* const field = cursor.choose_from(syntax.fields, {"/"});
        if (field == nullptr) break;
        read_relation(cursor, *field, fields[field]);
    }
    for (const auto& [field, given] : fields) {
        if (!field->takes_range && given.last.value_or(given.spec) != given.spec) {
            throw Error{ENOTSUP, format("the item {} cannot match a range of {}", syntax.name, field->name),
                        "use a mask or a prefix, or several rules"};
        }
        field->apply(item, given);
    }
}

}  // namespace

Pattern read_pattern(Cursor& cursor) {
    Pattern pattern;
    while (!cursor.skip("end")) {
        if (is_listed(cursor.peek(), lacking_items)) {
            throw Error{ENOTSUP, format("the item {} is not supported", detail::printable(cursor.peek())),
                        "match on eth, vlan, ipv4, ipv6, tcp, udp, icmp, icmp6, vxlan or gre"};
        }
        const ItemSyntax* const syntax = cursor.choose_from(items(), {"end", "void"});
        if (syntax == nullptr) {
            cursor.choose({"/"});
            continue;
        }
        if (syntax->blank) {
            pattern.push_back(*syntax->blank);
        } else if (pattern.empty() || !std::holds_alternative<Gre>(pattern.back())) {
            throw Error{EINVAL, format("the item {} has no gre before it", syntax->name), "add one"};
        }
        read_fields(cursor, *syntax, pattern.back());
        if (!syntax->blank) std::get<Gre>(pattern.back()).has_key = true;
    }
    return pattern;
}

}  // namespace millrace::testpmd
