// From the actions of a rule to what the card does with its frames.
#pragma once

#include "flow/counter.hpp"
#include "flow/placement.hpp"
#include "flow/rewriting.hpp"
#include "queues/backend.hpp"

namespace millrace::mlx5 {

struct RuleActions {
    enum class Destination : std::uint8_t { queues, drop, kernel, group, wire, vport };

    /// Whether an entry in the kernel's table could do it all, but for the counting.
    bool is_plain() const noexcept { return rewriting.empty() && !mirror && destination <= Destination::kernel; }

    Destination destination = Destination::queues;
    /// By their numbers. Empty means all of the port's own.
    std::vector<unsigned> queues{};
    std::optional<unsigned> mirror{};
    unsigned group = 0;
    std::uint16_t vport = 0;
    Classes classes{};
    std::vector<std::uint8_t> key{};
    Tunnels tunnels = Tunnels::ignored;
    std::optional<std::uint32_t> tag{};
    Rewriting rewriting{};
    std::shared_ptr<FlowCounter> counter{};
    /// False if the counter is the driver's own idea, which the rule can do without.
    bool needs_counter = false;
};

/// It leaves the rewriting and the counter to the caller. Throws a flow::RuleError that names the action at fault.
RuleActions translate_actions(const flow::Rule& rule, const SteeringAbilities& card);

}  // namespace millrace::mlx5
