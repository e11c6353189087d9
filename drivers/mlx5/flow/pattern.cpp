#include "flow/pattern.hpp"

#include <bit>

#include <millrace/detail/flow_driver.hpp>

#include "flow/rewriting.hpp"

namespace millrace::mlx5 {

using flow::Masked;
using prm::MatchMisc;
using prm::MatchMisc2;
using prm::MatchMisc3;
using Headers = prm::MatchHeaders;
using Sections = prm::MatchParameters;

namespace {

enum class Layer : std::uint8_t { none, link, vlan, second_vlan, network, transport, last };

constexpr std::uint16_t geneve_port = 6081, gtpu_port = 2152, mpls_port = 6635, esp_port = 4500;
constexpr std::uint8_t esp_protocol = 50;

template <typename T>
bool is_exactly(const Masked<T>& field, T value) {
    return field.mask == Masked<T>{value}.mask && field.value == value;
}

class Translator {
public:
    Translator(const flow::Pattern& pattern, const SteeringAbilities& card, flow::Table table)
        : pattern_{pattern}, card_{card}, table_{card.of(table)}, direction_{table.direction} {}

    std::vector<Match> run() {
        for (; index_ < pattern_.size(); ++index_)
            std::visit([this](const auto& item) { add(item); }, pattern_[index_]);
        std::vector<Match> matches{match_};
        for (const Range& range : ranges_) {
            index_ = range.item;
            matches = split(matches, range);
        }
        return matches;
    }

private:
    struct Range {
        std::size_t item;
        Match::Section<Headers> headers;
        prm::Field<Headers> field;
        flow::PortRange ports;
    };

    [[noreturn]] void refuse(int number, const std::string& cause, const std::string& remedy) const {
        detail::refuse_item(pattern_, index_, number, cause, remedy);
    }

    void require(bool possible) const {
        if (!possible)
            refuse(EINVAL, "contradicts the pattern so far", "check the types and protocols, as no frame has both");
    }

    void require_parser(bool present, const char* since = "ConnectX-5") const {
        if (!present) refuse(ENOTSUP, "is beyond this port", format("use DevX on a {} or later", since));
    }

    // Into the largest aligned blocks.
    std::vector<Match> split(const std::vector<Match>& matches, const Range& range) const {
        constexpr std::size_t most_matches = 1024;
        std::vector<Match> pieces;
        for (unsigned first = range.ports.first, size = 0; first <= range.ports.last; first += size) {
            size = std::min(std::bit_floor(range.ports.last - first + 1), first != 0 ? first & -first : ~0U);
            for (Match piece : matches) {
                if (piece.require(range.headers, range.field, first, -size)) pieces.push_back(piece);
            }
        }
        require(!pieces.empty());
        if (pieces.size() > most_matches)
            refuse(ENOSPC, format("brings the ranges to over {} entries", most_matches),
                   "match some of them in another group");
        return pieces;
    }

    void set_port(prm::Field<Headers> field, Masked<std::uint16_t> port, flow::PortRange range) {
        if (range.first > range.last)
            refuse(EINVAL, format("has a range from {} down to {}", range.first, range.last),
                   "give the lower port first");
        set(field, port);
        if (range.first != 0 || range.last != UINT16_MAX) ranges_.push_back({index_, headers_, field, range});
    }

    void enter(Layer layer) {
        if (layer <= layer_) {
            refuse(layer == layer_ ? ENOTSUP : EINVAL, format("cannot follow {}", name_of(pattern_[index_ - 1])),
                   "give each layer once, from the outside in; inner headers follow a tunnel's");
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

    // GRE and Geneve say what they carry, and nothing else tells a bare inner IP header from an inner frame.
    void carried_as(std::uint16_t type) {
        if (const auto field = std::exchange(carried_type_, std::nullopt))
            require(match_.require(Sections::misc, *field, type));
        if (carries_ip_ && type == ether_type::ethernet)
            refuse(ENOTSUP, "cannot be found in that tunnel", "the card looks there for ipv4 or ipv6");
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

    bool names_udp_port() const {
        const auto is_for_it = [&](const Range& range) {
            return range.headers.offset == headers_.offset && range.field.offset == Headers::udp_dport.offset;
        };
        return match_.names(headers_, Headers::udp_dport) || std::ranges::any_of(ranges_, is_for_it);
    }

    void over_udp(std::uint16_t usual_port) {
        refuse_second_tunnel();
        if (layer_ == Layer::last) enter(Layer::transport);
        require(match_.require(headers_, Headers::ip_protocol, ip_protocol::udp));
        if (!names_udp_port()) set(Headers::udp_dport, Masked{usual_port});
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
        const bool names_tag =
            is_exactly(vlan.inner_type, ether_type::vlan) || is_exactly(vlan.inner_type, ether_type::qinq);
        const bool has_more = names_tag || (vlan.has_more_vlan.mask && vlan.has_more_vlan.value);
        if (layer_ == Layer::vlan) {
            if (has_more) refuse(ENOTSUP, "asks for a third tag", "the card matches two");
            add_second_tag(vlan);
        } else {
            add_first_tag(vlan, has_more);
        }
        if (!names_tag) set(Headers::ethertype, vlan.inner_type);
    }

    // Before a second tag, the first is of either kind unless eth has said which.
    void add_first_tag(const flow::Vlan& vlan, bool has_more) {
        enter(Layer::vlan);
        carried_as(ether_type::ethernet);
        const bool is_followed =
            has_more || (index_ + 1 < pattern_.size() && detail::is<flow::Vlan>(pattern_[index_ + 1]));
        const auto customer = inner_ ? MatchMisc::inner_second_cvlan_tag : MatchMisc::outer_second_cvlan_tag;
        const auto service = inner_ ? MatchMisc::inner_second_svlan_tag : MatchMisc::outer_second_svlan_tag;
        if (vlan.has_more_vlan.mask && !vlan.has_more_vlan.value)
            require(match_.require(Sections::misc, customer, 0) && match_.require(Sections::misc, service, 0));
        require(is_followed ? match_.require(Sections::misc,
                                             is_exactly(vlan.inner_type, ether_type::qinq) ? service : customer, 1)
                            : match_.require(headers_, tag_flag(), 1));
        set(Headers::vlan_id, vlan.id);
        set(Headers::vlan_priority, vlan.priority);
        set(Headers::vlan_drop_eligible, vlan.drop_eligible);
    }

    void add_second_tag(const flow::Vlan& vlan) {
        enter(Layer::second_vlan);
        const prm::Field<MatchMisc> tci = inner_ ? MatchMisc::inner_second_tci : MatchMisc::outer_second_tci;
        set(Sections::misc, tci.part(0, 3), vlan.priority);
        set(Sections::misc, tci.part(3, 1), vlan.drop_eligible);
        set(Sections::misc, tci.part(4, 12), vlan.id);
    }

    template <typename Ip>
    void add_ip(const Ip& ip, unsigned version, Masked<std::uint8_t> traffic_class, Masked<std::uint8_t> hops) {
        if (layer_ == Layer::network) {
            refuse_second_tunnel();
            require_parser(card_.matches_ip_in_ip);
            require(
                match_.require(headers_, Headers::ip_protocol, version == 4 ? ip_protocol::ipv4 : ip_protocol::ipv6));
            enter_tunnel();
        }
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
        set_port(Headers::tcp_sport, tcp.source_port, tcp.source_ports);
        set_port(Headers::tcp_dport, tcp.destination_port, tcp.destination_ports);
        set(Headers::tcp_flags, tcp.flags);
    }

    void add(const flow::Udp& udp) {
        enter_transport(ip_protocol::udp);
        set_port(Headers::udp_sport, udp.source_port, udp.source_ports);
        set_port(Headers::udp_dport, udp.destination_port, udp.destination_ports);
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
        add_icmp(icmp, card_.matches_icmp, MatchMisc3::icmp_type, MatchMisc3::icmp_code);
    }

    void add(const flow::Icmp6& icmp) {
        enter_transport(ip_protocol::icmpv6);
        set_ip_version(6);
        add_icmp(icmp, card_.matches_icmp6, MatchMisc3::icmpv6_type, MatchMisc3::icmpv6_code);
    }

    void add(const flow::Vxlan& vxlan) {
        over_udp(VxlanHeader::udp_port);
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
        carried_type_ = MatchMisc::gre_protocol;
    }

    void add(const flow::Geneve& geneve) {
        require_parser(table_.matches_geneve);
        over_udp(geneve_port);
        set(Sections::misc, MatchMisc::geneve_vni, geneve.vni);
        set(Sections::misc, MatchMisc::geneve_protocol_type, geneve.protocol);
        set(Sections::misc, MatchMisc::geneve_opt_len, geneve.option_words);
        set(Sections::misc, MatchMisc::geneve_oam, geneve.oam);
        enter_tunnel();
        carried_type_ = MatchMisc::geneve_protocol_type;
    }

    void add(const flow::Gtp& gtp) {
        constexpr std::uint8_t e_s_and_pn = 7;
        require_parser(card_.matches_gtp, "ConnectX-6 Dx");
        if ((gtp.flags.mask & ~e_s_and_pn) != 0)
            refuse(ENOTSUP, "can match only the flags E, S and PN", "give v_pt_rsv_flags the mask 7");
        over_udp(gtpu_port);
        set(Sections::misc3, MatchMisc3::gtpu_teid, gtp.teid);
        set(Sections::misc3, MatchMisc3::gtpu_msg_type, gtp.message_type);
        set(Sections::misc3, MatchMisc3::gtpu_msg_flags, gtp.flags);
        enter_tunnel();
        carries_ip_ = true;
    }

    void add(const flow::Mpls& mpls) {
        const bool over_gre = carried_type_ && carried_type_->offset == MatchMisc::gre_protocol.offset;
        const bool bare = !inner_ && layer_ < Layer::network;
        if (inner_ && !over_gre)
            refuse(ENOTSUP, "is a second label, or one within a tunnel", "the card matches only the first");
        require_parser(over_gre ? table_.matches_mpls_over_gre
                       : bare   ? table_.matches_mpls
                                : table_.matches_mpls_over_udp,
                       "ConnectX-6 Dx");
        if (over_gre) {
            carried_as(ether_type::mpls);
        } else if (bare) {
            enter(Layer::last);
            require(match_.require(headers_, Headers::ethertype, ether_type::mpls));
        } else {
            over_udp(mpls_port);
            enter_tunnel();
        }
        const prm::Field<MatchMisc2> label = over_gre ? MatchMisc2::outer_first_mpls_over_gre
                                             : bare   ? MatchMisc2::outer_first_mpls
                                                      : MatchMisc2::outer_first_mpls_over_udp;
        set(Sections::misc2, label.part(0, 20), mpls.label);
        set(Sections::misc2, label.part(20, 3), mpls.traffic_class);
        set(Sections::misc2, label.part(23, 1), mpls.bottom_of_stack);
        set(Sections::misc2, label.part(24, 8), mpls.time_to_live);
        carries_ip_ = true;
    }

    void add(const flow::Esp& esp) {
        if (inner_ && esp.spi.mask != 0) refuse(ENOTSUP, "names an SPI within a tunnel", "leave it out");
        if (esp.spi.mask != 0) require_parser(table_.matches_esp);
        if (layer_ == Layer::transport) {
            require(match_.require(headers_, Headers::ip_protocol, ip_protocol::udp));
            if (!names_udp_port()) set(Headers::udp_dport, Masked{esp_port});
        } else {
            enter_transport(esp_protocol);
        }
        enter(Layer::last);
        set(Sections::misc, MatchMisc::outer_esp_spi, esp.spi);
    }

    void set_register(unsigned number, Masked<std::uint32_t> wanted) {
        require_parser(table_.has_registers);
        set(Sections::misc2, MatchMisc2::metadata_reg_c(number), wanted);
    }

    void add(const flow::HasTag& tag) {
        if (tag.index >= tag_registers)
            refuse(EINVAL, format("has the index {}", tag.index), format("give 0 to {}", tag_registers - 1));
        set_register(first_tag_register + tag.index, tag.value);
    }

    void add(const flow::HasMeta& meta) {
        if (direction_ == Direction::rx) return set_register(meta_register, meta.value);
        require_parser(table_.has_registers);
        set(Sections::misc2, MatchMisc2::metadata_reg_a, meta.value);
    }

    void add(const flow::SourceVport& source) {
        const auto [number, mask] = source.vport;
        if (mask == 0) return;
        if (mask != UINT16_MAX) refuse(ENOTSUP, "cannot have a mask", "give one rule for each port");
        if (card_.eswitch == nullptr || (card_.eswitch->find(number) == nullptr && number != card_.eswitch->manager))
            refuse(EINVAL, format("names vport {}, which the switch does not have", number),
                   "take it from the port's info");
        require(match_.narrow(from_vport(*card_.eswitch, number)));
    }

    void add(const flow::HasMark& mark) {
        if (direction_ == Direction::tx) refuse(EINVAL, "is for received frames", "match meta or a tag");
        if ((mark.id.value & mark.id.mask) >= marked_bit)
            refuse(EINVAL, "has an id of more than 24 bits", "give one that a rule can set");
        set_register(mark_register,
                     {marked_bit | (mark.id.value & mark.id.mask), marked_bit | mark.id.mask % marked_bit});
    }

    const flow::Pattern& pattern_;
    const SteeringAbilities& card_;
    const TableAbilities& table_;
    const Direction direction_;
    std::vector<Range> ranges_;
    std::size_t index_ = 0;
    Match match_;
    Match::Section<Headers> headers_ = Sections::outer;
    Layer layer_ = Layer::none;
    bool inner_ = false;
    std::optional<prm::Field<MatchMisc>> carried_type_;
    bool carries_ip_ = false;
    bool service_tag_ = false;
};

}  // namespace

std::vector<Match> translate(const flow::Pattern& pattern, const SteeringAbilities& card, flow::Table table) {
    return Translator{pattern, card, table}.run();
}

Match from_vport(const Eswitch& eswitch, std::uint16_t number) {
    Match match;
    if (const Vport* const vport = eswitch.find(number); vport != nullptr && vport->reg_c0_mask != 0) {
        match.require(Sections::misc2, MatchMisc2::metadata_reg_c(0), vport->reg_c0, vport->reg_c0_mask);
    } else {
        match.require(Sections::misc, MatchMisc::source_port, number);
    }
    return match;
}

}  // namespace millrace::mlx5
