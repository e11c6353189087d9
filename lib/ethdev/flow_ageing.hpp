// Finds the rules that have taken no frame for too long, by watching their counters. The port's lock must be held.
#pragma once

#include <map>

#include <millrace/detail/flow_driver.hpp>

namespace millrace {

class FlowAgeing {
public:
    /// Until the result goes, which must be before the rule does.
    std::shared_ptr<void> watch(flow::Id id, const flow::Age& age, detail::RuleDriver& rule);
    /// Looks at some of the rules, in a bounded time. True if it has found one newly aged.
    bool step();

    const std::map<flow::Id, flow::Age>& aged() const noexcept { return aged_; }
    flow::Idleness idleness_of(flow::Id id) const;

private:
    using Clock = std::chrono::steady_clock;
    struct Watched {
        flow::Age age;
        detail::RuleDriver* rule;
        std::uint64_t packets = 0;
        Clock::time_point last_active = Clock::now();  // never before the last frame, so no rule ages early
    };

    std::map<flow::Id, Watched> watched_;
    std::map<flow::Id, flow::Age> aged_;
    Clock::time_point round_start_{};
    std::optional<flow::Id> next_;  // during a round
};

}  // namespace millrace
