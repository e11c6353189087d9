// A port's flow rules: the checks that hold for any driver, and the record of what exists.
#include <algorithm>

#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

using detail::refuse_action;
using Part = flow::RuleError::Part;

namespace {

template <typename... Kinds>
bool is(const auto& item_or_action) noexcept {
    return (std::holds_alternative<Kinds>(item_or_action) || ...);
}

// Where the rule has an action of these kinds, of which it may have one.
template <typename... Kinds>
std::optional<std::size_t> find_only(const flow::Rule& rule) {
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < rule.actions.size(); ++i) {
        if (!is<Kinds...>(rule.actions[i])) continue;
        if (found) {
            refuse_action(rule, i, EINVAL, format("cannot follow {}", name_of(rule.actions[*found])),
                          "keep one of them");
        }
        found = i;
    }
    return found;
}

void check_queue(const flow::Rule& rule, std::size_t fate, unsigned queue, const Port::State& state) {
    if (queue < state.rx_slots.size()) return;
    refuse_action(rule, fate, EINVAL,
                  format("names queue {}, but {} has {} receive queues", queue, state.name(), state.rx_slots.size()),
                  "queues are numbered from 0, and the port must be configured first");
}

// As in DPDK, any type of the IP version that the pattern names has the rest of that version hashed by its addresses.
HashType with_addresses(HashType types, const flow::Pattern& pattern) {
    using enum HashType;
    for (const flow::Item& item : pattern) {
        if (is<flow::Vxlan, flow::Gre>(item)) break;
        if (is<flow::Ipv4>(item) && has(types, ipv4_tcp | ipv4_udp)) return types | ipv4;
        if (is<flow::Ipv6>(item) && has(types, ipv6_tcp | ipv6_udp)) return types | ipv6;
    }
    return types;
}

void resolve_rss(flow::Rule& rule, std::size_t fate, const Port::State& state) {
    auto& rss = std::get<flow::Rss>(rule.actions[fate]);
    check_queue(rule, fate, rss.queues.empty() ? 0 : *std::max_element(rss.queues.begin(), rss.queues.end()), state);
    if (const unsigned most = state.device->info().max_rss_table; rss.queues.size() > most) {
        refuse_action(rule, fate, EINVAL, format("lists {} queues", rss.queues.size()),
                      format("list {} at most", most));
    }
    try {
        RssConfig resolved = resolve(RssConfig{rss.types, rss.key, rss.symmetric}, 1, *state.device, state.name());
        rss.types = with_addresses(resolved.types, rule.pattern);
        rss.key = std::move(resolved.key);
    } catch (const Error& error) {
        refuse_action(rule, fate, error.code().value(), "is refused: " + error.cause(), error.remedy());
    }
}

flow::Rule checked(flow::Rule rule, const Port::State& state) {
    detail::check_priority(rule.priority);
    const auto fate = find_only<flow::Queue, flow::Rss, flow::Drop, flow::ToKernel>(rule);
    const auto tag = find_only<flow::Mark, flow::Flag>(rule);
    find_only<flow::Count>(rule);
    if (!fate) {
        throw flow::RuleError{Part::rule, 0, EINVAL, "no action says where the frames go",
                              "add queue, rss, drop or send_to_kernel"};
    }
    const flow::Action& action = rule.actions[*fate];
    if (tag && is<flow::Drop, flow::ToKernel>(action)) {
        refuse_action(rule, *tag, EINVAL, format("would never be seen after {}", name_of(action)), "leave it out");
    }
    if (is<flow::Queue>(action)) check_queue(rule, *fate, std::get<flow::Queue>(action).index, state);
    if (is<flow::Rss>(action)) resolve_rss(rule, *fate, state);
    return rule;
}

Port::State::Flow& find_flow(Port::State& state, flow::Id id) {
    const auto found = state.flows.find(id);
    if (found == state.flows.end())
        throw Error{ENOENT, format("{} has no flow rule {}", state.name(), id), "list its rules to see their numbers"};
    return found->second;
}

flow::Id add_flow(Port::State& state, const flow::Rule& rule, detail::FileDescriptor membership = {}) {
    state.require_present();
    detail::FlowDriver& driver = state.flow_driver();
    const flow::Id id = state.flows.empty() ? 0 : state.flows.rbegin()->first + 1;
    decltype(state.flows) record;  // made first, so that no rule gets to the card without one
    record.emplace(id, Port::State::Flow{rule, {}, std::move(membership)});
    driver.create(id, checked(rule, state));
    state.flows.merge(record);
    return id;
}

}  // namespace

detail::FlowDriver& Port::State::flow_driver() const {
    if (detail::FlowDriver* const driver = device->flows()) return *driver;
    throw flow::RuleError{
        Part::rule, 0, ENOTSUP,
        format("{} has neither flow rules nor isolation, as its driver is {}", name(), device->info().driver),
        "use an mlx5 port"};
}

void Port::validate_flow(const flow::Rule& rule) const {
    const std::lock_guard lock{state_->mutex};
    state_->require_present();
    detail::FlowDriver& driver = state_->flow_driver();
    driver.validate(checked(rule, *state_));
}

flow::Id Port::create_flow(const flow::Rule& rule) {
    const std::lock_guard lock{state_->mutex};
    return add_flow(*state_, rule);
}

flow::Id Port::join(const flow::Group& group, const std::vector<flow::Action>& actions, unsigned priority) {
    const flow::Rule rule{detail::pattern_of(group), actions, priority};
    validate_flow(rule);  // before the network hears of it
    const std::lock_guard lock{state_->mutex};
    return add_flow(*state_, rule, detail::join_group(group, info().interface));
}

void Port::destroy_flow(flow::Id id) {
    const std::lock_guard lock{state_->mutex};
    find_flow(*state_, id);
    state_->flow_driver().destroy(id);
    state_->flows.erase(id);
}

void Port::flush_flows() {
    const std::lock_guard lock{state_->mutex};
    while (!state_->flows.empty()) {
        const flow::Id newest = state_->flows.rbegin()->first;
        state_->flow_driver().destroy(newest);
        state_->flows.erase(newest);
    }
}

std::map<flow::Id, flow::Rule> Port::flows() const {
    const std::lock_guard lock{state_->mutex};
    std::map<flow::Id, flow::Rule> rules;
    for (const auto& [id, flow] : state_->flows) rules.emplace_hint(rules.end(), id, flow.rule);
    return rules;
}

flow::Hits Port::query_flow(flow::Id id, bool reset) {
    const std::lock_guard lock{state_->mutex};
    state_->require_present();
    State::Flow& flow = find_flow(*state_, id);
    if (!find_only<flow::Count>(flow.rule)) {
        throw Error{ENOTSUP, format("flow rule {} of {} does not count", id, state_->name()),
                    "create it with the count action"};
    }
    const flow::Hits total = state_->flow_driver().hits(id);
    const flow::Hits hits{total.packets - flow.zero.packets, total.bytes - flow.zero.bytes};
    if (reset) flow.zero = total;
    return hits;
}

void Port::isolate(bool on) {
    const std::lock_guard lock{state_->mutex};
    state_->require_present();
    if (on) state_->flow_driver();
    if (state_->setup) {
        detail::PortSetup next = *state_->setup;
        next.config.isolated = on;
        state_->replace_setup(next);
    }
    state_->isolated = on;
}

bool Port::isolated() const {
    const std::lock_guard lock{state_->mutex};
    return state_->isolated;
}

}  // namespace millrace
