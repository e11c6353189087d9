// Turns DPDK's patterns, which are headers as they lie on the wire, into flow::Rule.
#include <millrace/detail/flow_fields.hpp>

#include "eth_port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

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

namespace {

struct Refusal : Error {
    Refusal(rte_flow_error_type part, const void* at, int number, const std::string& cause,
            const std::string& remedy = {})
        : Error{number, cause, remedy}, type{part}, object{at} {}

    rte_flow_error_type type;
    const void* object;
};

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
};

// Unless the type that it matches says the same already.
bool counts_tags(const rte_flow_item& item) {
    const auto* const mask = static_cast<const rte_flow_item_vlan*>(item.mask);
    return mask != nullptr && mask->has_more_vlan != 0 &&
           (static_cast<const rte_flow_item_vlan*>(item.spec)->has_more_vlan != 0 || mask->hdr.eth_proto != UINT16_MAX);
}

void add_item(flow::Pattern& pattern, const rte_flow_item& item) {
    const auto* const kind = std::ranges::find(item_kinds, item.type, &ItemKind::type);
    if (kind == std::end(item_kinds))
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, ENOTSUP, format("there is no item of type {}", item.type)};
    if (item.spec == nullptr && (item.mask != nullptr || item.last != nullptr))
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, EINVAL, "an item has a mask or a range but no spec"};
    detail::HeaderMatch match{*std::ranges::find(detail::flow_headers(), kind->header, &detail::FlowHeader::name)};
    const std::size_t bytes = match.header.bytes;
    if (item.spec != nullptr) std::memcpy(match.first.data(), item.spec, bytes);
    if (item.spec != nullptr)
        std::memcpy(match.mask.data(), item.mask != nullptr ? item.mask : kind->usual_mask, bytes);
    if (item.last != nullptr) std::memcpy(match.last.data(), item.last, bytes);
    if (item.type == RTE_FLOW_ITEM_TYPE_ETH) match.mask.back() &= 1;  // the rest of has_vlan's byte is padding
    if (item.type == RTE_FLOW_ITEM_TYPE_VLAN && counts_tags(item)) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_MASK, &item, ENOTSUP, "vlan cannot match has_more_vlan",
                      "match inner_type instead"};
    }
    try {
        match.add_to(pattern);
    } catch (const detail::FieldError& error) {
        throw Refusal{error.is_range ? RTE_FLOW_ERROR_TYPE_ITEM_LAST : RTE_FLOW_ERROR_TYPE_ITEM_MASK, &item, ENOTSUP,
                      error.what()};
    } catch (const Error& error) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, error.code().value(), error.what()};
    }
}

template <typename Conf>
const Conf& conf_of(const rte_flow_action& action) {
    if (action.conf != nullptr) return *static_cast<const Conf*>(action.conf);
    throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &action, EINVAL, "an action lacks its conf"};
}

flow::Rss to_rss(const rte_flow_action& action) {
    const auto& rss = conf_of<rte_flow_action_rss>(action);
    if (rss.level > 1 || (rss.types & ~to_rss_bits(HashType::all)) != 0) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, ENOTSUP, "RSS cannot hash those fields",
                      "hash the outer IP, TCP or UDP header"};
    }
    const bool symmetric = rss.func == RTE_ETH_HASH_FUNCTION_SYMMETRIC_TOEPLITZ;
    if (rss.func > RTE_ETH_HASH_FUNCTION_TOEPLITZ && !symmetric) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, ENOTSUP, "RSS lacks that hash function",
                      "give toeplitz or symmetric_toeplitz"};
    }
    if ((rss.queue_num != 0 && rss.queue == nullptr) || (rss.key_len != 0 && rss.key == nullptr)) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, EINVAL, "an RSS action lacks its queues or its key"};
    }
    return {{rss.queue, rss.queue + rss.queue_num},
            rss.types != 0 ? to_hash_types(rss.types) : HashType::ip,
            {rss.key, rss.key + rss.key_len},
            symmetric};
}

flow::Action to_action(const rte_flow_action& action) {
    switch (action.type) {
        case RTE_FLOW_ACTION_TYPE_MARK: return flow::Mark{conf_of<rte_flow_action_mark>(action).id};
        case RTE_FLOW_ACTION_TYPE_FLAG: return flow::Flag{};
        case RTE_FLOW_ACTION_TYPE_QUEUE: return flow::Queue{conf_of<rte_flow_action_queue>(action).index};
        case RTE_FLOW_ACTION_TYPE_DROP: return flow::Drop{};
        case RTE_FLOW_ACTION_TYPE_COUNT: return flow::Count{};
        case RTE_FLOW_ACTION_TYPE_RSS: return to_rss(action);
        case RTE_FLOW_ACTION_TYPE_SEND_TO_KERNEL: return flow::ToKernel{};
        default:
            throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, &action, ENOTSUP,
                          format("there is no action of type {}", action.type)};
    }
}

flow::Table table_of(const rte_flow_attr* attr) {
    if (attr == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR, attr, EINVAL, "a rule lacks its attributes"};
    if (attr->transfer != 0)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER, attr, ENOTSUP, "transfer rules are not supported",
                      "give ingress"};
    if (attr->ingress == 0 && attr->egress == 0)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR_INGRESS, attr, EINVAL, "a rule has no direction", "give ingress"};
    return {attr->egress != 0 ? Direction::tx : Direction::rx, attr->group};
}

/// Calls `use` with the rule, and traces a refusal of that back to the caller's own item or action.
template <typename Use>
void with_rule(const Port& port, const rte_flow_attr* attr, const rte_flow_item* item, const rte_flow_action* action,
               const Use& use) {
    const flow::Table table = table_of(attr);
    if (item == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_NUM, nullptr, EINVAL, "a rule lacks its pattern"};
    if (action == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_NUM, nullptr, EINVAL, "a rule lacks its actions"};
    flow::Rule rule{.priority = attr->priority, .table = table};
    std::vector<const void*> items;
    std::vector<const void*> actions;
    try {
        // As in DPDK, a fault in the attributes is named before any other.
        if (attr->egress != 0 || attr->group != 0) port.validate_flow({.actions = {flow::Drop{}}, .table = table});
        for (; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
            if (item->type != RTE_FLOW_ITEM_TYPE_VOID) add_item(rule.pattern, *item);
            items.resize(rule.pattern.size(), item);
        }
        for (; action->type != RTE_FLOW_ACTION_TYPE_END; ++action) {
            if (action->type == RTE_FLOW_ACTION_TYPE_VOID) continue;
            rule.actions.push_back(to_action(*action));
            actions.push_back(action);
        }
        use(rule);
    } catch (const flow::RuleError& error) {
        using Part = flow::RuleError::Part;
        const auto refuse = [&](rte_flow_error_type type, const void* at) {
            throw Refusal{type, at, error.code().value(), error.what()};
        };
        if (error.part == Part::table)
            refuse(attr->group != 0 ? RTE_FLOW_ERROR_TYPE_ATTR_GROUP : RTE_FLOW_ERROR_TYPE_ATTR_EGRESS, attr);
        if (error.part == Part::priority) refuse(RTE_FLOW_ERROR_TYPE_ATTR_PRIORITY, attr);
        if (error.part == Part::item && error.index < items.size())
            refuse(RTE_FLOW_ERROR_TYPE_ITEM, items[error.index]);
        if (error.part == Part::action && error.index < actions.size())
            refuse(RTE_FLOW_ERROR_TYPE_ACTION, actions[error.index]);
        throw;
    }
}

// A handle points at nothing. It is the rule's id, and the serial of its port.
constexpr unsigned serial_bits = 16;

rte_flow* handle_of(const EthPort& eth, flow::Id id) {
    return reinterpret_cast<rte_flow*>((id + 1) << serial_bits | eth.serial);
}

template <typename Use>
void with_id(const EthPort& eth, const rte_flow* handle, const Use& use) try {
    const auto bits = reinterpret_cast<std::uintptr_t>(handle);
    use(static_cast<std::uint16_t>(bits) == eth.serial ? (bits >> serial_bits) - 1 : UINT64_MAX);
} catch (const Error& error) {
    if (error.code().value() != ENOENT) throw;
    throw Refusal{RTE_FLOW_ERROR_TYPE_HANDLE, handle, EINVAL, format("{} has no such rule", eth.name())};
}

/// DPDK's mlx5 drops its rules at a stop, and here they hold. True if `action` finds one of those in its way, which
/// shows that the program takes them for gone.
template <typename Action>
bool meets_earlier_rule(const EthPort& eth, const Action& action) {
    try {
        action();
        return false;
    } catch (const flow::RuleError& error) {
        if (!eth.flows_predate_stop || error.code().value() != EEXIST) throw;
        return true;
    }
}

bool names_queue_from(const flow::Action& action, unsigned first) {
    if (const auto* const queue = std::get_if<flow::Queue>(&action)) return queue->index >= first;
    const auto* const rss = std::get_if<flow::Rss>(&action);
    return rss != nullptr &&
           (first == 0 || std::ranges::any_of(rss->queues, [&](unsigned each) { return each >= first; }));
}

}  // namespace

void EthPort::drop_flows_beyond(unsigned count) {
    unsigned dropped = 0;
    for (const auto& [rule_id, rule] : port.flows()) {
        if (std::ranges::none_of(rule.actions, [&](const auto& action) { return names_queue_from(action, count); }))
            continue;
        port.destroy_flow(rule_id);
        ++dropped;
    }
    if (dropped != 0)
        dpdk_log.notice("{}: {} flow rules are destroyed with the queues that they name", name(), dropped);
}

void EthPort::validate_flow(const rte_flow_attr* attr, const rte_flow_item* pattern,
                            const rte_flow_action* actions) const {
    with_rule(port, attr, pattern, actions,
              [&](const flow::Rule& rule) { meets_earlier_rule(*this, [&] { port.validate_flow(rule); }); });
}

rte_flow* EthPort::create_flow(const rte_flow_attr* attr, const rte_flow_item* pattern,
                               const rte_flow_action* actions) {
    rte_flow* created = nullptr;
    with_rule(port, attr, pattern, actions, [&](const flow::Rule& rule) {
        const auto create = [&] { created = handle_of(*this, port.create_flow(rule)); };
        if (meets_earlier_rule(*this, create)) {
            port.flush_flows();
            create();
        }
        flows_predate_stop = false;
    });
    return created;
}

void EthPort::destroy_flow(const rte_flow* handle) {
    with_id(*this, handle, [&](flow::Id rule) { port.destroy_flow(rule); });
}

void EthPort::query_flow(const rte_flow* handle, const rte_flow_action* action, void* result) {
    if (required(action, "the action").type != RTE_FLOW_ACTION_TYPE_COUNT)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, action, ENOTSUP, "only a count can be queried"};
    auto& count = required(static_cast<rte_flow_query_count*>(result), "the result");
    flow::Hits hits;
    with_id(*this, handle, [&](flow::Id rule) { hits = port.query_flow(rule, count.reset != 0); });
    count = {count.reset, 1, 1, 0, hits.packets, hits.bytes};
}

int dpdk::report_flow_failure(rte_flow_error* error) noexcept try { throw; } catch (const Error& failure) {
    thread_local char message[1024];
    rte_strlcpy(message, failure.what(), sizeof message);
    const auto* const refusal = dynamic_cast<const Refusal*>(&failure);
    if (error != nullptr) *error = {RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, message};
    if (error != nullptr && refusal != nullptr) *error = {refusal->type, refusal->object, message};
    rte_errno = failure.code().value();
    return -rte_errno;
} catch (...) {
    if (error != nullptr) *error = {RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, "out of memory"};
    return report_failure();
}
