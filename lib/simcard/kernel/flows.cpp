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

void create_matcher(Request& request) {
    const auto matcher = std::make_shared<Matcher>();
    matcher->number = next_number();
    matcher->mask = read_match(request, MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, "mask");
    matcher->criteria = request.number(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA);
    matcher->priority = request.number(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE);
    request.trace.field("criteria", matcher->criteria);
    request.trace.field("priority", matcher->priority);
    kernel_requires(request.number(MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE) == MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX &&
                        request.number(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS) == 0,
                    EOPNOTSUPP, "only the NIC receive tables are modelled");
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

void read_fate(Request& request, RuleSpec& spec, std::vector<std::shared_ptr<Resource>>& uses) {
    const std::uint64_t flags = request.number(MLX5_IB_ATTR_CREATE_FLOW_FLAGS);
    const bool to_tir = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX),
               to_pair = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
    const bool drop = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP) != 0;
    const bool miss = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DEFAULT_MISS) != 0;
    request.trace.field("flags", flags);
    kernel_requires(std::ranges::count(std::array{to_tir, to_pair, drop, miss}, true) == 1, EINVAL,
                    "a rule needs exactly one of a destination, drop and default miss");
    if (to_tir) spec.tir = request.resource(Kind::tir, MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX)->number;
    if (to_pair) spec.tir = tir_of(*uses.emplace_back(request.resource(Kind::qp, MLX5_IB_ATTR_CREATE_FLOW_DEST_QP)));
    spec.action = drop ? RuleSpec::Action::drop : miss ? RuleSpec::Action::kernel : RuleSpec::Action::queue;
}

std::uint32_t install(Request& request, const RuleSpec& spec, std::vector<std::shared_ptr<Resource>> uses) {
    request.trace.field("table", spec.level);
    request.trace.field("tir", spec.tir);
    request.trace.field("tag", spec.tag.value_or(0));
    kernel_requires(spec.tag.value_or(0) < 1U << 24, EINVAL, "a tag has 24 bits");
    request.reach_firmware();
    const auto flow = std::make_shared<Flow>();
    flow->number = next_number();
    flow->uses = std::move(uses);
    flow->rule.emplace(request.context.driver.steering, spec);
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
    read_fate(request, spec, uses);
    kernel_requires(request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS).empty(), EOPNOTSUPP,
                    "header rewriting is not modelled");
    if (!request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX).empty()) {
        spec.counter =
            request.context
                .get(Kind::flow_counter, request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX))
                ->number;
        kernel_requires(request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX_OFFSET) == 0, EINVAL,
                        "the counter is not a bulk, so it has no offsets");
    }
    if (request.has(MLX5_IB_ATTR_CREATE_FLOW_TAG)) spec.tag = request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_TAG);
    require_priority(matcher->priority);
    spec.level = is_multicast_rule(*matcher, spec.value) ? level::multicast : level::of(matcher->priority);
    request.slot(MLX5_IB_ATTR_CREATE_FLOW_HANDLE) = install(request, spec, std::move(uses));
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
    kernel_requires((attributes.flags & ~IBV_FLOW_ATTR_FLAGS_DONT_TRAP) == 0, EOPNOTSUPP,
                    "egress rules are not modelled");
    kernel_requires(attributes.type <= IBV_FLOW_ATTR_SNIFFER && (!goes_on || attributes.type == IBV_FLOW_ATTR_NORMAL),
                    EINVAL, "the rule's type and flags do not go together");
    require_priority(attributes.priority);
    FlowSpecs specs{request.bytes(UVERBS_ATTR_CORE_IN).subspan(sizeof wish), attributes.num_of_specs};
    RuleSpec& spec = specs.rule;
    request.trace.field("mask", Bytes{spec.mask}.first(match::inner + match::section_size));
    request.trace.field("value", Bytes{spec.value}.first(match::inner + match::section_size));
    if (spec.action == RuleSpec::Action::queue) spec.tir = tir_of(*uses[0]);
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
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_create_flow_resp{.flow_handle = install(request, spec, uses)});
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
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE, "create_counters", create_counters},
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ, "read_counters", read_counters},
    {UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_DESTROY, "destroy",
     destroy_method<UVERBS_ATTR_DESTROY_COUNTERS_HANDLE>},
};

}  // namespace

std::span<const Method> flow_methods() { return flow_method_table; }

}  // namespace simcard
