// Keeps the card in step with a port's flow rules, filter and RSS settings.
#pragma once

#include <millrace/detail/driver.hpp>

#include "flow/plan.hpp"
#include "flow/root_table.hpp"

namespace millrace::mlx5 {

class Steering final : public detail::FlowDriver {
public:
    /// With `counts`, which needs DevX, every rule that delivers or drops has a counter.
    Steering(const Context& context, const Capabilities& capabilities, const Vport& vport, Backend& backend,
             bool counts);

    /// Puts the flow rules on the card, if they are not yet, and then the filter. A frame that both the old and the new
    /// setup take is not missed, unless RSS changes on the Verbs fallback.
    void apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<NumberedQueue*> queues);
    /// Takes all off the card but the rules for stream rings and direct queues.
    void stop() noexcept;
    bool started() const noexcept { return started_; }

    /// Lets rules name a queue that is none of the port's own, until the result goes. Those rules are in force whether
    /// or not the port is started. `steered`, unless null, counts their frames.
    std::shared_ptr<void> attach(unsigned number, NumberedQueue& queue, CounterSum* steered);
    /// The same, for rules that are in force only while the port is started and the hairpin up.
    std::shared_ptr<void> attach_hairpin(unsigned number, NumberedQueue& queue);
    void set_hairpin(unsigned number, bool up, std::optional<std::uint32_t> own_sender);

    /// False too once the card or the kernel has refused one of those counters.
    bool counts() const noexcept { return delivered_.enabled() && dropped_.enabled() && !root_->lacks_a_counter(); }
    /// Frames sent towards the port's own queues.
    CounterSum& delivered() noexcept { return delivered_; }
    /// What rules have dropped or sent on. A drop rule with a count action is left out.
    std::vector<NamedCounter> read_counts();

    void validate(const flow::Rule& rule) override;
    std::unique_ptr<detail::RuleDriver> create(const flow::Rule& rule, detail::CounterDriver* shared) override;
    std::unique_ptr<detail::CounterDriver> create_counter() override;
    std::shared_ptr<void> add_vxlan_port(std::uint16_t port) override;

private:
    std::shared_ptr<RuleTable> table_for(flow::Table which);
    std::vector<RulePlan> checked_plans(const flow::Rule& rule);
    void give_counter(const flow::Rule& rule, RuleActions& actions, SharedCounter* shared);
    bool is_due(const RuleActions& actions) const noexcept;
    Targets targets_for(flow::Table table, const RuleActions& actions, const std::string& name);
    void activate_due_rules();
    void deactivate_undue_rules() noexcept;
    void apply_filter(const detail::PortSetup& setup, const MacAddress& own);
    void add_to_filter(const Match& match, HashType hashed);
    void require_devx(const char* feature) const;

    const Context& context_;
    const Capabilities& capabilities_;
    const Vport& vport_;
    Backend& backend_;
    bool started_ = false;
    std::uint32_t rules_made_ = 0;
    CounterSum delivered_, dropped_, dropped_on_send_, missed_groups_, hairpinned_, others_;
    Destinations destinations_{context_, capabilities_, backend_, missed_groups_};
    std::shared_ptr<RssContext> port_rss_;
    Jumps jumps_;
    SharedObjects<flow::Table, RuleTable> tables_;
    const std::shared_ptr<RootTable> root_;
    std::map<Match, RuleTable::Handle> filter_;
    std::unique_ptr<detail::RuleDriver> lacp_rule_;
};

}  // namespace millrace::mlx5
