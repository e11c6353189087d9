#include "kernel/flow_specs.hpp"

#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>

namespace simcard {

// Older programs give shorter filters.
template <typename Filter>
FlowSpecs::Pair<Filter> FlowSpecs::filters(Bytes body) {
    Pair<Filter> pair;
    const std::size_t half = body.size() / 2, size = std::min(half, sizeof(Filter));
    std::memcpy(&pair.value, body.data(), size);
    std::memcpy(&pair.mask, body.data() + half, size);
    return pair;
}

/// Fields are in wire order on both sides. The first `skipped` bytes are left out.
template <typename T>
void FlowSpecs::set(unsigned offset, const T& value, const T& mask, unsigned skipped) {
    std::memcpy(&rule.value[offset], bytes_of(value).data() + skipped, sizeof value - skipped);
    std::memcpy(&rule.mask[offset], bytes_of(mask).data() + skipped, sizeof mask - skipped);
}

FlowSpecs::FlowSpecs(Bytes specs, unsigned count) {
    constexpr std::size_t header_size = 8;
    for (unsigned index = 0; index < count; ++index) {
        struct {
            std::uint32_t type;
            std::uint16_t size;
        } header{};
        if (specs.size() >= header_size) std::memcpy(&header, specs.data(), header_size);
        kernel_requires(header.size >= header_size && header.size <= specs.size(), EINVAL,
                        "specification {} has an impossible size", index);
        add(header.type, specs.subspan(header_size, header.size - header_size), index == 0);
        specs = specs.subspan(header.size);
    }
    check_ethertype(match::outer);
    check_ethertype(match::inner);
}

void FlowSpecs::add(std::uint32_t type, Bytes body, bool first) {
    const unsigned section = (type & IBV_FLOW_SPEC_INNER) != 0 ? match::inner : match::outer;
    std::uint32_t argument = 0;
    std::memcpy(&argument, body.data(), std::min(body.size(), sizeof argument));
    switch (type & ~IBV_FLOW_SPEC_INNER) {
        case IBV_FLOW_SPEC_ETH: return add_ethernet(section, body, first && section == match::outer);
        case IBV_FLOW_SPEC_IPV4: return add_ipv4(section, body, first && section == match::outer);
        case IBV_FLOW_SPEC_IPV6: return add_ipv6(section, body);
        case IBV_FLOW_SPEC_TCP: return add_ports(section, body, IPPROTO_TCP);
        case IBV_FLOW_SPEC_UDP: return add_ports(section, body, IPPROTO_UDP);
        case IBV_FLOW_SPEC_GRE: return add_gre(body);
        case IBV_FLOW_SPEC_VXLAN_TUNNEL: {
            const auto [value, mask] = filters<ib_uverbs_flow_tunnel_filter>(body);
            kernel_requires(be32toh(mask.tunnel_id | value.tunnel_id) < 1U << 24, EINVAL, "a VNI has 24 bits");
            return set(match::vxlan_vni, value.tunnel_id, mask.tunnel_id, 1);
        }
        case IBV_FLOW_SPEC_ACTION_TAG: rule.tag = argument; return;
        case IBV_FLOW_SPEC_ACTION_DROP: rule.action = RuleSpec::Action::drop; return;
        case IBV_FLOW_SPEC_ACTION_HANDLE: action_handles.push_back(argument); return;
        case IBV_FLOW_SPEC_ACTION_COUNT: counters_handle = argument; return;
        default: throw Refusal{EOPNOTSUPP, format("flow specification {:#x} is not modelled", type)};
    }
}

void FlowSpecs::add_ethernet(unsigned section, Bytes body, bool first) {
    const auto [value, mask] = filters<ib_uverbs_flow_eth_filter>(body);
    set(section + match::destination_mac, value.dst_mac, mask.dst_mac);
    set(section + match::source_mac, value.src_mac, mask.src_mac);
    set(section + match::ethertype, value.ether_type, mask.ether_type);
    if (first) multicast_only = (value.dst_mac[0] & mask.dst_mac[0] & 1) != 0;
    if (mask.vlan_tag == 0) return;
    set(section + match::vlan, value.vlan_tag, mask.vlan_tag);
    rule.mask[section + match::flags] |= match::has_customer_tag;
    rule.value[section + match::flags] |= match::has_customer_tag;
}

void FlowSpecs::add_ipv4(unsigned section, Bytes body, bool first) {
    const auto [value, mask] = filters<ib_uverbs_flow_ipv4_filter>(body);
    kernel_requires(mask.ttl == 0 && mask.flags == 0, EOPNOTSUPP, "Verbs rules cannot match the IPv4 TTL or flags");
    set_ip_version(section, 4);
    set(section + match::source_ip + match::ipv4_within, value.src_ip, mask.src_ip);
    set(section + match::destination_ip + match::ipv4_within, value.dst_ip, mask.dst_ip);
    set(section + match::traffic_class, value.tos, mask.tos);
    set_protocol(section, value.proto, mask.proto);
    if (first) multicast_only = be32toh(value.dst_ip) >> 28 == 0xe;
}

void FlowSpecs::add_ipv6(unsigned section, Bytes body) {
    const auto [value, mask] = filters<ib_uverbs_flow_ipv6_filter>(body);
    kernel_requires(mask.hop_limit == 0, EOPNOTSUPP, "Verbs rules cannot match the IPv6 hop limit");
    kernel_requires(be32toh(mask.flow_label | value.flow_label) < 1U << 20, EINVAL, "a flow label has 20 bits");
    set_ip_version(section, 6);
    set(section + match::source_ip, value.src_ip, mask.src_ip);
    set(section + match::destination_ip, value.dst_ip, mask.dst_ip);
    set(section + match::traffic_class, value.traffic_class, mask.traffic_class);
    set(section == match::inner ? match::inner_flow_label : match::outer_flow_label, value.flow_label, mask.flow_label);
    set_protocol(section, value.next_hdr, mask.next_hdr);
}

void FlowSpecs::add_ports(unsigned section, Bytes body, std::uint8_t protocol) {
    const auto [value, mask] = filters<ib_uverbs_flow_tcp_udp_filter>(body);
    const unsigned ports = section + (protocol == IPPROTO_TCP ? match::tcp_ports : match::udp_ports);
    set_protocol(section, protocol, 0xff);
    set(ports, value.src_port, mask.src_port);
    set(ports + 2, value.dst_port, mask.dst_port);
}

void FlowSpecs::add_gre(Bytes body) {
    const auto [value, mask] = filters<ib_uverbs_flow_gre_filter>(body);
    kernel_requires(mask.c_ks_res0_ver == 0, EOPNOTSUPP, "Verbs rules cannot match the GRE flags");
    set_protocol(match::outer, IPPROTO_GRE, 0xff);
    set(match::gre_protocol, value.protocol, mask.protocol);
    set(match::gre_key, value.key, mask.key);
}

void FlowSpecs::set_protocol(unsigned section, std::uint8_t value, std::uint8_t mask) {
    const unsigned at = section + match::protocol;
    if (mask == 0) return;
    kernel_requires(rule.mask[at] == 0 || (rule.mask[at] == mask && rule.value[at] == value), EINVAL,
                    "two specifications name different IP protocols");
    set(at, value, mask);
}

void FlowSpecs::set_ip_version(unsigned section, unsigned version) {
    rule.mask[section + match::flags] |= match::version_bits;
    rule.value[section + match::flags] = (rule.value[section + match::flags] & ~match::version_bits) | version << 1;
}

void FlowSpecs::check_ethertype(unsigned section) const {
    const unsigned version = (rule.value[section + match::flags] & match::version_bits) >> 1;
    const std::uint16_t mask = load16(&rule.mask[section + match::ethertype]);
    const std::uint16_t expected = version == 4 ? ethertype_ipv4 : ethertype_ipv6;
    kernel_requires(
        version == 0 || mask == 0 || (mask == 0xffff && load16(&rule.value[section + match::ethertype]) == expected),
        EINVAL, "the ethertype does not go with the IP specification");
}

}  // namespace simcard
