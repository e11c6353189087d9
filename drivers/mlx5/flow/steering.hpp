// Keeps the card in step with a port's flow rules, filter and RSS settings.
#pragma once

#include <functional>

#include <millrace/detail/driver.hpp>

#include "flow/root_table.hpp"

namespace millrace::mlx5 {

class Steering final : public detail::FlowDriver {
public:
    /// With `counts`, which needs DevX, every rule that delivers or drops has a counter.
    Steering(const Context& context, const Capabilities& capabilities, Backend& backend, bool counts)
        : context_{context},
          capabilities_{capabilities},
          backend_{backend},
          delivered_{context, counts},
          dropped_{context, counts},
          root_{context} {}

    /// Puts the flow rules on the card, if they are not yet, and then the filter. A frame that both the old and the new
    /// setup take is not missed, unless RSS changes on the Verbs fallback.
    void apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<ReceiveQueue*> queues);
    /// Takes all off the card but the rules for attached queues.
    void stop() noexcept;
    bool started() const noexcept { return started_; }

    /// Lets rules name a queue that is none of the port's own, until the result goes. Those rules are in force whether
    /// or not the port is started. `steered`, unless null, counts their frames.
    std::shared_ptr<void> attach(unsigned number, ReceiveQueue& queue, CounterSum* steered);

    /// False too once the card or the kernel has refused one of those counters.
    bool counts() const noexcept { return delivered_.enabled() && dropped_.enabled() && !root_.lacks_a_counter(); }
    /// Frames sent towards the port's own queues.
    CounterSum& delivered() noexcept { return delivered_; }
    /// Frames taken by drop rules that have no count action. Adding those would take a command for each.
    std::uint64_t dropped() const { return dropped_.frames(); }

    void validate(const flow::Rule& rule) override;
    std::unique_ptr<detail::RuleDriver> create(const flow::Rule& rule) override;

private:
    struct AttachedQueue {
        ReceiveQueue* queue;
        CounterSum* steered;
    };
    using RssKey = std::tuple<std::vector<unsigned>, HashType, std::vector<std::uint8_t>>;

    RootTable& table_for(const flow::Table& table);
    Match match_for(const flow::Rule& rule) const;
    const AttachedQueue* attached_queue_of(const RuleActions& actions) const noexcept;
    std::shared_ptr<RssContext> rss_context_for(const RootTable::State& rule);
    CounterSum* sum_for(const RuleActions& actions) noexcept;
    void start_rules();
    void apply_filter(const detail::PortSetup& setup, const MacAddress& own);
    void add_to_filter(const Match& match, HashType hashed);

    const Context& context_;
    const Capabilities& capabilities_;
    Backend& backend_;
    bool started_ = false;
    std::vector<ReceiveQueue*> queues_;
    std::map<unsigned, AttachedQueue> attached_;
    SharedObjects<RssKey, RssContext> rss_contexts_;
    std::shared_ptr<RssContext> port_rss_;
    CounterSum delivered_;
    CounterSum dropped_;
    RootTable root_;
    std::map<Match, RootTable::Handle> filter_;
};

}  // namespace millrace::mlx5
