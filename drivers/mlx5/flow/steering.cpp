#include "flow/steering.hpp"

#include <algorithm>

#include "flow/default_rules.hpp"
#include "flow/pattern.hpp"

namespace millrace::mlx5 {

namespace {

class PlacedRule final : public detail::RuleDriver {
public:
    ~PlacedRule() override {
        while (!matches.empty()) matches.pop_back();
    }

    std::optional<flow::Hits> hits(detail::ReadSince since) override {
        const RuleTable::State& rule = matches.back()->second;
        if (!has_own_counter || (rule.direct && !rule.actions->needs_counter)) return std::nullopt;
        return rule.actions->counter->read(since);
    }

    bool has_own_counter = false;
    std::shared_ptr<void> jump;
    std::vector<std::shared_ptr<RuleTable>> tables;
    std::vector<RuleTable::Handle> matches;
};

}  // namespace

Steering::Steering(const Context& context, const Capabilities& capabilities, const Vport& vport, Backend& backend,
                   bool counts)
    : context_{context},
      capabilities_{capabilities},
      vport_{vport},
      backend_{backend},
      delivered_{context, capabilities.steering.counter_bulk, counts},
      dropped_{context, capabilities.steering.counter_bulk, counts},
      dropped_on_send_{context, capabilities.steering.counter_bulk, counts},
      missed_groups_{context, capabilities.steering.counter_bulk, counts},
      hairpinned_{context, capabilities.steering.counter_bulk, counts},
      others_{context, capabilities.steering.counter_bulk, counts},
      root_{std::static_pointer_cast<RootTable>(table_for({}))} {
    // A bond goes down without these frames. They are matched by type, as the kernel ranks a multicast address last.
    constexpr std::uint16_t slow_protocols = 0x8809;
    if (!capabilities.is_bond) return;
    lacp_rule_ = Steering::create({.pattern = {flow::Eth{.type = slow_protocols}},
                                   .actions = {flow::ToKernel{}},
                                   .name = "the driver's rule for LACP"},
                                  nullptr);
}

std::shared_ptr<RuleTable> Steering::table_for(flow::Table which) {
    return tables_.get(which, [&]() -> std::unique_ptr<RuleTable> {
        if (which.group != 0) return std::make_unique<RuleTable>();
        // In switchdev mode the frames of all representors pass the same receive tables.
        const Eswitch* const eswitch = capabilities_.steering.eswitch;
        const bool is_shared = eswitch != nullptr && type_of(which) == prm::TableType::nic_rx;
        return std::make_unique<RootTable>(context_, type_of(which),
                                           is_shared ? from_vport(*eswitch, vport_.number) : Match{},
                                           capabilities_.steering.of(which).exist);
    });
}

std::vector<RulePlan> Steering::checked_plans(const flow::Rule& rule) {
    std::vector<RulePlan> plans = plan_rule(rule, capabilities_.steering, destinations_, vport_.number, rules_made_);
    jumps_.check(rule);
    for (const RulePlan& plan : plans) {
        const auto table = table_for(plan.table);
        for (const Match& match : plan.matches) table->check(match, plan.actions);
    }
    return plans;
}

void Steering::validate(const flow::Rule& rule) { checked_plans(rule); }

// Where counters come in bulks, each rule has its own, as that takes no command.
void Steering::give_counter(const flow::Rule& rule, RuleActions& actions, SharedCounter* shared) {
    using Destination = RuleActions::Destination;
    const Destinations::Attached* const attached = destinations_.find(actions);
    const unsigned polled_copies = (actions.destination == Destination::queues && attached == nullptr ? 1 : 0) +
                                   (actions.mirror && destinations_.find(*actions.mirror) == nullptr ? 1 : 0);
    CounterSum* sum = attached != nullptr && attached->steered != nullptr ? attached->steered : &others_;
    if (actions.destination == Destination::drop && detail::action_in<flow::Count>(rule) == nullptr)
        sum = rule.table.direction == Direction::rx ? &dropped_ : &dropped_on_send_;
    if (polled_copies != 0) sum = &delivered_;

    const unsigned weight = std::max(polled_copies, 1U);
    const bool direct = root_->must_be_direct(actions);
    if (shared != nullptr) {
        actions.counter = shared->part_in(*sum, weight);
    } else if (actions.needs_counter ||
               (sum->enabled() && !direct && (capabilities_.steering.counter_bulk > 1 || weight > 1))) {
        actions.counter = sum->take(weight, direct);
    } else if (sum != &others_ && !direct) {
        actions.counter = sum->common();
    }
}

std::unique_ptr<detail::RuleDriver> Steering::create(const flow::Rule& rule, detail::CounterDriver* shared) {
    std::vector<RulePlan> plans = checked_plans(rule);
    ++rules_made_;
    auto placed = std::make_unique<PlacedRule>();
    RuleActions& own = plans.back().actions;
    give_counter(rule, own, static_cast<SharedCounter*>(shared));
    placed->has_own_counter = own.counter.use_count() == 1;
    placed->jump = jumps_.add(rule);
    for (RulePlan& plan : plans) {
        RuleTable& table = *placed->tables.emplace_back(table_for(plan.table));
        const auto actions = std::make_shared<const RuleActions>(std::move(plan.actions));
        const auto targets =
            is_due(*actions) ? std::optional{targets_for(plan.table, *actions, rule.name)} : std::nullopt;
        for (const Match& match : plan.matches)
            placed->matches.push_back(table.add(match, rule.name, actions, targets));
    }
    return placed;
}

void Steering::require_devx(const char* feature) const {
    if (context_.has_devx()) return;
    throw Error{ENOTSUP, format("{}: {} needs DevX, and this port uses Verbs", context_.name(), feature),
                "allow DevX, and do not give dv_flow_en=0"};
}

std::unique_ptr<detail::CounterDriver> Steering::create_counter() {
    require_devx("a shared counter");
    return std::make_unique<SharedCounter>();
}

std::shared_ptr<void> Steering::add_vxlan_port(std::uint16_t port) {
    require_devx("another port for VXLAN");
    try {
        return std::make_shared<devx::Object>(devx::add_vxlan_port(context_, port));
    } catch (const Error& error) {
        if (error.code().value() != EREMOTEIO) throw;
        throw Error{
            ENOSPC, error.cause(),
            format("the card has room for {} with 4789, and the kernel or another program may have added this one",
                   capabilities_.steering.vxlan_ports)};
    }
}

std::vector<NamedCounter> Steering::read_counts() {
    return {{"rx_rule_drops", dropped_.frames_afresh()},
            {"tx_rule_drops", dropped_on_send_.frames_afresh()},
            {"rx_group_misses", missed_groups_.frames()},
            {"rx_hairpin_packets", hairpinned_.frames_afresh()}};
}

std::shared_ptr<void> Steering::attach(unsigned number, NumberedQueue& queue, CounterSum* steered) {
    destinations_.attached[number] = {&queue, steered};
    return {&queue, [this, number](void* /*unused*/) { destinations_.attached.erase(number); }};
}

std::shared_ptr<void> Steering::attach_hairpin(unsigned number, NumberedQueue& queue) {
    std::shared_ptr<void> attachment = attach(number, queue, &hairpinned_);
    destinations_.attached.at(number).is_hairpin = true;
    return attachment;
}

void Steering::set_hairpin(unsigned number, bool up, std::optional<std::uint32_t> own_sender) {
    Destinations::Attached& hairpin = destinations_.attached.at(number);
    hairpin.own_sender = own_sender;
    if (std::exchange(hairpin.up, up) == up) return;
    try {
        if (up) activate_due_rules();
    } catch (...) {
        hairpin.up = false;
        deactivate_undue_rules();
        throw;
    }
    if (!up) deactivate_undue_rules();
}

bool Steering::is_due(const RuleActions& actions) const noexcept {
    const auto is_up = [this](unsigned number) {
        const Destinations::Attached* const queue = destinations_.find(number);
        return queue == nullptr || queue->up;
    };
    const Destinations::Attached* const first = destinations_.find(actions);
    if (first != nullptr && !first->is_hairpin) return true;
    return started_ && std::ranges::all_of(actions.queues, is_up) && (!actions.mirror || is_up(*actions.mirror));
}

Targets Steering::targets_for(flow::Table table, const RuleActions& actions, const std::string& name) {
    Targets targets = destinations_.targets_for(actions, table, name);
    if (!root_->must_be_direct(actions)) targets.home = destinations_.table(table);
    return targets;
}

// Receive's group 0 comes last, which lets frames into the others. Each table goes in its order, so that meanwhile no
// frame goes to a later rule than its own.
void Steering::activate_due_rules() {
    for (auto each = tables_.all().rbegin(); each != tables_.all().rend(); ++each) {
        const flow::Table which = each->first;
        const auto table = each->second.lock();
        std::map<std::pair<unsigned, std::uint64_t>, RuleTable::Rule*> in_order;
        for (RuleTable::Rule& rule : table->rules()) {
            if (!rule.second.active && is_due(*rule.second.actions))
                in_order[{rule.first.rank, rule.second.age}] = &rule;
        }
        for (const auto& [place, rule] : in_order)
            table->activate(*rule, targets_for(which, *rule->second.actions, rule->second.name));
    }
}

// The other way round, for the same reasons.
void Steering::deactivate_undue_rules() noexcept {
    for (const auto& [which, table] : tables_.all()) {
        RuleTable::Rules& rules = table.lock()->rules();
        for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
            if (!is_due(*rule->second.actions)) RuleTable::deactivate(*rule);
        }
    }
}

void Steering::apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<NumberedQueue*> queues) {
    if (!std::exchange(started_, true)) {
        destinations_.polled = std::move(queues);
        activate_due_rules();
    }
    if (!destinations_.polled.empty()) apply_filter(setup, own);
}

void Steering::apply_filter(const detail::PortSetup& setup, const MacAddress& own) {
    const FilterRules wanted = default_rules(setup, own);
    if (!port_rss_ || !port_rss_->update(setup.config.rss)) {
        std::shared_ptr<RssContext> next = backend_.create_rss_context(destinations_.polled, setup.config.rss,
                                                                       capabilities_.max_rss_table, Tunnels::ignored);
        filter_.clear();
        port_rss_ = std::move(next);
    }
    // A rule cannot change what it hashes, so it goes first. That is rare, and concerns only tagged group addresses.
    std::erase_if(filter_, [&](const auto& rule) {
        return wanted.contains(rule.first) && wanted.at(rule.first) != rule.second->second.actions->classes.hashed;
    });
    for (const auto& [match, hashed] : wanted) {
        if (!filter_.contains(match)) add_to_filter(match, hashed);
    }
    std::erase_if(filter_, [&](const auto& rule) { return !wanted.contains(rule.first); });
}

void Steering::add_to_filter(const Match& match, HashType hashed) try {
    const auto actions =
        std::make_shared<const RuleActions>(RuleActions{.classes = {hashed}, .counter = delivered_.common()});
    const Targets targets{.home = root_->must_be_direct(*actions) ? nullptr : destinations_.table({}),
                          .queues = port_rss_};
    filter_.emplace(match, root_->add(match, "the port's filter", actions, targets));
} catch (const FlowEntries::Full&) {
    throw Error{ENOSPC, format("{}: the kernel's steering tables have no room for the port's filter", context_.name()),
                "list fewer addresses or VLANs, or use all-multicast or promiscuous mode"};
}

void Steering::stop() noexcept {
    filter_.clear();
    port_rss_.reset();
    started_ = false;
    deactivate_undue_rules();
    destinations_.polled.clear();
}

}  // namespace millrace::mlx5
