// From the actions that change a frame to what one flow table entry can do, in the one order that the card has.
#pragma once

#include <millrace/flow.hpp>

#include "discovery/capabilities.hpp"
#include "flow/match.hpp"
#include "prm/steering.hpp"

namespace millrace::mlx5 {

/// Our use of the C registers. The kernel may use the first.
inline constexpr unsigned mark_register = 1, meta_register = 2, first_tag_register = 3, tag_registers = 5;
/// In the mark register, above the id: there is a mark.
inline constexpr std::uint32_t marked_bit = 1U << 24;

struct Rewriting {
    bool empty() const noexcept {
        return !decapsulates && !pops_vlan && modifications.empty() && !pushed_tag && !reformat;
    }
    void set(prm::ModifyField field, std::uint32_t value, unsigned offset = 0, unsigned length = 32);

    bool decapsulates = false;
    bool pops_vlan = false;
    std::vector<std::uint8_t> modifications{};
    std::optional<std::uint32_t> pushed_tag{};
    std::optional<prm::ReformatType> reformat{};
    std::vector<std::uint8_t> header{};  // of the reformat
};

struct RuleRewriting {
    Rewriting own;
    /// What a receive rule leaves to the send side of its hairpin, as only that can add headers.
    Rewriting on_send;
};

/// `match` is any of the rule's. `turns_back` says that it leads to a hairpin on the same port. Throws a
/// flow::RuleError that names the action at fault.
RuleRewriting translate_rewriting(const flow::Rule& rule, const Match& match, const SteeringAbilities& card,
                                  bool turns_back);

}  // namespace millrace::mlx5
