// Turns DPDK's patterns, which are headers as they lie on the wire, into flow::Rule.
#include <rte_flow.h>

#include <bit>

#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;
using flow::Masked;

namespace {

/// An item with ones in `count` bytes from `offset`.
template <typename Item>
Item mask_of(std::size_t offset, std::size_t count) noexcept {
    Item item{};
    std::memset(RTE_PTR_ADD(&item, offset), 0xff, count);
    return item;
}

}  // namespace

const rte_flow_item_eth rte_flow_item_eth_mask = mask_of<rte_flow_item_eth>(0, 2 * RTE_ETHER_ADDR_LEN);
const rte_flow_item_vlan rte_flow_item_vlan_mask = std::bit_cast<rte_flow_item_vlan>(RTE_BE32(0x0fff0000));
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

/// An item's bytes. Taking a field clears it from the mask, so what is left at the end is what cannot be matched.
class Fields {
public:
    template <typename Item>
    Fields(const rte_flow_item& item, const Item& usual_mask, std::size_t size = sizeof(Item))
        : item_{item}, spec_(size), last_(size), mask_(size) {
        if (item.spec == nullptr && (item.mask != nullptr || item.last != nullptr)) {
            throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, EINVAL, "an item has a mask or a range but no spec"};
        }
        if (item.spec == nullptr) return;
        std::memcpy(spec_.data(), item.spec, size);
        std::memcpy(mask_.data(), item.mask != nullptr ? item.mask : &usual_mask, size);
        if (item.last != nullptr) std::memcpy(last_.data(), item.last, size);
    }

    struct Range {
        std::uint32_t first = 0;
        std::uint32_t last = 0;
        std::uint32_t mask = 0;
    };

    /// `bits` from bit number `first`, counted as in a diagram of the header. A `last` of 0 makes no range.
    Range range(unsigned first, unsigned bits) {
        Range field;
        for (unsigned bit = first; bit < first + bits; ++bit) {
            const unsigned one = 0x80 >> bit % 8;
            field.first = field.first << 1 | ((spec_[bit / 8] & one) != 0);
            field.last = field.last << 1 | ((last_[bit / 8] & one) != 0);
            field.mask = field.mask << 1 | ((mask_[bit / 8] & one) != 0);
            mask_[bit / 8] &= ~one;
        }
        return {field.first & field.mask, (field.last != 0 ? field.last : field.first) & field.mask, field.mask};
    }

    template <typename T>
    Masked<T> number(unsigned first, unsigned bits = 8 * sizeof(T)) {
        const Range field = range(first, bits);
        if (field.last != field.first) refuse_range();
        return {static_cast<T>(field.first), static_cast<T>(field.mask)};
    }

    template <typename T>
    Masked<T> address(unsigned first_bit) {
        Masked<T> field;
        const auto last = std::span{last_}.subspan(first_bit / 8, sizeof(T));
        const bool has_last = std::ranges::any_of(last, std::identity{});
        for (std::size_t i = 0; i < sizeof(T); ++i) {
            field.mask.bytes[i] = std::exchange(mask_[first_bit / 8 + i], 0);
            field.value.bytes[i] = spec_[first_bit / 8 + i] & field.mask.bytes[i];
            if (has_last && (last[i] & field.mask.bytes[i]) != field.value.bytes[i]) refuse_range();
        }
        return field;
    }

    template <typename Result>
    Result done(const Result& result) const {
        const auto left = std::ranges::find_if(mask_, std::identity{});
        if (left == mask_.end()) return result;
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_MASK, &item_, ENOTSUP,
                      format("byte {} of an item cannot be matched", left - mask_.begin()), "clear it in the mask"};
    }

private:
    [[noreturn]] void refuse_range() const {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_LAST, &item_, ENOTSUP, "a range cannot be matched", "use masks"};
    }

    const rte_flow_item& item_;
    std::vector<std::uint8_t> spec_;
    std::vector<std::uint8_t> last_;
    std::vector<std::uint8_t> mask_;
};

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;

flow::Eth to_eth(const rte_flow_item& item) {
    Fields f{item, rte_flow_item_eth_mask, sizeof(rte_ether_hdr)};
    flow::Eth eth{f.address<MacAddress>(0), f.address<MacAddress>(48), f.number<u16>(96)};
    if (item.mask != nullptr && static_cast<const rte_flow_item_eth*>(item.mask)->has_vlan != 0) {
        eth.has_vlan = static_cast<const rte_flow_item_eth*>(item.spec)->has_vlan != 0;
    }
    return eth;
}

flow::Ipv4 to_ipv4(const rte_flow_item& item) {
    Fields f{item, rte_flow_item_ipv4_mask};
    flow::Ipv4 ip{f.address<Ipv4Address>(96), f.address<Ipv4Address>(128), f.number<u8>(72), f.number<u8>(8),
                  f.number<u8>(64)};
    // The card knows only whether a packet is a fragment.
    constexpr unsigned any = RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK;
    const auto [first, last, mask] = f.range(48, 16);
    if (mask == 0) return f.done(ip);
    const bool none = first == 0 && last == 0 && (mask & any) == any;
    const bool all = first == 1 && last == any && mask == any;
    if (!none && !all) {
        throw Refusal{first != last ? RTE_FLOW_ERROR_TYPE_ITEM_LAST : RTE_FLOW_ERROR_TYPE_ITEM_MASK, &item, ENOTSUP,
                      "fragments can be told from whole packets, and no more",
                      "under the mask 0x3fff, give spec 0 for whole packets, or spec 1 and last 0x3fff for fragments"};
    }
    ip.is_fragment = all;
    return f.done(ip);
}

flow::Ipv6 to_ipv6(const rte_flow_item& item) {
    constexpr unsigned has_frag_ext = 8 * sizeof(rte_ipv6_hdr) + 5;  // the third from the low end of its byte
    Fields f{item, rte_flow_item_ipv6_mask};
    return f.done(flow::Ipv6{f.address<Ipv6Address>(64), f.address<Ipv6Address>(192), f.number<u8>(48), f.number<u8>(4),
                             f.number<u8>(56), f.number<u32>(12, 20), f.number<bool>(has_frag_ext, 1)});
}

flow::Item to_item(const rte_flow_item& item) {
    switch (item.type) {
        case RTE_FLOW_ITEM_TYPE_ETH: return to_eth(item);
        case RTE_FLOW_ITEM_TYPE_IPV4: return to_ipv4(item);
        case RTE_FLOW_ITEM_TYPE_VLAN: {
            Fields f{item, rte_flow_item_vlan_mask};
            return flow::Vlan{f.number<u16>(4, 12), f.number<u8>(0, 3), f.number<bool>(3, 1), f.number<u16>(16)};
        }
        case RTE_FLOW_ITEM_TYPE_IPV6: return to_ipv6(item);
        case RTE_FLOW_ITEM_TYPE_ICMP: {
            Fields f{item, rte_flow_item_icmp_mask};
            return f.done(flow::Icmp{f.number<u8>(0), f.number<u8>(8)});
        }
        case RTE_FLOW_ITEM_TYPE_ICMP6: {
            Fields f{item, rte_flow_item_icmp6_mask};
            return f.done(flow::Icmp6{f.number<u8>(0), f.number<u8>(8)});
        }
        case RTE_FLOW_ITEM_TYPE_UDP: {
            Fields f{item, rte_flow_item_udp_mask};
            return f.done(flow::Udp{f.number<u16>(0), f.number<u16>(16)});
        }
        case RTE_FLOW_ITEM_TYPE_TCP: {
            Fields f{item, rte_flow_item_tcp_mask};
            return f.done(flow::Tcp{f.number<u16>(0), f.number<u16>(16), f.number<u8>(104)});
        }
        case RTE_FLOW_ITEM_TYPE_VXLAN: {
            Fields f{item, rte_flow_item_vxlan_mask};
            return f.done(flow::Vxlan{f.number<u32>(32, 24)});
        }
        case RTE_FLOW_ITEM_TYPE_GRE: {
            Fields f{item, rte_flow_item_gre_mask};
            return f.done(
                flow::Gre{f.number<u16>(16), f.number<bool>(0, 1), f.number<bool>(2, 1), f.number<bool>(3, 1)});
        }
        default:
            throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, ENOTSUP, format("there is no item of type {}", item.type)};
    }
}

void add_gre_key(flow::Pattern& pattern, const rte_flow_item& item) {
    auto* const gre = pattern.empty() ? nullptr : std::get_if<flow::Gre>(&pattern.back());
    if (gre == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM, &item, EINVAL, "a GRE key must follow a GRE item"};
    gre->has_key = true;
    gre->key = Fields{item, UINT32_MAX}.number<u32>(0);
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
    if ((rss.queue_num != 0 && rss.queue == nullptr) || (rss.key_len != 0 && rss.key == nullptr)) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, EINVAL, "an RSS action lacks its queues or its key"};
    }
    return {{rss.queue, rss.queue + rss.queue_num},
            rss.types != 0 ? to_hash_types(rss.types) : HashType::ip,
            {rss.key, rss.key + rss.key_len},
            rss.func == RTE_ETH_HASH_FUNCTION_SYMMETRIC_TOEPLITZ};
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

void check_attributes(const rte_flow_attr* attr) {
    const auto refuse = [&](rte_flow_error_type type, int number) {
        throw Refusal{type, attr, number, "a rule must be for ingress only, in group 0"};
    };
    if (attr == nullptr) refuse(RTE_FLOW_ERROR_TYPE_ATTR, EINVAL);
    if (attr->group != 0) refuse(RTE_FLOW_ERROR_TYPE_ATTR_GROUP, ENOTSUP);
    if (attr->egress != 0) refuse(RTE_FLOW_ERROR_TYPE_ATTR_EGRESS, ENOTSUP);
    if (attr->transfer != 0) refuse(RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER, ENOTSUP);
    if (attr->ingress == 0) refuse(RTE_FLOW_ERROR_TYPE_ATTR_INGRESS, EINVAL);
}

/// Calls `use` with the rule, and traces a refusal of that back to the caller's own item or action.
template <typename Use>
void with_rule(EthPort& eth, const rte_flow_attr* attr, const rte_flow_item* item, const rte_flow_action* action,
               const Use& use) {
    check_attributes(attr);
    if (item == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_NUM, nullptr, EINVAL, "a rule lacks its pattern"};
    if (action == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_NUM, nullptr, EINVAL, "a rule lacks its actions"};
    flow::Rule rule{.priority = attr->priority};
    std::vector<const void*> items;
    std::vector<const void*> actions;
    for (; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
        if (item->type == RTE_FLOW_ITEM_TYPE_GRE_KEY) {
            add_gre_key(rule.pattern, *item);
        } else if (item->type != RTE_FLOW_ITEM_TYPE_VOID) {
            rule.pattern.push_back(to_item(*item));
            items.push_back(item);
        }
    }
    for (; action->type != RTE_FLOW_ACTION_TYPE_END; ++action) {
        if (action->type == RTE_FLOW_ACTION_TYPE_VOID) continue;
        rule.actions.push_back(to_action(*action));
        actions.push_back(action);
    }
    if (!eth.settled) settle(eth);
    try {
        use(rule);
    } catch (const flow::RuleError& error) {
        using Part = flow::RuleError::Part;
        const auto refuse = [&](rte_flow_error_type type, const void* at) {
            throw Refusal{type, at, error.code().value(), error.what()};
        };
        if (error.part == Part::priority) refuse(RTE_FLOW_ERROR_TYPE_ATTR_PRIORITY, attr);
        if (error.part == Part::item && error.index < items.size())
            refuse(RTE_FLOW_ERROR_TYPE_ITEM, items[error.index]);
        if (error.part == Part::action && error.index < actions.size())
            refuse(RTE_FLOW_ERROR_TYPE_ACTION, actions[error.index]);
        throw;
    }
}

// Programs probe with rte_flow_validate() and print the message themselves, so a refusal is not logged.
template <typename Action>
int on_flows(unsigned port, rte_flow_error* error, const Action& action) noexcept {
    return or_errno([&] {
        try {
            EthPort& eth = port_at(port);
            const std::lock_guard lock{eth.flow_mutex};
            action(eth);
            return 0;
        } catch (const Error& failure) {
            thread_local char message[1024];
            rte_strlcpy(message, failure.what(), sizeof message);
            const auto* const refusal = dynamic_cast<const Refusal*>(&failure);
            if (error != nullptr) *error = {RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, message};
            if (error != nullptr && refusal != nullptr) *error = {refusal->type, refusal->object, message};
            rte_errno = failure.code().value();
            return -rte_errno;
        } catch (const std::bad_alloc&) {
            if (error != nullptr) *error = {RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, "out of memory"};
            throw;
        }
    });
}

flow::Id id_of(const EthPort& eth, const rte_flow* handle) {
    if (eth.flows.contains(handle)) return handle->id;
    throw Refusal{RTE_FLOW_ERROR_TYPE_HANDLE, handle, EINVAL, format("{} has no such rule", eth.name())};
}

void flush(EthPort& eth) {
    eth.port.flush_flows();
    eth.flows.clear();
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
    return rss != nullptr && (first == 0 || std::ranges::any_of(rss->queues, [&](u16 each) { return each >= first; }));
}

}  // namespace

void EthPort::drop_flows_beyond(unsigned count) {
    const std::lock_guard lock{flow_mutex};
    const std::map<flow::Id, flow::Rule> rules = port.flows();
    const std::size_t dropped = std::erase_if(flows, [&](const auto& each) {
        const auto lacks_queue = [&](const flow::Action& action) { return names_queue_from(action, count); };
        if (std::ranges::none_of(rules.at(each.first->id).actions, lacks_queue)) return false;
        port.destroy_flow(each.first->id);
        return true;
    });
    if (dropped != 0)
        dpdk_log.notice("{}: {} flow rules are destroyed with the queues that they name", name(), dropped);
}

int rte_flow_validate(uint16_t port, const rte_flow_attr* attr, const rte_flow_item pattern[],
                      const rte_flow_action actions[], rte_flow_error* error) {
    return on_flows(port, error, [&](EthPort& eth) {
        with_rule(eth, attr, pattern, actions,
                  [&](const flow::Rule& rule) { meets_earlier_rule(eth, [&] { eth.port.validate_flow(rule); }); });
    });
}

rte_flow* rte_flow_create(uint16_t port, const rte_flow_attr* attr, const rte_flow_item pattern[],
                          const rte_flow_action actions[], rte_flow_error* error) {
    rte_flow* created = nullptr;
    on_flows(port, error, [&](EthPort& eth) {
        with_rule(eth, attr, pattern, actions, [&](const flow::Rule& rule) {
            auto owner = std::make_unique<rte_flow>();
            rte_flow* const handle = owner.get();
            decltype(eth.flows) record;  // made first, so that no rule is left without a handle
            record.emplace(handle, std::move(owner));
            const auto create = [&] { handle->id = eth.port.create_flow(rule); };
            if (meets_earlier_rule(eth, create)) {
                flush(eth);
                create();
            }
            eth.flows_predate_stop = false;
            eth.flows.merge(record);
            created = handle;
        });
    });
    return created;
}

int rte_flow_destroy(uint16_t port, rte_flow* flow, rte_flow_error* error) {
    return on_flows(port, error, [&](EthPort& eth) {
        eth.port.destroy_flow(id_of(eth, flow));
        eth.flows.erase(flow);
    });
}

int rte_flow_flush(uint16_t port, rte_flow_error* error) { return on_flows(port, error, flush); }

int rte_flow_query(uint16_t port, rte_flow* flow, const rte_flow_action* action, void* result, rte_flow_error* error) {
    return on_flows(port, error, [&](EthPort& eth) {
        if (required(action, "the action").type != RTE_FLOW_ACTION_TYPE_COUNT) {
            throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, action, ENOTSUP, "only a count can be queried"};
        }
        auto& count = required(static_cast<rte_flow_query_count*>(result), "the result");
        const flow::Hits hits = eth.port.query_flow(id_of(eth, flow), count.reset != 0);
        count = {count.reset, 1, 1, 0, hits.packets, hits.bytes};
    });
}

int rte_flow_isolate(uint16_t port, int on, rte_flow_error* error) {
    return on_flows(port, error, [&](EthPort& eth) { eth.port.isolate(on != 0); });
}
