// Keeps the card in step with a port's flow rules, filter and RSS settings.
#pragma once

#include <functional>
#include <mutex>

#include <millrace/detail/driver.hpp>

#include "flow/rule_set.hpp"

namespace millrace::mlx5 {

class Steering final : public detail::FlowDriver {
public:
    /// Destroys its rule. It must go before its queue and before the Steering, on any thread.
    using Attachment = std::unique_ptr<RuleSet::Rule, std::function<void(RuleSet::Rule*)>>;

    /// With `counts`, which needs DevX, every rule that delivers or drops has a counter.
    Steering(const Context& context, const Capabilities& capabilities, Backend& backend, bool counts)
        : context_{context},
          capabilities_{capabilities},
          backend_{backend},
          delivered_{context, counts},
          dropped_{context, counts},
          rules_{context} {}

    /// Puts the flow rules on the card, if they are not yet, and then the filter. A frame that both the old and the new
    /// setup take is not missed, unless RSS changes on the Verbs fallback.
    void apply(const detail::PortSetup& setup, const MacAddress& own, std::vector<ReceiveQueue*> queues);
    /// Takes all but attachments off the card.
    void stop() noexcept;
    bool started() const noexcept { return started_; }

    /// False too once the card or the kernel has refused one of those counters.
    bool counts() const noexcept { return delivered_.enabled() && dropped_.enabled() && !rules_.lacks_a_counter(); }
    /// Frames sent towards the port's own queues. Those of rules that count for themselves are as last read.
    std::uint64_t delivered();
    /// As Tally::outdate() and read_due(), for those rules.
    void outdate_counters() noexcept;
    bool read_counters(std::size_t most);
    /// Frames taken by drop rules that have no count action. Adding those would take a command for each.
    std::uint64_t dropped();

    /// A rule for a queue that is none of the port's own, in force whether or not the port is started.
    /// It takes its turn among the flow rules, and is refused as they are.
    Attachment attach(const flow::Pattern& pattern, unsigned priority, ReceiveQueue& queue,
                      std::shared_ptr<FlowCounter> counter = nullptr);

    void validate(const flow::Rule& rule) override;
    void create(flow::Id id, const flow::Rule& rule) override;
    void destroy(flow::Id id) override;
    flow::Hits hits(flow::Id id) override;

private:
    struct Flow {
        RuleSet::Place rule;
        std::optional<flow::Rss> target;
    };
    using SpreaderKey = std::tuple<std::vector<std::uint16_t>, HashType, std::vector<std::uint8_t>>;

    Match match_for(const flow::Pattern& pattern, unsigned priority) const;
    std::shared_ptr<Spreader> spreader_for(flow::Id id, const std::optional<flow::Rss>& target);
    std::shared_ptr<FlowCounter> common_counter(Fate::Kind kind);
    void start_flows();
    void apply_filter(const detail::PortSetup& setup, const MacAddress& own);
    void add_to_filter(const Match& match, HashType hashed);
    void remove_from_filter(const std::function<bool(const Match&, HashType)>& goes);
    void clear_filter() noexcept;

    const Context& context_;
    const Capabilities& capabilities_;
    Backend& backend_;
    std::mutex mutex_;
    bool started_ = false;
    std::vector<ReceiveQueue*> queues_;
    SharedObjects<SpreaderKey, Spreader> spreaders_;
    std::shared_ptr<Spreader> port_spreader_;
    Tally delivered_;
    Tally dropped_;
    RuleSet rules_;
    std::map<flow::Id, Flow> flows_;
    std::map<Match, RuleSet::Place> filter_;
};

}  // namespace millrace::mlx5
