// From the actions of a rule to what the card does with its frames.
#pragma once

#include "flow/counter.hpp"

namespace millrace::mlx5 {

struct RuleActions {
    enum class Destination : std::uint8_t { queues, drop, kernel };

    /// In the rule's order. They all come before the destination.
    std::vector<mlx5dv_flow_action_attr> steps{};
    Destination destination = Destination::queues;
    /// By their numbers. Empty means all of the port's own.
    std::vector<unsigned> queues{};
    /// The classes of traffic that need a TIR of their own.
    HashType hashed = HashType::none;
    std::vector<std::uint8_t> key{};
    std::shared_ptr<FlowCounter> counter{};
    /// False if the counter is the driver's own idea, which the rule can do without.
    bool needs_counter = false;
};

/// It leaves the counter to the caller. Throws a flow::RuleError that names the action at fault.
RuleActions translate_actions(const flow::Rule& rule, bool has_devx);

}  // namespace millrace::mlx5
