// DPDK's items are headers as they lie on the wire.
#include "flow.hpp"

namespace {

/// An item with ones in `count` bytes from `offset`.
template <typename Item>
Item mask_of(std::size_t offset, std::size_t count) noexcept {
    Item item{};
    std::memset(RTE_PTR_ADD(&item, offset), 0xff, count);
    return item;
}

}  // namespace

// DPDK's own header hides these from C++.
const rte_flow_item_eth rte_flow_item_eth_mask = mask_of<rte_flow_item_eth>(0, 2 * RTE_ETHER_ADDR_LEN);
const rte_flow_item_vlan rte_flow_item_vlan_mask = [] {
    rte_flow_item_vlan item{};
    item.hdr.vlan_tci = RTE_BE16(0x0fff);
    return item;
}();
const rte_flow_item_ipv4 rte_flow_item_ipv4_mask = mask_of<rte_flow_item_ipv4>(offsetof(rte_ipv4_hdr, src_addr), 8);
const rte_flow_item_ipv6 rte_flow_item_ipv6_mask = mask_of<rte_flow_item_ipv6>(offsetof(rte_ipv6_hdr, src_addr), 32);
const rte_flow_item_icmp rte_flow_item_icmp_mask = {{0xff, 0xff}};
const rte_flow_item_icmp6 rte_flow_item_icmp6_mask = {0xff, 0xff};
const rte_flow_item_udp rte_flow_item_udp_mask = {{0xffff, 0xffff}};
const rte_flow_item_tcp rte_flow_item_tcp_mask = {{0xffff, 0xffff}};
const rte_flow_item_vxlan rte_flow_item_vxlan_mask = mask_of<rte_flow_item_vxlan>(offsetof(rte_vxlan_hdr, vx_vni), 3);
const rte_flow_item_gre rte_flow_item_gre_mask = {0, 0xffff};
const rte_flow_item_geneve rte_flow_item_geneve_mask =
    mask_of<rte_flow_item_geneve>(offsetof(rte_flow_item_geneve, vni), 3);
const rte_flow_item_gtp rte_flow_item_gtp_mask = mask_of<rte_flow_item_gtp>(4, 4);
const rte_flow_item_mpls rte_flow_item_mpls_mask = {{0xff, 0xff, 0xf0}};
const rte_flow_item_esp rte_flow_item_esp_mask = mask_of<rte_flow_item_esp>(0, 4);
const rte_flow_item_tag rte_flow_item_tag_mask = {UINT32_MAX, UINT8_MAX};
const rte_flow_item_meta rte_flow_item_meta_mask = {UINT32_MAX};
const rte_flow_item_mark rte_flow_item_mark_mask = {UINT32_MAX};

namespace millrace::dpdk {

namespace {

struct ItemKind {
    rte_flow_item_type type;
    std::string_view header;
    const void* usual_mask;
};

constexpr rte_be32_t whole_key = UINT32_MAX;
constexpr ItemKind item_kinds[] = {
    {RTE_FLOW_ITEM_TYPE_ETH, "eth", &rte_flow_item_eth_mask},
    {RTE_FLOW_ITEM_TYPE_VLAN, "vlan", &rte_flow_item_vlan_mask},
    {RTE_FLOW_ITEM_TYPE_IPV4, "ipv4", &rte_flow_item_ipv4_mask},
    {RTE_FLOW_ITEM_TYPE_IPV6, "ipv6", &rte_flow_item_ipv6_mask},
    {RTE_FLOW_ITEM_TYPE_ICMP, "icmp", &rte_flow_item_icmp_mask},
    {RTE_FLOW_ITEM_TYPE_ICMP6, "icmp6", &rte_flow_item_icmp6_mask},
    {RTE_FLOW_ITEM_TYPE_UDP, "udp", &rte_flow_item_udp_mask},
    {RTE_FLOW_ITEM_TYPE_TCP, "tcp", &rte_flow_item_tcp_mask},
    {RTE_FLOW_ITEM_TYPE_VXLAN, "vxlan", &rte_flow_item_vxlan_mask},
    {RTE_FLOW_ITEM_TYPE_GRE, "gre", &rte_flow_item_gre_mask},
    {RTE_FLOW_ITEM_TYPE_GRE_KEY, "gre_key", &whole_key},
    {RTE_FLOW_ITEM_TYPE_GENEVE, "geneve", &rte_flow_item_geneve_mask},
    {RTE_FLOW_ITEM_TYPE_GTP, "gtp", &rte_flow_item_gtp_mask},
    {RTE_FLOW_ITEM_TYPE_GTPU, "gtpu", &rte_flow_item_gtp_mask},
    {RTE_FLOW_ITEM_TYPE_MPLS, "mpls", &rte_flow_item_mpls_mask},
    {RTE_FLOW_ITEM_TYPE_ESP, "esp", &rte_flow_item_esp_mask},
    {RTE_FLOW_ITEM_TYPE_TAG, "tag", &rte_flow_item_tag_mask},
    {RTE_FLOW_ITEM_TYPE_META, "meta", &rte_flow_item_meta_mask},
    {RTE_FLOW_ITEM_TYPE_MARK, "mark", &rte_flow_item_mark_mask},
};

detail::HeaderMatch to_header(const rte_flow_item& item) {
    const auto* const kind = std::ranges::find(item_kinds, item.type, &ItemKind::type);
    if (kind == std::end(item_kinds))
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, ENOTSUP,
                      format("the item {} is not supported", name_of(item.type))};
    if (item.spec == nullptr && (item.mask != nullptr || item.last != nullptr))
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, EINVAL, "an item has a mask or a range but no spec"};
    detail::HeaderMatch match{detail::flow_header(kind->header)};
    const auto read = [&](std::vector<std::uint8_t>& bytes, const void* from) {
        if (from == nullptr) return;
        std::memcpy(bytes.data(), from, bytes.size());
        // What is no header is a number in host order.
        if (match.header.bytes_on_wire == 0 && std::endian::native == std::endian::little)
            std::reverse(bytes.begin(), bytes.begin() + 4);
    };
    read(match.first, item.spec);
    read(match.last, item.last);
    if (item.spec != nullptr) read(match.mask, item.mask != nullptr ? item.mask : kind->usual_mask);
    // The rest of the byte of has_vlan or has_more_vlan is padding.
    if (item.type == RTE_FLOW_ITEM_TYPE_ETH || item.type == RTE_FLOW_ITEM_TYPE_VLAN) match.mask.back() &= 1;
    return match;
}

// Without a spec, or with a mask of 0, it is any port.
template <typename Spec, typename Number>
flow::SourceVport to_source(const rte_flow_item& item, Number Spec::*number, const EthPort& eth) try {
    if (item.type == RTE_FLOW_ITEM_TYPE_PORT_REPRESENTOR) return {on_switch_of(eth, eth.id).manager_vport};
    const Number all = std::numeric_limits<Number>::max();
    const Number mask = item.mask != nullptr ? static_cast<const Spec*>(item.mask)->*number : all;
    if (item.spec == nullptr || mask == 0) return {};
    if (mask != all || item.last != nullptr)
        throw Error{ENOTSUP, "a port cannot have a mask or a range", "give one rule for each"};
    return {on_switch_of(eth, static_cast<const Spec*>(item.spec)->*number).vport};
} catch (const Error& error) {
    throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, error.code().value(), error.what()};
}

}  // namespace

void add_item(flow::Pattern& pattern, const rte_flow_item& item, const EthPort& eth) {
    if (item.type == RTE_FLOW_ITEM_TYPE_PORT_ID)
        return pattern.push_back(to_source(item, &rte_flow_item_port_id::id, eth));
    if (item.type == RTE_FLOW_ITEM_TYPE_REPRESENTED_PORT || item.type == RTE_FLOW_ITEM_TYPE_PORT_REPRESENTOR)
        return pattern.push_back(to_source(item, &rte_flow_item_ethdev::port_id, eth));
    const detail::HeaderMatch match = to_header(item);
    try {
        match.add_to(pattern);
    } catch (const detail::FieldError& error) {
        throw Refusal{error.is_range ? RTE_FLOW_ERROR_TYPE_ITEM_LAST : RTE_FLOW_ERROR_TYPE_ITEM_MASK, &item, ENOTSUP,
                      error.what()};
    } catch (const Error& error) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, error.code().value(), error.what()};
    }
}

std::vector<std::uint8_t> headers_of(const rte_flow_item* item) {
    std::vector<detail::HeaderMatch> headers;
    for (item = &required(item, "the tunnel's definition"); item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
        if (item->type != RTE_FLOW_ITEM_TYPE_VOID) headers.push_back(to_header({item->type, item->spec}));
    }
    return detail::assemble(headers, false);
}

}  // namespace millrace::dpdk
