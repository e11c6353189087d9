#include "flow_checks.hpp"

#include <algorithm>

#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

using detail::action_in;
using detail::is;
using detail::refuse_action;
using Part = flow::RuleError::Part;

namespace {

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

void check_queue(const flow::Rule& rule, std::size_t destination, unsigned queue, const Port::State& state) {
    if (queue < state.rx.size() || state.attachments.contains(queue)) return;
    if (queue >= detail::first_hairpin_queue && queue < state.next_attached_queue) {
        refuse_action(rule, destination, EINVAL, "names a stream ring, direct queues or a hairpin that are closed",
                      "name an open one");
    }
    refuse_action(rule, destination, EINVAL,
                  format("names queue {}, but {} has {} receive queues", queue, state.name, state.rx.size()),
                  "queues are numbered from 0, and the port must be configured first");
}

// As in DPDK, any type of the IP version that the pattern names has the rest of that version hashed by its addresses.
HashType with_addresses(HashType types, std::span<const flow::Item> headers) {
    using enum HashType;
    for (const flow::Item& item : headers) {
        if (is<flow::Ipv4>(item) && has(types, ipv4_tcp | ipv4_udp)) return types | ipv4;
        if (is<flow::Ipv6>(item) && has(types, ipv6_tcp | ipv6_udp)) return types | ipv6;
    }
    return types;
}

void resolve_rss(flow::Rule& rule, std::size_t destination, const Port::State& state) {
    auto& rss = std::get<flow::Rss>(rule.actions[destination]);
    if (rss.queues.empty()) check_queue(rule, destination, 0, state);
    for (const unsigned queue : rss.queues) {
        check_queue(rule, destination, queue, state);
        if ((queue >= detail::first_hairpin_queue) == (rss.queues[0] >= detail::first_hairpin_queue)) continue;
        refuse_action(rule, destination, ENOTSUP, "lists both hairpin queues and polled ones", "list one kind");
    }
    const std::optional<std::size_t> inner = detail::start_of_inner(rule.pattern);
    const bool decapsulates = action_in<flow::Decap>(rule) != nullptr;
    if (rss.inner && !inner) {
        refuse_action(rule, destination, EINVAL, "is to hash inner headers, and the pattern names no tunnel",
                      "add one, such as vxlan; or give level 1");
    }
    const std::span<const flow::Item> items{rule.pattern};
    const std::size_t border = inner.value_or(items.size());
    if (const unsigned most = state.device->info().max_rss_table; rss.queues.size() > most) {
        refuse_action(rule, destination, EINVAL, format("lists {} queues", rss.queues.size()),
                      format("list {} at most", most));
    }
    try {
        RssConfig resolved = resolve(RssConfig{rss.types, rss.key, rss.symmetric}, 1, *state.device, state.name);
        rss.types =
            with_addresses(resolved.types, rss.inner || decapsulates ? items.subspan(border) : items.first(border));
        rss.key = std::move(resolved.key);
    } catch (const Error& error) {
        refuse_action(rule, destination, error.code().value(), "is refused: " + error.cause(), error.remedy());
    }
}

void check_without_queues(const flow::Rule& rule) {
    for (std::size_t i = 0; i < rule.actions.size(); ++i) {
        if (is<flow::Queue, flow::Rss, flow::ToKernel, flow::Mark, flow::Flag, flow::Mirror>(rule.actions[i]))
            refuse_action(rule, i, EINVAL, "is for received frames", "leave it out, or give ingress");
    }
}

void check_switching(const flow::Rule& rule, const Port::State& state) {
    const bool transfer = rule.table.transfer;
    if (transfer && !state.device->info().switch_port) {
        throw flow::RuleError{
            Part::table, 0, ENOTSUP, format("transfer rules need switchdev mode, and {} is not in it", state.name),
            "give ingress; or, for a physical function, run: devlink dev eswitch set pci/ADDRESS mode switchdev"};
    }
    if (transfer && rule.table.direction == Direction::tx)
        throw flow::RuleError{Part::table, 0, EINVAL, "a transfer rule has no direction", "leave egress out"};
    for (std::size_t i = 0; i < rule.pattern.size(); ++i) {
        if (!transfer && is<flow::SourceVport>(rule.pattern[i]))
            detail::refuse_item(rule.pattern, i, EINVAL, "is for transfer rules", "give transfer, or leave it out");
        if (transfer && is<flow::HasMark>(rule.pattern[i]))
            detail::refuse_item(rule.pattern, i, EINVAL, "is for received frames", "match a tag");
    }
    for (std::size_t i = 0; i < rule.actions.size(); ++i) {
        if (!transfer && is<flow::ToVport>(rule.actions[i]))
            refuse_action(rule, i, EINVAL, "is for transfer rules", "give transfer");
    }
}

void check_counting(const flow::Rule& rule, const Port::State& state) {
    constexpr std::chrono::seconds longest_timeout{(1U << 24) - 1};
    const auto count = find_only<flow::Count>(rule), age = find_only<flow::Age>(rule);
    const auto shared = count ? action_in<flow::Count>(rule)->shared : std::nullopt;
    if (shared && !state.rules.has_counter(*shared))
        refuse_action(rule, *count, EINVAL, "names a shared counter that this port does not have", "create it first");
    if (!age) return;
    const std::chrono::milliseconds timeout = action_in<flow::Age>(rule)->timeout;
    if (timeout.count() <= 0 || timeout > longest_timeout) {
        refuse_action(rule, *age, EINVAL, format("has a timeout of {} ms", timeout.count()),
                      format("give more than 0, and {} seconds at most", longest_timeout.count()));
    }
    if (shared) {
        refuse_action(rule, *age, ENOTSUP, "needs a counter of the rule's own, and a rule has only one",
                      "count in a rule of another group");
    }
}

void check_jump(const flow::Rule& rule, std::size_t destination) {
    const unsigned group = std::get<flow::Jump>(rule.actions[destination]).group;
    if (group != 0 && group != rule.table.group) return;
    refuse_action(rule, destination, EINVAL, group == 0 ? "cannot lead to group 0" : "cannot lead to its own group",
                  "give another group");
}

}  // namespace

flow::Rule checked(flow::Rule rule, const Port::State& state) {
    const unsigned priorities = rule.table.group == 0 ? flow::Rule::priorities : flow::Rule::priorities_in_other_groups;
    if (rule.priority >= priorities) {
        throw flow::RuleError{Part::priority, 0, ENOTSUP,
                              format("there is no priority {} in group {}", rule.priority, rule.table.group),
                              format("give 0, which is first, to {}{}", priorities - 1,
                                     rule.table.group == 0 ? "; other groups have more" : "")};
    }
    check_switching(rule, state);
    const auto destination =
        find_only<flow::Queue, flow::Rss, flow::Drop, flow::ToKernel, flow::Jump, flow::ToVport>(rule);
    const auto tag = find_only<flow::Mark, flow::Flag>(rule);
    const auto mirror = find_only<flow::Mirror>(rule);
    check_counting(rule, state);
    if (rule.table.direction == Direction::tx || rule.table.transfer) check_without_queues(rule);
    if (!destination && rule.table.direction == Direction::tx) return rule;
    if (!destination) {
        throw flow::RuleError{Part::rule, 0, EINVAL, "no action says where the frames go",
                              rule.table.transfer ? "add represented_port, drop or jump"
                                                  : "add queue, rss, drop, jump or send_to_kernel"};
    }
    const flow::Action& action = rule.actions[*destination];
    if (tag && !mirror && is<flow::Drop, flow::ToKernel>(action)) {
        refuse_action(rule, *tag, EINVAL, format("would never be seen after {}", name_of(action)), "leave it out");
    }
    if (mirror) check_queue(rule, *mirror, action_in<flow::Mirror>(rule)->queue.index, state);
    if (is<flow::Queue>(action)) check_queue(rule, *destination, std::get<flow::Queue>(action).index, state);
    if (is<flow::Rss>(action)) resolve_rss(rule, *destination, state);
    if (is<flow::Jump>(action)) check_jump(rule, *destination);
    return rule;
}

}  // namespace millrace
