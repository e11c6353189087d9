// Steering rules, from mlx5 matchers and from Verbs flow specifications.
#include <netinet/in.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include <algorithm>

#include "kernel/context.hpp"
#include "kernel/flow_specs.hpp"

namespace simcard {
namespace {

struct Matcher : Resource {
    Matcher() : Resource{Kind::matcher} {}
    MatchKey mask{};
    unsigned criteria = 0, priority = 0;
    bool for_sending = false;
};

/// A modify-header or a reformat context; or decapsulation, which needs none.
struct FlowAction : Resource {
    FlowAction(Kind own_kind, bool sends) : Resource{own_kind}, for_sending{sends} {}
    const bool for_sending;
};

struct Flow : Resource {
    Flow() : Resource{Kind::flow} {}
    std::optional<Steering::Rule> rule;
};

/// Verbs counters: a flow counter, and where each of its two numbers goes when it is read.
struct VerbsCounters : Resource {
    VerbsCounters() : Resource{Kind::flow_counter} {}
    std::vector<mlx5_ib_flow_counters_desc> points;
};

// Matchers and flows are the kernel's own, and have a number only for the trace.
std::uint32_t next_number() {
    static std::uint32_t last = 0;
    return ++last;
}

void require_priority(unsigned priority) {
    kernel_requires(priority < level::priorities, ENOMEM, "priority {} is above {}", priority, level::priorities - 1);
}

MatchKey read_match(Request& request, std::uint16_t id, std::string_view name) {
    const Bytes given = request.bytes(id);
    request.trace.field(name, given);
    kernel_requires(!given.empty() && given.size() <= sizeof(mlx5_ib_match_params), EINVAL,
                    "a match parameter of {} bytes is not possible", given.size());
    MatchKey key{};
    std::memcpy(key.data(), given.data(), std::min(given.size(), key.size()));
    return key;
}

unsigned sections_in(const MatchKey& mask) {
    unsigned sections = 0;
    for (unsigned index = 0; index < match::size; ++index)
        sections |= mask[index] != 0 ? 1U << index / match::section_size : 0;
    return sections;
}

bool names_send_table(const Request& request, std::uint16_t id) {
    kernel_requires(request.number(id) <= MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX, EOPNOTSUPP,
                    "only the NIC's receive and send tables are modelled");
    return request.number(id) == MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX;
}

void create_modify_header(Request& request) {
    using In = prm::AllocModifyHeader;
    const Bytes steps = request.bytes(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_ACTIONS_PRM);
    const auto action = std::make_shared<FlowAction>(
        Kind::modify_header, names_send_table(request, MLX5_IB_ATTR_CREATE_MODIFY_HEADER_FT_TYPE));
    const std::size_t count = steps.size() / prm::Modification::size;
    request.trace.field("actions", steps);
    kernel_requires(steps.size() % prm::Modification::size == 0, EINVAL, "a modification has 8 bytes");
    kernel_requires(count <= limits::header_modifications, EOPNOTSUPP, "{} modifications are too many", count);
    auto create = new_command<In>(Op::alloc_modify_header_context, 0, steps.size());
    create.set(In::table_type,
               static_cast<unsigned>(action->for_sending ? prm::TableType::nic_tx : prm::TableType::nic_rx));
    create.set(In::num_of_actions, count);
    std::ranges::copy(steps, create.bytes().begin() + In::size);
    request.reach_firmware();
    action->add(request.context.driver.make(create));
    request.slot(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_HANDLE) = request.give(action);
}

void create_packet_reformat(Request& request) {
    using In = prm::AllocPacketReformat;
    const auto action = std::make_shared<FlowAction>(
        Kind::packet_reformat, names_send_table(request, MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_FT_TYPE));
    const std::uint64_t type = request.number(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_TYPE);
    const Bytes header = request.bytes(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_DATA_BUF);
    request.trace.field("type", type);
    request.trace.field("header", header);
    // The odd types encapsulate, and the firmware numbers all but the first one higher.
    kernel_requires(model().processes_packets &&
                        type <= MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L3_TUNNEL &&
                        (type % 2 == 1) == action->for_sending,
                    EOPNOTSUPP, "the card has no reformat of type {} in that table", type);
    kernel_requires(header.size() <= limits::encap_header_bytes, EINVAL, "a header of {} bytes is too long",
                    header.size());
    if (type != MLX5_IB_UAPI_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2) {
        auto create = new_command<In>(Op::alloc_packet_reformat_context, 0, header.size());
        create.set(In::reformat_type, static_cast<prm::ReformatType>(type + 1));
        create.set(In::reformat_data_size, header.size());
        std::ranges::copy(header, create.bytes().begin() + In::data_at);
        request.reach_firmware();
        action->add(request.context.driver.make(create));
    }
    request.slot(MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_HANDLE) = request.give(action);
}

std::shared_ptr<Resource> add_action(const Request& request, std::uint32_t handle, RuleSpec::Rewriting& rewriting) {
    const auto action = std::dynamic_pointer_cast<FlowAction>(request.context.resource(handle));
    kernel_requires(action != nullptr, EINVAL, "handle {} is no flow action", handle);
    const bool decapsulates = action->number == 0;
    std::uint32_t& number = action->kind == Kind::modify_header ? rewriting.modify_header : rewriting.reformat;
    kernel_requires(decapsulates ? !rewriting.decapsulates : number == 0, EINVAL,
                    "a rule has each kind of action once");
    rewriting.decapsulates |= decapsulates;
    number |= action->number;
    return action;
}

void create_matcher(Request& request) {
    const auto matcher = std::make_shared<Matcher>();
    matcher->number = next_number();
    matcher->mask = read_match(request, MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, "mask");
    matcher->criteria = request.number(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA);
    matcher->priority = request.number(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE);
    request.trace.field("criteria", matcher->criteria);
    request.trace.field("priority", matcher->priority);
    matcher->for_sending = names_send_table(request, MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE) ||
                           request.number(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS) == IBV_FLOW_ATTR_FLAGS_EGRESS;
    request.trace.field("egress", matcher->for_sending ? 1 : 0);
    request.slot(MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE) = request.give(matcher);
}

bool is_multicast_rule(const Matcher& matcher, const MatchKey& value) {
    constexpr unsigned ipv4 = match::destination_ip + match::ipv4_within;
    if ((matcher.criteria & 1) == 0) return false;
    return (matcher.mask[match::destination_mac] & value[match::destination_mac] & 1) != 0 ||
           (matcher.mask[ipv4] >> 4 == 0xe && value[ipv4] >> 4 == 0xe);
}

std::uint32_t tir_of(const Resource& pair) {
    kernel_requires(pair.part(Kind::tir) != 0, EINVAL, "the queue pair cannot receive");
    return pair.part(Kind::tir);
}

void read_fate(Request& request, bool sends, RuleSpec& spec, std::vector<std::shared_ptr<Resource>>& uses) {
    const std::uint64_t flags = request.number(MLX5_IB_ATTR_CREATE_FLOW_FLAGS);
    const bool to_devx = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX),
               to_pair = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
    const bool drop = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP) != 0;
    const bool miss = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DEFAULT_MISS) != 0;
    request.trace.field("flags", flags);
    const auto fates = std::ranges::count(std::array{to_devx, to_pair, drop, miss}, true);
    kernel_requires(fates == 1 || (fates == 0 && sends), EINVAL,
                    "a rule needs exactly one of a destination, drop and default miss");
    if (to_devx) {
        const Resource& destination = *request.context.resource(request.slot(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX));
        kernel_requires(destination.kind == Kind::tir || destination.kind == Kind::flow_table, EINVAL,
                        "{} is neither a TIR nor a flow table", destination.name());
        (destination.kind == Kind::tir ? spec.tir : spec.table) = destination.number;
    }
    if (to_pair) spec.tir = tir_of(*uses.emplace_back(request.resource(Kind::qp, MLX5_IB_ATTR_CREATE_FLOW_DEST_QP)));
    kernel_requires(!sends || (spec.tir == 0 && !miss), EINVAL,
                    "a sent frame goes to a table, to the port, or nowhere");
    using Action = RuleSpec::Action;
    spec.action = fates == 0 ? Action::send : drop ? Action::drop : miss ? Action::kernel : Action::forward;
}

std::uint32_t install(Request& request, bool sends, const RuleSpec& spec, std::vector<std::shared_ptr<Resource>> uses) {
    request.trace.field("table", spec.level);
    request.trace.field("tir", spec.tir);
    request.trace.field("tag", spec.tag.value_or(0));
    kernel_requires(spec.tag.value_or(0) < 1U << 24, EINVAL, "a tag has 24 bits");
    request.reach_firmware();
    const auto flow = std::make_shared<Flow>();
    flow->number = next_number();
    flow->uses = std::move(uses);
    flow->rule.emplace(sends ? request.context.driver.send_steering : request.context.driver.steering, spec);
    return request.give(flow);
}

void create_matcher_flow(Request& request) {
    require_net_raw();
    const auto matcher = request.resource<Matcher>(Kind::matcher, MLX5_IB_ATTR_CREATE_FLOW_MATCHER);
    std::vector<std::shared_ptr<Resource>> uses{matcher};
    RuleSpec spec{.mask = matcher->mask,
                  .value = read_match(request, MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, "value"),
                  .criteria = matcher->criteria};
    request.trace.field("matcher", matcher->number);
    read_fate(request, matcher->for_sending, spec, uses);
    const std::size_t actions = request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS).size() / sizeof(std::uint32_t);
    const auto handles = request.read<std::array<std::uint32_t, 8>>(MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS);
    kernel_requires(actions <= handles.size(), EINVAL, "{} actions are too many", actions);
    for (const std::uint32_t handle : std::span{handles}.first(actions))
        uses.push_back(add_action(request, handle, spec.rewriting));
    if (!request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX).empty()) {
        const auto counters = request.context.get(
            Kind::flow_counter, request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX));
        const auto offset = request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX_OFFSET);
        kernel_requires(offset == 0 || offset < counters->bulk_size, EINVAL, "the counters have no offset {}", offset);
        spec.counter = counters->number + offset;
    }
    if (request.has(MLX5_IB_ATTR_CREATE_FLOW_TAG)) spec.tag = request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_TAG);
    require_priority(matcher->priority);
    spec.level = is_multicast_rule(*matcher, spec.value) ? level::multicast : level::of(matcher->priority);
    request.slot(MLX5_IB_ATTR_CREATE_FLOW_HANDLE) = install(request, matcher->for_sending, spec, std::move(uses));
}

void read_counter_points(const Request& request, VerbsCounters& counters) {
    const Bytes given = request.bytes(UVERBS_ATTR_UHW_IN);
    mlx5_ib_flow_counters_data data{};
    if (given.size() >= sizeof(mlx5_ib_create_flow) + sizeof data) {
        std::memcpy(&data, &given[sizeof(mlx5_ib_create_flow)], sizeof data);
        const auto* points = reinterpret_cast<const mlx5_ib_flow_counters_desc*>(data.counters_data);
        if (data.ncounters != 0) counters.points.assign(points, points + data.ncounters);
    }
    kernel_requires(!counters.points.empty(), EINVAL, "the counters have no points attached");
}

void create_verbs_flow(Request& request) {
    require_net_raw();
    const auto wish = request.read<ib_uverbs_create_flow>(UVERBS_ATTR_CORE_IN);
    const ib_uverbs_flow_attr& attributes = wish.flow_attr;
    const bool goes_on = (attributes.flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP) != 0;
    std::vector uses{request.context.get(Kind::qp, wish.qp_handle)};
    const bool sends = (attributes.flags & IBV_FLOW_ATTR_FLAGS_EGRESS) != 0;
    kernel_requires((attributes.flags & ~(IBV_FLOW_ATTR_FLAGS_DONT_TRAP | IBV_FLOW_ATTR_FLAGS_EGRESS)) == 0, EINVAL,
                    "the rule's flags are unknown");
    kernel_requires(!sends || (attributes.type == IBV_FLOW_ATTR_NORMAL && !goes_on), EOPNOTSUPP,
                    "only plain egress rules are modelled");
    kernel_requires(attributes.type <= IBV_FLOW_ATTR_SNIFFER && (!goes_on || attributes.type == IBV_FLOW_ATTR_NORMAL),
                    EINVAL, "the rule's type and flags do not go together");
    require_priority(attributes.priority);
    FlowSpecs specs{request.bytes(UVERBS_ATTR_CORE_IN).subspan(sizeof wish), attributes.num_of_specs};
    RuleSpec& spec = specs.rule;
    request.trace.field("mask", Bytes{spec.mask}.first(match::inner + match::section_size));
    request.trace.field("value", Bytes{spec.value}.first(match::inner + match::section_size));
    if (spec.action == RuleSpec::Action::forward && sends) spec.action = RuleSpec::Action::send;
    if (spec.action == RuleSpec::Action::forward) spec.tir = tir_of(*uses[0]);
    for (const std::uint32_t handle : specs.action_handles) uses.push_back(add_action(request, handle, spec.rewriting));
    if (specs.counters_handle) {
        const auto counters = request.context.get<VerbsCounters>(Kind::flow_counter, *specs.counters_handle);
        read_counter_points(request, *counters);
        spec.counter = uses.emplace_back(counters)->number;
    }
    if (attributes.type == IBV_FLOW_ATTR_NORMAL) {
        spec.level = specs.multicast_only && !goes_on ? level::multicast : level::of(attributes.priority, goes_on);
    } else {
        spec.level = attributes.type == IBV_FLOW_ATTR_SNIFFER ? level::sniffer : level::leftovers;
        spec.mask = spec.value = {};
        if (attributes.type == IBV_FLOW_ATTR_MC_DEFAULT)
            spec.mask[match::destination_mac] = spec.value[match::destination_mac] = 1;
    }
    spec.criteria = sections_in(spec.mask);
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_create_flow_resp{.flow_handle = install(request, sends, spec, uses)});
}

void create_counters(Request& request) {
    const auto counters = std::make_shared<VerbsCounters>();
    counters->add(request.context.driver.make(new_command(Op::alloc_flow_counter)));
    request.slot(UVERBS_ATTR_CREATE_COUNTERS_HANDLE) = request.give(counters);
}

void read_counters(Request& request) {
    const auto counters = request.resource<VerbsCounters>(Kind::flow_counter, UVERBS_ATTR_READ_COUNTERS_HANDLE);
    const std::span room = request.output(UVERBS_ATTR_READ_COUNTERS_BUFF);
    kernel_requires(counters.use_count() > 2, EINVAL, "no rule uses the counters");
    auto query = new_command<prm::QueryFlowCounter>(Op::query_flow_counter);
    query.set(prm::QueryFlowCounter::flow_counter_id, counters->number);
    const auto reply = request.context.driver.ask<prm::QueriedOneFlowCounter>(query);
    const auto counts = reply.at(prm::QueriedFlowCounter::counters, 0);
    for (const mlx5_ib_flow_counters_desc& point : counters->points) {
        kernel_requires(point.index < room.size() / 8, EINVAL, "the buffer has no place {}", point.index);
        reinterpret_cast<std::uint64_t*>(room.data())[point.index] += counts.get(
            point.description == IBV_COUNTER_PACKETS ? prm::TrafficCounter::packets : prm::TrafficCounter::octets);
    }
}

constexpr Method flow_method_table[]{
    {MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_CREATE, "create_matcher", create_matcher},
    {MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_DESTROY, "destroy",
     destroy_method<MLX5_IB_ATTR_FLOW_MATCHER_DESTROY_HANDLE>},
    {UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW, "create_matcher_flow", create_matcher_flow},
    {write_command, extended | IB_USER_VERBS_EX_CMD_CREATE_FLOW, "create_flow", create_verbs_flow},
    {UVERBS_OBJECT_FLOW, UVERBS_METHOD_FLOW_DESTROY, "destroy", destroy_method<UVERBS_ATTR_DESTROY_FLOW_HANDLE>},
    {UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_DESTROY_FLOW, "destroy", destroy_method<MLX5_IB_ATTR_DESTROY_FLOW_HANDLE>},
    {UVERBS_OBJECT_FLOW_ACTION, MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER, "create_modify_header",
     create_modify_header},
    {UVERBS_OBJECT_FLOW_ACTION, MLX5_IB_METHOD_FLOW_ACTION_CREATE_PACKET_REFORMAT, "create_packet_reformat",
     create_packet_reformat},
    {UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_DESTROY, "destroy",
     destroy_method<UVERBS_ATTR_DESTROY_FLOW_ACTION_HANDLE>},
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE, "create_counters", create_counters},
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ, "read_counters", read_counters},
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_DESTROY, "destroy",
     destroy_method<UVERBS_ATTR_DESTROY_COUNTERS_HANDLE>},
};

}  // namespace

std::span<const Method> flow_methods() { return flow_method_table; }

}  // namespace simcard
