#include "flow_rules.hpp"

#include <algorithm>

#include "flow_checks.hpp"
#include "flow_groups.hpp"
#include "port_state.hpp"

namespace millrace {

using detail::action_in;
using Part = flow::RuleError::Part;

namespace {

flow::Hits counted_from(flow::Hits& zero, const flow::Hits& total, bool reset) {
    const flow::Hits hits{total.packets - zero.packets, total.bytes - zero.bytes};
    if (reset) zero = total;
    return hits;
}

}  // namespace

std::string name_of_rule(flow::Id id, const flow::Rule& rule) {
    return rule.name.empty() ? format("flow rule {}", id) : rule.name;
}

bool FlowRules::Entry::names_queue(unsigned queue) const noexcept {
    const auto* const one = action_in<flow::Queue>(rule);
    const auto* const several = action_in<flow::Rss>(rule);
    const auto* const mirror = action_in<flow::Mirror>(rule);
    return (one != nullptr && one->index == queue) || (mirror != nullptr && mirror->queue.index == queue) ||
           (several != nullptr && std::ranges::count(several->queues, queue) != 0);
}

detail::FlowDriver& FlowRules::driver() const {
    if (detail::FlowDriver* const driver = port_.device->flows()) return *driver;
    throw flow::RuleError{
        Part::rule, 0, ENOTSUP,
        format("{} has neither flow rules nor isolation, as its driver is {}", port_.name, port_.device->info().driver),
        "use an mlx5 port"};
}

// The rule comes before the membership, so that none of a group's traffic floods the kernel.
flow::Id FlowRules::create(const flow::Rule& rule, const flow::Group* group, bool of_attachment) {
    detail::FlowDriver& card = driver();
    flow::Rule resolved = checked(rule, port_);
    resolved.name = name_of_rule(next_id_, rule);
    const auto* const count = action_in<flow::Count>(rule);
    const auto shared = count != nullptr && count->shared ? counter(*count->shared).on_card : nullptr;
    Entry entry{.rule = rule,
                .of_attachment = of_attachment,
                .on_card = card.create(resolved, shared.get()),
                .counter = shared};
    if (const auto* const age = action_in<flow::Age>(rule)) entry.ageing = ageing.watch(next_id_, *age, *entry.on_card);
    if (group != nullptr) entry.membership = detail::join_group(*group, port_.device->info().interface);
    entries_.emplace_hint(entries_.end(), next_id_, std::move(entry));
    return next_id_++;
}

FlowRules::Entry& FlowRules::at(flow::Id id) {
    if (const auto found = entries_.find(id); found != entries_.end()) return found->second;
    throw Error{ENOENT, format("{} has no flow rule {}", port_.name, id), "list its rules to see their numbers"};
}

void FlowRules::destroy(flow::Id id) {
    at(id);
    entries_.erase(id);
}

flow::Hits FlowRules::query(Entry& entry, detail::ReadSince since, bool reset) {
    if (!entry.counter) return counted_from(entry.zero, entry.on_card->hits(since).value(), reset);
    return counted_from(counter(*action_in<flow::Count>(entry.rule)->shared).zero, entry.counter->hits(since), reset);
}

flow::CounterId FlowRules::create_counter() {
    const flow::CounterId id{counters_made_++};
    counters_.emplace(id, Counter{driver().create_counter()});
    return id;
}

FlowRules::Counter& FlowRules::counter(flow::CounterId id) {
    if (const auto found = counters_.find(id); found != counters_.end()) return found->second;
    throw Error{ENOENT, format("{} has no such shared counter", port_.name), "give one that it has created"};
}

void FlowRules::destroy_counter(flow::CounterId id) {
    if (const auto rules = counter(id).on_card.use_count() - 1; rules != 0) {
        throw Error{EBUSY, format("{} rules of {} still use the shared counter", rules, port_.name),
                    "destroy them first"};
    }
    counters_.erase(id);
}

void Port::validate_flow(const flow::Rule& rule) const {
    const auto lock = state().lock_present();
    detail::FlowDriver& driver = state_->rules.driver();
    driver.validate(checked(rule, *state_));
}

flow::Id Port::create_flow(const flow::Rule& rule) {
    const auto lock = state().lock_present();
    return state_->rules.create(rule, nullptr, false);
}

flow::Id Port::join(const flow::Group& group, const std::vector<flow::Action>& actions, unsigned priority) {
    const auto lock = state().lock_present();
    return state_->rules.create({detail::pattern_of(group), actions, priority}, &group, false);
}

void Port::destroy_flow(flow::Id id) {
    const std::lock_guard lock{state().mutex};
    state_->rules.destroy(id);
}

void Port::flush_flows() {
    const ControlMutex::LongLock lock{state().mutex};
    state_->rules.destroy_if([](const FlowRules::Entry& entry) { return !entry.of_attachment; });
}

std::map<flow::Id, flow::Rule> Port::flows() const {
    const std::lock_guard lock{state().mutex};
    std::map<flow::Id, flow::Rule> rules;
    for (const auto& [id, entry] : state_->rules.all()) {
        if (!entry.of_attachment) rules.emplace_hint(rules.end(), id, entry.rule);
    }
    return rules;
}

flow::Hits Port::query_flow(flow::Id id, bool reset) {
    const auto lock = state().lock_present();
    FlowRules::Entry& entry = state_->rules.at(id);
    if (action_in<flow::Count>(entry.rule) == nullptr) {
        throw Error{ENOTSUP, format("{} of {} does not count", name_of_rule(id, entry.rule), state_->name),
                    "create it with the count action"};
    }
    return state_->rules.query(entry, std::chrono::steady_clock::now(), reset);
}

std::map<flow::Id, flow::Hits> Port::query_flows(bool reset) {
    const ControlMutex::LongLock lock{state().mutex};
    state_->require_present();
    FlowRules& rules = state_->rules;
    const auto now = std::chrono::steady_clock::now();
    std::map<flow::Id, flow::Hits> all;
    for (const auto& [id, entry] : rules.all()) {
        if (action_in<flow::Count>(entry.rule) != nullptr)
            all.emplace_hint(all.end(), id, rules.query(rules.at(id), now, false));
    }
    // Afterwards, so that all rules of a shared counter show its count.
    for (auto rule = all.begin(); reset && rule != all.end(); ++rule) rules.query(rules.at(rule->first), now, true);
    return all;
}

flow::CounterId Port::create_counter() {
    const auto lock = state().lock_present();
    return state_->rules.create_counter();
}

void Port::destroy_counter(flow::CounterId id) {
    const std::lock_guard lock{state().mutex};
    state_->rules.destroy_counter(id);
}

flow::Hits Port::query_counter(flow::CounterId id, bool reset) {
    const auto lock = state().lock_present();
    FlowRules::Counter& counter = state_->rules.counter(id);
    return counted_from(counter.zero, counter.on_card->hits(std::chrono::steady_clock::now()), reset);
}

std::map<flow::Id, flow::Age> Port::aged_flows() const {
    const std::lock_guard lock{state().mutex};
    return state_->rules.ageing.aged();
}

flow::Idleness Port::query_age(flow::Id id) const {
    const std::lock_guard lock{state().mutex};
    const FlowRules::Entry& entry = state_->rules.at(id);
    if (entry.ageing) return state_->rules.ageing.idleness_of(id);
    throw Error{ENOTSUP, format("{} of {} does not age", name_of_rule(id, entry.rule), state_->name),
                "create it with the age action"};
}

void Port::add_vxlan_port(std::uint16_t udp_port) {
    const auto lock = state().lock_present();
    detail::FlowDriver& driver = state_->rules.driver();
    if (udp_port == 0) throw Error{EINVAL, "VXLAN cannot be on UDP port 0", "give 1 to 65535"};
    if (udp_port != VxlanHeader::udp_port && !state_->rules.vxlan_ports.contains(udp_port))
        state_->rules.vxlan_ports.emplace(udp_port, driver.add_vxlan_port(udp_port));
}

void Port::remove_vxlan_port(std::uint16_t udp_port) {
    const std::lock_guard lock{state().mutex};
    if (udp_port == VxlanHeader::udp_port || state_->rules.vxlan_ports.erase(udp_port) != 0) return;
    throw Error{ENOENT, format("{} was not given UDP port {} for VXLAN", state_->name, udp_port),
                "give one that was added"};
}

}  // namespace millrace
