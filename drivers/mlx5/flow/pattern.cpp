#include "flow/pattern.hpp"

#include <millrace/detail/flow_driver.hpp>

namespace millrace::mlx5 {

using flow::Masked;
using prm::MatchMisc;
using prm::MatchMisc3;
using Headers = prm::MatchHeaders;
using Sections = prm::MatchParameters;

namespace {

enum class Layer : std::uint8_t { none, link, vlan, network, transport };

template <typename T>
bool is_exactly(const Masked<T>& field, T value) {
    return field.mask == Masked<T>{value}.mask && field.value == value;
}

class Translator {
public:
    Translator(const flow::Pattern& pattern, Parsers parsers) : pattern_{pattern}, parsers_{parsers} {}

    Match run() {
        for (; index_ < pattern_.size(); ++index_)
            std::visit([this](const auto& item) { add(item); }, pattern_[index_]);
        return match_;
    }

private:
    [[noreturn]] void refuse(int number, const std::string& cause, const std::string& remedy) const {
        detail::refuse_item(pattern_, index_, number, cause, remedy);
    }

    void require(bool possible) const {
        if (!possible)
            refuse(EINVAL, "contradicts the pattern so far", "check the types and protocols, as no frame has both");
    }

    void enter(Layer layer) {
        if (layer <= layer_) {
            refuse(layer == layer_ ? ENOTSUP : EINVAL, format("cannot follow {}", name_of(pattern_[index_ - 1])),
                   "give each layer once, from the outside in; inner headers follow vxlan or gre");
        }
        layer_ = layer;
    }

    template <typename Layout, typename T, typename Number>
    void set(Match::Section<Layout> section, prm::Field<Layout, T> field, Masked<Number> wanted) {
        const std::uint32_t number = wanted.value & wanted.mask;
        if (number > field.max()) {
            refuse(EINVAL, format("has {} in a field of {} bits", number, field.width),
                   format("give {} at most", field.max()));
        }
        require(match_.require(section, field, number, wanted.mask));
    }

    template <typename T, typename Number>
    void set(prm::Field<Headers, T> field, Masked<Number> wanted) {
        set(headers_, field, wanted);
    }

    template <typename Address>
    void set(prm::Bytes<Headers> field, const Masked<Address>& wanted) {
        require(match_.require(headers_, field, wanted.value.bytes, wanted.mask.bytes));
    }

    void set_ipv4(prm::Field<Headers> field, const Masked<Ipv4Address>& wanted) {
        set(prm::Bytes<Headers>{field.offset, sizeof(Ipv4Address)}, wanted);
    }

    // GRE says what it carries, and nothing else tells a bare inner IP header from an inner frame.
    void carried_as(std::uint16_t type) {
        if (std::exchange(after_gre_, false)) require(match_.require(Sections::misc, MatchMisc::gre_protocol, type));
    }

    void set_ip_version(unsigned version) {
        const std::uint16_t type = version == 4 ? ether_type::ipv4 : ether_type::ipv6;
        carried_as(type);
        if (inner_) require(match_.require(headers_, Headers::ip_version, version));
        if (!inner_ || match_.names(headers_, Headers::ethertype))
            require(match_.require(headers_, Headers::ethertype, type));
    }

    void enter_transport(std::uint8_t protocol) {
        if (inner_ && layer_ < Layer::network) refuse(EINVAL, "has no inner IP header before it", "add ipv4 or ipv6");
        enter(Layer::transport);
        require(match_.require(headers_, Headers::ip_protocol, protocol));
    }

    void refuse_second_tunnel() const {
        if (inner_) refuse(ENOTSUP, "is a tunnel within a tunnel", "the card looks into one only");
    }

    void enter_tunnel() {
        inner_ = true;
        service_tag_ = false;
        headers_ = Sections::inner;
        layer_ = Layer::none;
    }

    // The card reports a tag by a flag, and the type behind the tags.
    void add(const flow::Eth& eth) {
        enter(Layer::link);
        carried_as(ether_type::ethernet);
        set(Headers::dmac, eth.destination);
        set(Headers::smac, eth.source);
        service_tag_ = is_exactly(eth.type, ether_type::qinq);
        set(tag_flag(), eth.has_vlan);
        if (service_tag_ || is_exactly(eth.type, ether_type::vlan)) return set(tag_flag(), Masked{true});
        set(Headers::ethertype, eth.type);
        if (eth.type.mask == 0xffff && !eth.has_vlan.mask) set(tag_flag(), Masked{false});
    }

    prm::Flag<Headers> tag_flag() const { return service_tag_ ? Headers::svlan_tag : Headers::cvlan_tag; }

    void add(const flow::Vlan& vlan) {
        enter(Layer::vlan);
        if (is_exactly(vlan.inner_type, ether_type::vlan) || is_exactly(vlan.inner_type, ether_type::qinq)) {
            refuse(ENOTSUP, "asks for a second tag", "match the first alone, with the type 0x88a8 in eth");
        }
        carried_as(ether_type::ethernet);
        set(tag_flag(), Masked{true});
        set(Headers::vlan_id, vlan.id);
        set(Headers::vlan_priority, vlan.priority);
        set(Headers::vlan_drop_eligible, vlan.drop_eligible);
        set(Headers::ethertype, vlan.inner_type);
    }

    template <typename Ip>
    void add_ip(const Ip& ip, unsigned version, Masked<std::uint8_t> traffic_class, Masked<std::uint8_t> hops) {
        enter(Layer::network);
        set_ip_version(version);
        set(Headers::ip_protocol, ip.protocol);
        set(Headers::frag, ip.is_fragment);
        set(Headers::ip_tos, traffic_class);
        set(Headers::ttl_hoplimit, hops);
    }

    void add(const flow::Ipv4& ip) {
        add_ip(ip, 4, ip.type_of_service, ip.time_to_live);
        set_ipv4(Headers::src_ipv4, ip.source);
        set_ipv4(Headers::dst_ipv4, ip.destination);
    }

    void add(const flow::Ipv6& ip) {
        add_ip(ip, 6, ip.traffic_class, ip.hop_limit);
        set(Headers::src_ipv6, ip.source);
        set(Headers::dst_ipv6, ip.destination);
        set(Sections::misc, inner_ ? MatchMisc::inner_ipv6_flow_label : MatchMisc::outer_ipv6_flow_label,
            ip.flow_label);
    }

    void add(const flow::Tcp& tcp) {
        enter_transport(ip_protocol::tcp);
        set(Headers::tcp_sport, tcp.source_port);
        set(Headers::tcp_dport, tcp.destination_port);
        set(Headers::tcp_flags, tcp.flags);
    }

    void add(const flow::Udp& udp) {
        enter_transport(ip_protocol::udp);
        set(Headers::udp_sport, udp.source_port);
        set(Headers::udp_dport, udp.destination_port);
    }

    template <typename Icmp>
    void add_icmp(const Icmp& icmp, bool parsed, prm::Field<MatchMisc3> type, prm::Field<MatchMisc3> code) {
        if (!parsed && (icmp.type.mask | icmp.code.mask) != 0) {
            refuse(ENOTSUP, "names a type or code, which this port cannot match",
                   "leave those out, or use DevX on a ConnectX-5 or later; before ConnectX-6 Dx, also set "
                   "FLEX_PARSER_PROFILE_ENABLE=2 with mstconfig");
        }
        set(Sections::misc3, type, icmp.type);
        set(Sections::misc3, code, icmp.code);
    }

    void add(const flow::Icmp& icmp) {
        enter_transport(ip_protocol::icmp);
        set_ip_version(4);
        add_icmp(icmp, parsers_.icmp, MatchMisc3::icmp_type, MatchMisc3::icmp_code);
    }

    void add(const flow::Icmp6& icmp) {
        enter_transport(ip_protocol::icmpv6);
        set_ip_version(6);
        add_icmp(icmp, parsers_.icmp6, MatchMisc3::icmpv6_type, MatchMisc3::icmpv6_code);
    }

    void add(const flow::Vxlan& vxlan) {
        refuse_second_tunnel();
        require(match_.require(headers_, Headers::ip_protocol, ip_protocol::udp));
        if (!match_.names(headers_, Headers::udp_dport)) set(Headers::udp_dport, Masked{VxlanHeader::udp_port});
        set(Sections::misc, MatchMisc::vxlan_vni, vxlan.vni);
        enter_tunnel();
    }

    void add(const flow::Gre& gre) {
        refuse_second_tunnel();
        enter_transport(ip_protocol::gre);
        set(Sections::misc, MatchMisc::gre_protocol, gre.protocol);
        set(Sections::misc, MatchMisc::gre_c_present, gre.has_checksum);
        set(Sections::misc, MatchMisc::gre_k_present, gre.has_key);
        set(Sections::misc, MatchMisc::gre_s_present, gre.has_sequence);
        set(Sections::misc, MatchMisc::gre_key, gre.key);
        if (gre.key.mask != 0) set(Sections::misc, MatchMisc::gre_k_present, Masked{true});
        enter_tunnel();
        after_gre_ = true;
    }

    const flow::Pattern& pattern_;
    Parsers parsers_;
    std::size_t index_ = 0;
    Match match_;
    Match::Section<Headers> headers_ = Sections::outer;
    Layer layer_ = Layer::none;
    bool inner_ = false;
    bool after_gre_ = false;
    bool service_tag_ = false;
};

}  // namespace

Match translate(const flow::Pattern& pattern, Parsers parsers) { return Translator{pattern, parsers}.run(); }

}  // namespace millrace::mlx5
