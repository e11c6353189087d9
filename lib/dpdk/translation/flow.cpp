// DPDK's flow calls, as a Port's.
#include "flow.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

flow::Table table_of(const rte_flow_attr* attr) {
    if (attr == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR, attr, EINVAL, "a rule lacks its attributes"};
    if (attr->ingress == 0 && attr->egress == 0 && attr->transfer == 0)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR_INGRESS, attr, EINVAL, "a rule has no direction", "give ingress"};
    if (attr->ingress != 0 && attr->egress != 0)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ATTR_EGRESS, attr, ENOTSUP, "a rule cannot be both ingress and egress",
                      "create one of each"};
    return {attr->egress != 0 ? Direction::tx : Direction::rx, attr->group, attr->transfer != 0};
}

void check_table(const Port& port, const flow::Table& table) try {
    port.validate_flow({.actions = {flow::Drop{}}, .table = table});
} catch (const flow::RuleError& error) {
    if (error.part == flow::RuleError::Part::table) throw;
}

/// Calls `use` with the rule, and traces a refusal of that back to the caller's own item or action.
template <typename Use>
void with_rule(EthPort& eth, const rte_flow_attr* attr, const rte_flow_item* item, const rte_flow_action* action,
               const Use& use) {
    const flow::Table table = table_of(attr);
    if (item == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ITEM_NUM, nullptr, EINVAL, "a rule lacks its pattern"};
    if (action == nullptr) throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_NUM, nullptr, EINVAL, "a rule lacks its actions"};
    flow::Rule rule{.priority = attr->priority, .table = table};
    std::vector<const void*> items;
    std::vector<const void*> actions;
    detail::ActionList list;
    try {
        // As in DPDK, a fault in the attributes is named before any other.
        if (table != flow::Table{}) check_table(eth.port, table);
        for (; item->type != RTE_FLOW_ITEM_TYPE_END; ++item) {
            if (item->type != RTE_FLOW_ITEM_TYPE_VOID) add_item(rule.pattern, *item, eth);
            items.resize(rule.pattern.size(), item);
        }
        for (; action->type != RTE_FLOW_ACTION_TYPE_END; ++action) {
            if (action->type == RTE_FLOW_ACTION_TYPE_VOID) continue;
            add_action(list, *action, eth);
            actions.resize(list.size(), action);
        }
        rule.actions = list.finish();
        use(rule);
    } catch (const flow::RuleError& error) {
        using Part = flow::RuleError::Part;
        const auto refuse = [&](rte_flow_error_type type, const void* at) {
            throw Refusal{type, at, error.code().value(), error.what()};
        };
        if (error.part == Part::table && table.transfer) refuse(RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER, attr);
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

template <typename Use>
void with_id(const EthPort& eth, const void* handle, const Use& use) try {
    use(id_of(eth, handle));
} catch (const Error& error) {
    if (error.code().value() != ENOENT) throw;
    throw Refusal{RTE_FLOW_ERROR_TYPE_HANDLE, handle, EINVAL, format("{} has no such rule or action", eth.name())};
}

void answer_count(void* result, const auto& read) {
    auto& count = required(static_cast<rte_flow_query_count*>(result), "the result");
    const flow::Hits hits = read(count.reset != 0);
    count = {count.reset, 1, 1, 0, hits.packets, hits.bytes};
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
    if (const auto* const mirror = std::get_if<flow::Mirror>(&action)) return mirror->queue.index >= first;
    const auto* const rss = std::get_if<flow::Rss>(&action);
    return rss != nullptr &&
           (first == 0 || std::ranges::any_of(rss->queues, [&](unsigned each) { return each >= first; }));
}

}  // namespace

const SwitchPort& dpdk::on_switch_of(const EthPort& eth, unsigned number) {
    const EthPort* const other = number == eth.id ? &eth : EthPort::configured(number);
    const auto& own = eth.port.info().switch_port;
    if (!own)
        throw Error{ENOTSUP, format("{} is not in switchdev mode", eth.name()),
                    "set that with: devlink dev eswitch set"};
    if (other != nullptr) {
        if (const auto& place = other->port.info().switch_port; place && place->domain == own->domain) return *place;
    }
    throw Error{EINVAL, format("port {} is not on the switch of {}", number, eth.name()),
                "name a configured port of the same domain"};
}

// Groups belong to a port, so all ports of a switch name the same one.
void EthPort::pick_transfer_proxy(std::uint16_t* proxy) const {
    const auto& own = port.info().switch_port;
    const auto shares_switch = [&](const EthPort* other) {
        if (other == nullptr) return false;
        const auto& place = other->port.info().switch_port;
        return own && place && place->domain == own->domain;
    };
    unsigned first = 0;
    while (first != id && !shares_switch(configured(first))) ++first;
    required(proxy, "the proxy") = first;
}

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

void EthPort::validate_flow(const rte_flow_attr* attr, const rte_flow_item* pattern, const rte_flow_action* actions) {
    with_rule(*this, attr, pattern, actions,
              [&](const flow::Rule& rule) { meets_earlier_rule(*this, [&] { port.validate_flow(rule); }); });
}

rte_flow* EthPort::create_flow(const rte_flow_attr* attr, const rte_flow_item* pattern,
                               const rte_flow_action* actions) {
    rte_flow* created = nullptr;
    with_rule(*this, attr, pattern, actions, [&](const flow::Rule& rule) {
        const auto create = [&] { created = handle_of<rte_flow>(*this, port.create_flow(rule)); };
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
    const rte_flow_action_type type = required(action, "the action").type;
    if (type != RTE_FLOW_ACTION_TYPE_COUNT && type != RTE_FLOW_ACTION_TYPE_AGE)
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, action, ENOTSUP, "only a count or an age can be queried"};
    with_id(*this, handle, [&](flow::Id rule) {
        if (type == RTE_FLOW_ACTION_TYPE_COUNT)
            return answer_count(result, [&](bool reset) { return port.query_flow(rule, reset); });
        const flow::Idleness idleness = port.query_age(rule);
        auto& age = required(static_cast<rte_flow_query_age*>(result), "the result");
        age.aged = idleness.aged;
        age.sec_since_last_hit_valid = !idleness.aged;
        age.sec_since_last_hit = idleness.aged ? 0 : idleness.since_last_frame.count() / 1000;
    });
}

int EthPort::list_aged_flows(void** contexts, std::uint32_t room) const {
    const std::map<flow::Id, flow::Age> aged = port.aged_flows();
    if (room == 0) return static_cast<int>(aged.size());
    const std::span list{&required(contexts, "the array"), std::min<std::size_t>(room, aged.size())};
    std::ranges::transform(list, aged, list.begin(), [this](void* /*old*/, const auto& rule) -> void* {
        return rule.second.context != nullptr ? rule.second.context : handle_of<rte_flow>(*this, rule.first);
    });
    return static_cast<int>(list.size());
}

void EthPort::dump_flows(const rte_flow* handle, FILE* file) {
    std::string text = handle == nullptr ? port.dump_flows() : "";
    if (handle != nullptr) with_id(*this, handle, [&](flow::Id rule) { text = port.dump_flow(rule); });
    if (file == nullptr) throw Error{EINVAL, "a dump of flow rules needs a file", "give stdout"};
    if (std::fputs(text.c_str(), file) < 0) throw Error::from_errno(errno, "writing a dump of flow rules");
}

rte_flow_action_handle* EthPort::create_shared_action(const rte_flow_action* action) {
    if (required(action, "the action").type == RTE_FLOW_ACTION_TYPE_COUNT)
        return handle_of<rte_flow_action_handle>(*this, static_cast<std::uint64_t>(port.create_counter()));
    throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, action, ENOTSUP, "the only indirect action is count",
                  "put the others in each rule"};
}

void EthPort::destroy_shared_action(const rte_flow_action_handle* handle) {
    with_id(*this, handle, [&](std::uint64_t counter) { port.destroy_counter(flow::CounterId{counter}); });
}

void EthPort::query_shared_action(const rte_flow_action_handle* handle, void* result) {
    with_id(*this, handle, [&](std::uint64_t counter) {
        answer_count(result, [&](bool reset) { return port.query_counter(flow::CounterId{counter}, reset); });
    });
}

void EthPort::change_tunnel_port(bool add, const rte_eth_udp_tunnel* tunnel) {
    if (required(tunnel, "the tunnel").prot_type != RTE_ETH_TUNNEL_TYPE_VXLAN)
        throw Error{ENOTSUP, "only VXLAN can be on another UDP port", "keep other tunnels on their assigned ports"};
    add ? port.add_vxlan_port(tunnel->udp_port) : port.remove_vxlan_port(tunnel->udp_port);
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
