#include "flow/steering.hpp"

#include <algorithm>
#include <numeric>

#include "flow/default_rules.hpp"
#include "flow/pattern.hpp"

namespace millrace::mlx5 {

namespace {

class PlacedRule final : public detail::RuleDriver {
public:
    /// `sum`, unless null, takes in the rule's own counter.
    PlacedRule(RootTable::Handle rule, CounterSum* sum)
        : counter_{rule->second.actions.counter}, rule_{std::move(rule)}, sum_{sum} {
        if (sum_ != nullptr) sum_->include(counter_);
    }
    ~PlacedRule() override {
        rule_.reset();  // first, so that the last reading has all its frames
        if (sum_ != nullptr) sum_->retire(counter_);
    }

    flow::Hits hits() override { return counter_->read(); }

private:
    std::shared_ptr<FlowCounter> counter_;
    RootTable::Handle rule_;
    CounterSum* sum_;
};

}  // namespace

RootTable& Steering::table_for(const flow::Table& table) {
    const auto refuse = [](const char* cause, const char* remedy) {
        throw flow::RuleError{flow::RuleError::Part::table, 0, ENOTSUP, cause, remedy};
    };
    if (table.group != 0) refuse("groups above 0 are not supported", "order the rules by priority instead");
    if (table.direction != Direction::rx) refuse("egress rules are not supported", "give ingress");
    return root_;
}

Match Steering::match_for(const flow::Rule& rule) const {
    return at_priority(translate(rule.pattern, {capabilities_.matches_icmp, capabilities_.matches_icmp6}),
                       rule.priority);
}

const Steering::AttachedQueue* Steering::attached_queue_of(const RuleActions& actions) const noexcept {
    const auto found = actions.queues.empty() ? attached_.end() : attached_.find(actions.queues.front());
    return found != attached_.end() ? &found->second : nullptr;
}

std::shared_ptr<RssContext> Steering::rss_context_for(const RootTable::State& rule) {
    const RuleActions& actions = rule.actions;
    if (actions.destination != RuleActions::Destination::queues) return nullptr;
    std::vector<unsigned> numbers = actions.queues;
    if (numbers.empty()) {
        numbers.resize(std::max<std::size_t>(queues_.size(), 1));
        std::iota(numbers.begin(), numbers.end(), 0);
    }
    return rss_contexts_.get({numbers, actions.hashed, actions.key}, [&] {
        std::vector<ReceiveQueue*> queues;
        std::vector<std::uint16_t> places;
        for (const unsigned number : numbers) {
            if (number >= queues_.size() && !attached_.contains(number)) {
                throw Error{EINVAL,
                            format("{}: {} names queue {}, but the port now has {} receive queues", context_.name(),
                                   rule.name, number, queues_.size()),
                            "destroy the rule, or configure more queues"};
            }
            places.push_back(queues.size());
            queues.push_back(number < queues_.size() ? queues_[number] : attached_.at(number).queue);
        }
        const RssConfig rss{.types = actions.hashed,
                            .key = actions.key,
                            .table = detail::rss_table_over(places, capabilities_.max_rss_table)};
        return backend_.create_rss_context(std::move(queues), rss, rss.table.size());
    });
}

CounterSum* Steering::sum_for(const RuleActions& actions) noexcept {
    if (actions.destination == RuleActions::Destination::kernel) return nullptr;
    if (actions.destination == RuleActions::Destination::drop) return actions.needs_counter ? nullptr : &dropped_;
    const AttachedQueue* const attached = attached_queue_of(actions);
    return attached != nullptr ? attached->steered : &delivered_;
}

void Steering::validate(const flow::Rule& rule) {
    const RootTable& table = table_for(rule.table);
    const Match match = match_for(rule);
    table.check(match, translate_actions(rule, context_.has_devx()).hashed);
}

std::unique_ptr<detail::RuleDriver> Steering::create(const flow::Rule& rule) {
    RootTable& table = table_for(rule.table);
    const Match match = match_for(rule);
    RootTable::State state{rule.name, translate_actions(rule, context_.has_devx())};
    const bool counts_for_itself = state.actions.needs_counter;
    CounterSum* const sum = sum_for(state.actions);
    if (counts_for_itself) state.actions.counter = std::make_shared<FlowCounter>(context_);
    if (!counts_for_itself && sum != nullptr) state.actions.counter = sum->common();
    state.active = started_ || attached_queue_of(state.actions) != nullptr;
    if (state.active) state.rss_context = rss_context_for(state);
    return std::make_unique<PlacedRule>(table.add(match, std::move(state)), counts_for_itself ? sum : nullptr);
}

std::shared_ptr<void> Steering::attach(unsigned number, ReceiveQueue& queue, CounterSum* steered) {
    attached_[number] = {&queue, steered};
    return {nullptr, [this, number](void* /*unused*/) { attached_.erase(number); }};
}

void Steering::apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<ReceiveQueue*> queues) {
    if (!started_) {
        queues_ = std::move(queues);
        start_rules();
    }
    if (!queues_.empty()) apply_filter(setup, own);
}

// In their order, so that meanwhile no frame goes to a later rule than its own.
void Steering::start_rules() {
    std::map<std::pair<unsigned, std::uint64_t>, RootTable::Rule*> in_order;
    for (RootTable::Rule& rule : root_.rules()) {
        if (!rule.second.active) in_order[{rule.first.table, rule.second.age}] = &rule;
    }
    for (const auto& [place, rule] : in_order) root_.activate(*rule, rss_context_for(rule->second));
    started_ = true;
}

void Steering::apply_filter(const detail::PortSetup& setup, const MacAddress& own) {
    const FilterRules wanted = default_rules(setup, own);
    if (!port_rss_ || !port_rss_->update(setup.config.rss)) {
        std::shared_ptr<RssContext> next =
            backend_.create_rss_context(queues_, setup.config.rss, capabilities_.max_rss_table);
        filter_.clear();
        port_rss_ = std::move(next);
    }
    // A rule cannot change what it hashes, so it goes first. That is rare, and concerns only tagged group addresses.
    std::erase_if(filter_, [&](const auto& rule) {
        return wanted.contains(rule.first) && wanted.at(rule.first) != rule.second->second.actions.hashed;
    });
    for (const auto& [match, hashed] : wanted) {
        if (!filter_.contains(match)) add_to_filter(match, hashed);
    }
    std::erase_if(filter_, [&](const auto& rule) { return !wanted.contains(rule.first); });
}

void Steering::add_to_filter(const Match& match, HashType hashed) try {
    const RuleActions actions{.hashed = hashed, .counter = delivered_.common()};
    filter_.emplace(match, root_.add(match, {"the port's filter", actions, true, port_rss_}));
} catch (const flow::RuleError&) {
    throw;
} catch (const Error& error) {
    if (error.code().value() != ENOSPC) throw;
    throw Error{ENOSPC, format("{}: the kernel's steering tables have no room for the port's filter", context_.name()),
                "list fewer addresses or VLANs, or use all-multicast or promiscuous mode"};
}

// From the back, for the same reason as in start_rules().
void Steering::stop() noexcept {
    filter_.clear();
    port_rss_.reset();
    for (auto rule = root_.rules().rbegin(); rule != root_.rules().rend(); ++rule) {
        if (attached_queue_of(rule->second.actions) == nullptr) RootTable::deactivate(*rule);
    }
    queues_.clear();
    started_ = false;
}

}  // namespace millrace::mlx5
