// Steering rules, from mlx5 matchers and from Verbs flow specifications.
#include <netinet/in.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include <algorithm>

#include "kernel/context.hpp"
#include "kernel/flow_specs.hpp"

namespace simcard {
namespace {

void require_priority(unsigned priority) {
    kernel_requires(priority < flow_table::priorities, ENOMEM, "priority {} is above {}", priority,
                    flow_table::priorities - 1);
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

bool section_is_empty(const MatchKey& mask, unsigned section) {
    return std::ranges::all_of(Bytes{mask}.subspan(section * match::section_size, match::section_size),
                               [](std::uint8_t byte) { return byte == 0; });
}

void create_matcher(Request& request) {
    const auto matcher = std::make_shared<Matcher>(request.context.owner());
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

// The firmware sees a mask only when the first rule creates its group.
void check_mask(const Matcher& matcher) {
    for (unsigned section = 0; section < match::size / match::section_size; ++section) {
        const bool enabled = (matcher.criteria >> section & 1) != 0, empty = section_is_empty(matcher.mask, section);
        const unsigned offset = section * match::section_size;
        kernel_requires(enabled || empty, EINVAL, "the mask uses section {}, which match_criteria_enable leaves out",
                        section);
        kernel_requires(empty || offset <= match::inner || (offset == match::misc3 && model().matches_icmp), EINVAL,
                        "this card cannot match on section {}", section);
    }
}

bool is_multicast_rule(const Matcher& matcher, const MatchKey& value) {
    constexpr unsigned ipv4 = match::destination_ip + match::ipv4_within;
    if ((matcher.criteria & 1) == 0) return false;
    return (matcher.mask[match::destination_mac] & value[match::destination_mac] & 1) != 0 ||
           (matcher.mask[ipv4] >> 4 == 0xe && value[ipv4] >> 4 == 0xe);
}

std::shared_ptr<Tir> tir_of(const QueuePair& pair) {
    kernel_requires(pair.tir != nullptr, EINVAL, "the queue pair cannot receive");
    return pair.tir;
}

void read_fate(Request& request, RuleSpec& spec, std::vector<std::shared_ptr<Object>>& origins) {
    const std::uint64_t flags = request.number(MLX5_IB_ATTR_CREATE_FLOW_FLAGS);
    const bool to_tir = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX),
               to_pair = request.has(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
    const bool drop = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP) != 0;
    const bool miss = (flags & MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DEFAULT_MISS) != 0;
    request.trace.field("flags", flags);
    kernel_requires(std::ranges::count(std::array{to_tir, to_pair, drop, miss}, true) == 1, EINVAL,
                    "a rule needs exactly one fate: a destination, drop or default miss");
    if (to_tir) spec.destination = request.object<Tir>(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX);
    if (to_pair) {
        const auto pair = request.object<QueuePair>(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
        spec.destination = tir_of(*pair);
        origins.push_back(pair);
    }
    spec.fate = drop ? RuleSpec::Fate::drop : miss ? RuleSpec::Fate::kernel : RuleSpec::Fate::queue;
}

std::uint32_t install(Request& request, RuleSpec spec, std::vector<std::shared_ptr<Object>> origins) {
    request.trace.field("table", spec.table);
    request.trace.field("tir", spec.destination ? spec.destination->number : 0);
    request.trace.field("tag", spec.tag.value_or(0));
    kernel_requires(spec.tag.value_or(0) < 1U << 24, EINVAL, "a tag has 24 bits");
    request.reach_firmware();
    const auto rule = std::make_shared<Rule>(request.context.owner(), std::move(spec));
    rule->origins = std::move(origins);
    return request.give(rule);
}

void create_matcher_flow(Request& request) {
    require_net_raw();
    const auto matcher = request.object<Matcher>(MLX5_IB_ATTR_CREATE_FLOW_MATCHER);
    std::vector<std::shared_ptr<Object>> origins{matcher};
    RuleSpec spec{.mask = matcher->mask, .value = read_match(request, MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, "value")};
    request.trace.field("matcher", matcher->number);
    read_fate(request, spec, origins);
    kernel_requires(request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS).empty(), EOPNOTSUPP,
                    "header rewriting is not modelled");
    if (!request.bytes(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX).empty()) {
        spec.counter =
            request.context.get<FlowCounter>(request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX));
        kernel_requires(request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX_OFFSET) == 0, EINVAL,
                        "the counter is not a bulk, so it has no offsets");
    }
    if (request.has(MLX5_IB_ATTR_CREATE_FLOW_TAG)) spec.tag = request.read<std::uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_TAG);
    require_priority(matcher->priority);
    check_mask(*matcher);
    spec.table = is_multicast_rule(*matcher, spec.value) ? flow_table::multicast : flow_table::of(matcher->priority);
    request.slot(MLX5_IB_ATTR_CREATE_FLOW_HANDLE) = install(request, std::move(spec), std::move(origins));
}

/// Verbs counters: a flow counter, and where each of its two numbers goes when it is read.
struct VerbsCounters : FlowCounter {
    using FlowCounter::FlowCounter;
    std::vector<mlx5_ib_flow_counters_desc> points;
};

VerbsCounters& verbs_counters(FlowCounter& counter) {
    auto* counters = dynamic_cast<VerbsCounters*>(&counter);
    kernel_requires(counters != nullptr, EINVAL, "the handle is a DevX counter");
    return *counters;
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
    const auto pair = request.context.get<QueuePair>(wish.qp_handle);
    kernel_requires((attributes.flags & ~IBV_FLOW_ATTR_FLAGS_DONT_TRAP) == 0, EOPNOTSUPP,
                    "egress rules are not modelled");
    kernel_requires(attributes.type <= IBV_FLOW_ATTR_SNIFFER && (!goes_on || attributes.type == IBV_FLOW_ATTR_NORMAL),
                    EINVAL, "the rule's type and flags do not go together");
    require_priority(attributes.priority);
    FlowSpecs specs{request.bytes(UVERBS_ATTR_CORE_IN).subspan(sizeof wish), attributes.num_of_specs};
    RuleSpec& spec = specs.rule;
    request.trace.field("mask", Bytes{spec.mask}.first(match::inner + match::section_size));
    request.trace.field("value", Bytes{spec.value}.first(match::inner + match::section_size));
    if (spec.fate == RuleSpec::Fate::queue) spec.destination = tir_of(*pair);
    if (specs.counters_handle) {
        spec.counter = request.context.get<FlowCounter>(*specs.counters_handle);
        read_counter_points(request, verbs_counters(*spec.counter));
    }
    if (attributes.type == IBV_FLOW_ATTR_NORMAL) {
        spec.table =
            specs.multicast_only && !goes_on ? flow_table::multicast : flow_table::of(attributes.priority, goes_on);
    } else {
        spec.table = attributes.type == IBV_FLOW_ATTR_SNIFFER ? flow_table::sniffer : flow_table::leftovers;
        spec.mask = spec.value = {};
        if (attributes.type == IBV_FLOW_ATTR_MC_DEFAULT)
            spec.mask[match::destination_mac] = spec.value[match::destination_mac] = 1;
    }
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_create_flow_resp{.flow_handle = install(request, spec, {pair})});
}

void create_counters(Request& request) {
    request.slot(UVERBS_ATTR_CREATE_COUNTERS_HANDLE) =
        request.give(std::make_shared<VerbsCounters>(request.context.owner()));
}

void read_counters(Request& request) {
    const VerbsCounters& counters = verbs_counters(*request.object<FlowCounter>(UVERBS_ATTR_READ_COUNTERS_HANDLE));
    const std::span room = request.output(UVERBS_ATTR_READ_COUNTERS_BUFF);
    kernel_requires(counters.weak_from_this().use_count() > 1, EINVAL, "no rule uses the counters");
    for (const mlx5_ib_flow_counters_desc& point : counters.points) {
        kernel_requires(point.index < room.size() / 8, EINVAL, "the buffer has no place {}", point.index);
        reinterpret_cast<std::uint64_t*>(room.data())[point.index] +=
            point.description == IBV_COUNTER_PACKETS ? counters.packets : counters.octets;
    }
}

constexpr Method methods[]{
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

std::span<const Method> flow_methods() { return methods; }

}  // namespace simcard
