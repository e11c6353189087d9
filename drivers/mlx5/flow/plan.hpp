// All that a rule comes to, worked out and checked before anything is made.
#pragma once

#include "flow/destinations.hpp"

namespace millrace::mlx5 {

struct RulePlan {
    flow::Table table;
    /// Several if it has a range.
    std::vector<Match> matches;
    RuleActions actions;
};

/// Two, for a receive rule that has the send side of its hairpin add headers; that one comes first. `serial` is unlike
/// that of the port's other rules. Throws a flow::RuleError.
std::vector<RulePlan> plan_rule(const flow::Rule& rule, const SteeringAbilities& card, const Destinations& destinations,
                                std::uint16_t own_vport, std::uint32_t serial);

/// Which groups lead to which. No frame may come to a group twice.
class Jumps {
public:
    /// Throws a flow::RuleError if the rule's jump would close a circle.
    void check(const flow::Rule& rule) const;
    /// Until the result goes.
    std::shared_ptr<void> add(const flow::Rule& rule);

private:
    SharedObjects<std::tuple<prm::TableType, unsigned, unsigned>, bool> ways_;
};

}  // namespace millrace::mlx5
