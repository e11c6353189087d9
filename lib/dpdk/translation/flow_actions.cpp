#include "flow.hpp"

namespace millrace::dpdk {

namespace {

using flow::Field;

template <typename Conf>
const Conf& conf_of(const rte_flow_action& action) {
    if (action.conf != nullptr) return *static_cast<const Conf*>(action.conf);
    throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &action, EINVAL, "an action lacks its conf"};
}

flow::Rss to_rss(const rte_flow_action& action, EthPort& eth) {
    const auto& rss = conf_of<rte_flow_action_rss>(action);
    if (rss.level > 2 || (rss.types & ~to_rss_bits(HashType::all | HashType::one_sided)) != 0) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, ENOTSUP, "RSS cannot hash those fields",
                      "hash the IP, TCP or UDP header, at level 1 or 2"};
    }
    const bool symmetric = rss.func == RTE_ETH_HASH_FUNCTION_SYMMETRIC_TOEPLITZ;
    if (rss.func > RTE_ETH_HASH_FUNCTION_TOEPLITZ && !symmetric) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, ENOTSUP, "RSS lacks that hash function",
                      "give toeplitz or symmetric_toeplitz"};
    }
    if ((rss.queue_num != 0 && rss.queue == nullptr) || (rss.key_len != 0 && rss.key == nullptr)) {
        throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION_CONF, &rss, EINVAL, "an RSS action lacks its queues or its key"};
    }
    flow::Rss ours{{},
                   rss.types != 0 ? to_hash_types(rss.types) : HashType::ip,
                   {rss.key, rss.key + rss.key_len},
                   symmetric,
                   rss.level == 2};
    for (const std::uint16_t queue : std::span{rss.queue, rss.queue_num})
        ours.queues.push_back(eth.number_of_queue(queue));
    return ours;
}

flow::Mirror to_mirror(const rte_flow_action& action, EthPort& eth) {
    const auto& sample = conf_of<rte_flow_action_sample>(action);
    if (sample.ratio != 1)
        throw Error{ENOTSUP, format("sample cannot have the ratio {}", sample.ratio),
                    "give 1, and all frames are copied"};
    std::vector<const rte_flow_action*> actions;
    for (const auto* each = &required(sample.actions, "the sample's actions"); each->type != RTE_FLOW_ACTION_TYPE_END;
         ++each) {
        if (each->type != RTE_FLOW_ACTION_TYPE_VOID) actions.push_back(each);
    }
    if (actions.size() != 1 || actions[0]->type != RTE_FLOW_ACTION_TYPE_QUEUE)
        throw Error{ENOTSUP, "the only sample action is one queue", "mark and count in the rule itself"};
    return {{eth.number_of_queue(conf_of<rte_flow_action_queue>(*actions[0]).index)}};
}

constexpr std::pair<rte_flow_field_id, Field> field_ids[] = {
    {RTE_FLOW_FIELD_MAC_DST, Field::mac_destination},
    {RTE_FLOW_FIELD_MAC_SRC, Field::mac_source},
    {RTE_FLOW_FIELD_VLAN_ID, Field::vlan_id},
    {RTE_FLOW_FIELD_MAC_TYPE, Field::ether_type},
    {RTE_FLOW_FIELD_IPV4_DSCP, Field::ipv4_dscp},
    {RTE_FLOW_FIELD_IPV4_TTL, Field::ipv4_ttl},
    {RTE_FLOW_FIELD_IPV4_SRC, Field::ipv4_source},
    {RTE_FLOW_FIELD_IPV4_DST, Field::ipv4_destination},
    {RTE_FLOW_FIELD_IPV6_DSCP, Field::ipv6_dscp},
    {RTE_FLOW_FIELD_IPV6_HOPLIMIT, Field::ipv6_hop_limit},
    {RTE_FLOW_FIELD_IPV6_SRC, Field::ipv6_source},
    {RTE_FLOW_FIELD_IPV6_DST, Field::ipv6_destination},
    {RTE_FLOW_FIELD_TCP_PORT_SRC, Field::tcp_source_port},
    {RTE_FLOW_FIELD_TCP_PORT_DST, Field::tcp_destination_port},
    {RTE_FLOW_FIELD_TCP_SEQ_NUM, Field::tcp_sequence},
    {RTE_FLOW_FIELD_TCP_ACK_NUM, Field::tcp_acknowledgment},
    {RTE_FLOW_FIELD_TCP_FLAGS, Field::tcp_flags},
    {RTE_FLOW_FIELD_UDP_PORT_SRC, Field::udp_source_port},
    {RTE_FLOW_FIELD_UDP_PORT_DST, Field::udp_destination_port},
    {RTE_FLOW_FIELD_TAG, Field::first_tag},
    {RTE_FLOW_FIELD_META, Field::meta},
};

// Before DPDK 23.07, a tag's index was its level.
Field to_field(const auto& data) {
    const auto* const known = std::ranges::find(field_ids, data.field, &std::pair<rte_flow_field_id, Field>::first);
    if (known == std::end(field_ids))
        throw Error{ENOTSUP, format("modify_field does not support field {}", data.field),
                    "give an address, a port, a TTL, DSCP, one of TCP's fields, a tag or meta"};
    unsigned level = data.level;
    if constexpr (requires { data.tag_index; }) level |= known->second == Field::first_tag ? data.tag_index : 0;
    if (known->second == Field::first_tag) return flow::tag(std::min<unsigned>(level, UINT8_MAX));
    if (level <= 1) return known->second;
    throw Error{ENOTSUP, "modify_field cannot reach inner headers", "give level 0, after a decap if need be"};
}

flow::Action to_modification(const rte_flow_action_modify_field& asked) {
    using Operation = detail::ModifyField::Operation;
    detail::ModifyField modify{.operation = asked.operation == RTE_FLOW_MODIFY_SET   ? Operation::set
                                            : asked.operation == RTE_FLOW_MODIFY_ADD ? Operation::add
                                                                                     : Operation::subtract,
                               .to = to_field(asked.dst),
                               .to_offset = asked.dst.offset,
                               .width = asked.width};
    if (asked.src.field == RTE_FLOW_FIELD_VALUE || asked.src.field == RTE_FLOW_FIELD_POINTER) {
        const auto* const value = asked.src.field == RTE_FLOW_FIELD_VALUE
                                      ? asked.src.value
                                      : static_cast<const std::uint8_t*>(asked.src.pvalue);
        std::copy_n(&required(value, "the value"), (detail::describe(modify.to).width + 7) / 8, modify.value.begin());
    } else {
        modify.from = to_field(asked.src);
        modify.from_offset = asked.src.offset;
    }
    return modify.action();
}

constexpr std::pair<rte_flow_action_type, Field> setters[] = {
    {RTE_FLOW_ACTION_TYPE_SET_MAC_SRC, Field::mac_source},
    {RTE_FLOW_ACTION_TYPE_SET_MAC_DST, Field::mac_destination},
    {RTE_FLOW_ACTION_TYPE_SET_IPV4_SRC, Field::ipv4_source},
    {RTE_FLOW_ACTION_TYPE_SET_IPV4_DST, Field::ipv4_destination},
    {RTE_FLOW_ACTION_TYPE_SET_IPV6_SRC, Field::ipv6_source},
    {RTE_FLOW_ACTION_TYPE_SET_IPV6_DST, Field::ipv6_destination},
    {RTE_FLOW_ACTION_TYPE_SET_IPV4_DSCP, Field::ipv4_dscp},
    {RTE_FLOW_ACTION_TYPE_SET_IPV6_DSCP, Field::ipv6_dscp},
    {RTE_FLOW_ACTION_TYPE_SET_TP_SRC, Field::source_port},
    {RTE_FLOW_ACTION_TYPE_SET_TP_DST, Field::destination_port},
    {RTE_FLOW_ACTION_TYPE_SET_TTL, Field::ttl},
    {RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_VID, Field::vlan_id},
    {RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_PCP, Field::vlan_priority},
};

// The conf of each of those is just its value, in wire order.
flow::Set to_set(const rte_flow_action& action) {
    const auto* const known = std::ranges::find(setters, action.type, &std::pair<rte_flow_action_type, Field>::first);
    if (known == std::end(setters))
        throw Error{ENOTSUP, format("the action {} is not supported", name_of(action.type))};
    flow::Set set{known->second};
    for (const std::uint8_t byte :
         std::span{&conf_of<std::uint8_t>(action), (detail::describe(set.field).width + 7) / 8})
        set.value.bits = set.value.bits << 8 | byte;
    return set;
}

flow::Set to_register(Field field, const auto& conf) {
    if (conf.mask == 0) throw Error{EINVAL, "a mask of 0 sets nothing", "give 0xffffffff for all bits"};
    return {field, conf.data, conf.mask};
}

flow::Action to_action(const rte_flow_action& action, EthPort& eth) {
    const auto amount = [&] { return std::int64_t{rte_be_to_cpu_32(conf_of<rte_be32_t>(action))}; };
    switch (action.type) {
        case RTE_FLOW_ACTION_TYPE_MARK: return flow::Mark{conf_of<rte_flow_action_mark>(action).id};
        case RTE_FLOW_ACTION_TYPE_FLAG: return flow::Flag{};
        case RTE_FLOW_ACTION_TYPE_QUEUE:
            return flow::Queue{eth.number_of_queue(conf_of<rte_flow_action_queue>(action).index)};
        case RTE_FLOW_ACTION_TYPE_DROP: return flow::Drop{};
        case RTE_FLOW_ACTION_TYPE_COUNT: return flow::Count{};
        case RTE_FLOW_ACTION_TYPE_INDIRECT: return flow::Count{flow::CounterId{id_of(eth, action.conf)}};
        case RTE_FLOW_ACTION_TYPE_RSS: return to_rss(action, eth);
        case RTE_FLOW_ACTION_TYPE_SEND_TO_KERNEL: return flow::ToKernel{};
        case RTE_FLOW_ACTION_TYPE_JUMP: return flow::Jump{conf_of<rte_flow_action_jump>(action).group};
        case RTE_FLOW_ACTION_TYPE_PORT_ID: {
            const auto& to = conf_of<rte_flow_action_port_id>(action);
            return flow::ToVport{on_switch_of(eth, to.original != 0 ? eth.id : to.id).vport};
        }
        case RTE_FLOW_ACTION_TYPE_REPRESENTED_PORT:
            return flow::ToVport{on_switch_of(eth, conf_of<rte_flow_action_ethdev>(action).port_id).vport};
        case RTE_FLOW_ACTION_TYPE_PORT_REPRESENTOR:
            return flow::ToVport{on_switch_of(eth, conf_of<rte_flow_action_ethdev>(action).port_id).manager_vport};
        case RTE_FLOW_ACTION_TYPE_SAMPLE: return to_mirror(action, eth);
        case RTE_FLOW_ACTION_TYPE_AGE: {
            const auto& age = conf_of<rte_flow_action_age>(action);
            return flow::Age{std::chrono::seconds{age.timeout}, age.context};
        }
        case RTE_FLOW_ACTION_TYPE_MODIFY_FIELD: return to_modification(conf_of<rte_flow_action_modify_field>(action));
        case RTE_FLOW_ACTION_TYPE_SET_META: return to_register(Field::meta, conf_of<rte_flow_action_set_meta>(action));
        case RTE_FLOW_ACTION_TYPE_SET_TAG: {
            const auto& tag = conf_of<rte_flow_action_set_tag>(action);
            return to_register(flow::tag(tag.index), tag);
        }
        case RTE_FLOW_ACTION_TYPE_DEC_TTL: return flow::Add{Field::ttl, -1};
        case RTE_FLOW_ACTION_TYPE_INC_TCP_SEQ: return flow::Add{Field::tcp_sequence, amount()};
        case RTE_FLOW_ACTION_TYPE_DEC_TCP_SEQ: return flow::Add{Field::tcp_sequence, -amount()};
        case RTE_FLOW_ACTION_TYPE_INC_TCP_ACK: return flow::Add{Field::tcp_acknowledgment, amount()};
        case RTE_FLOW_ACTION_TYPE_DEC_TCP_ACK: return flow::Add{Field::tcp_acknowledgment, -amount()};
        case RTE_FLOW_ACTION_TYPE_OF_POP_VLAN: return flow::PopVlan{};
        case RTE_FLOW_ACTION_TYPE_OF_PUSH_VLAN:
            return flow::PushVlan{.type = rte_be_to_cpu_16(conf_of<rte_flow_action_of_push_vlan>(action).ethertype)};
        case RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP:
            return flow::Encap{headers_of(conf_of<rte_flow_action_vxlan_encap>(action).definition)};
        case RTE_FLOW_ACTION_TYPE_VXLAN_DECAP:
        case RTE_FLOW_ACTION_TYPE_NVGRE_DECAP: return flow::Decap{};
        default: return to_set(action);
    }
}

}  // namespace

void add_action(detail::ActionList& actions, const rte_flow_action& action, EthPort& eth) try {
    if (action.type == RTE_FLOW_ACTION_TYPE_RAW_DECAP) {
        actions.raw_decap(action.conf != nullptr ? conf_of<rte_flow_action_raw_decap>(action).size : 0);
    } else if (action.type == RTE_FLOW_ACTION_TYPE_RAW_ENCAP) {
        const auto& encap = conf_of<rte_flow_action_raw_encap>(action);
        constexpr std::size_t longest = 1024;
        if (encap.size > longest)
            throw Error{EINVAL, format("raw_encap cannot have {} bytes", encap.size), "give only the headers"};
        actions.raw_encap({&required(encap.data, "the data of raw_encap"), encap.data + encap.size});
    } else {
        actions.add(to_action(action, eth));
    }
} catch (const Refusal&) {
    throw;
} catch (const Error& error) {
    throw Refusal{RTE_FLOW_ERROR_TYPE_ACTION, &action, error.code().value(), error.what()};
}

}  // namespace millrace::dpdk
