#include "flow/flow_entries.hpp"

#include <algorithm>

#include "flow/placement.hpp"

namespace millrace::mlx5 {

namespace {

// mlx5dv_flow_match_parameters, with room for its flexible array.
struct Parameters {
    std::size_t size;
    Match::Bytes bytes;

    explicit Parameters(const Match::Bytes& given) : size{given.size()}, bytes{given} {}
    mlx5dv_flow_match_parameters* get() { return reinterpret_cast<mlx5dv_flow_match_parameters*>(this); }
};

// As two gates are.
bool are_alike(const FlowEntries::Actions& left, const FlowEntries::Actions& right) noexcept {
    const auto is_gate = [](const auto& actions) {
        return actions.size() == 1 && actions[0].type == MLX5DV_FLOW_ACTION_DEST_DEVX;
    };
    return is_gate(left) && is_gate(right) && left[0].obj == right[0].obj;
}

// Returns if it has nothing to add to the errno.
void explain_refusal(const Context& context, int refusal, const Match& match, const FlowEntries::Actions& actions) {
    // Multicast rules share one table, whatever their priority.
    const char* const or_move = match.is_multicast() ? "" : ", or use another priority";
    if (refusal == ENOSPC) {
        throw FlowEntries::Full{ENOSPC, format("{}: the kernel's steering table for this rule is full", context.name()),
                                format("use fewer rules or fewer different masks{}, or a group above 0", or_move)};
    }
    // The kernel joins like rules of two programs in one entry. A card may allow that just one counter, or one table.
    const bool names_devx_object =
        actions.back().type == MLX5DV_FLOW_ACTION_COUNTERS_DEVX || actions.back().type == MLX5DV_FLOW_ACTION_DEST_DEVX;
    if (refusal == EEXIST || (refusal == EINVAL && names_devx_object)) {
        throw FlowEntries::Shared{refusal,
                                  format("{}: another program {} a rule for the same frames", context.name(),
                                         refusal == EEXIST ? "has" : "may have"),
                                  format("stop that program{}", or_move)};
    }
}

}  // namespace

FlowEntries::Claim FlowEntries::claim(Match match, const void* owner, Actions actions) {
    match.rank = match.is_multicast() ? 0 : kernel_priority_of(match);  // those share a table, whatever this says
    match.narrow(scope_);
    const auto place = entries_.try_emplace(match).first;
    Slot& slot = *place;
    slot.second.claimants.push_back({owner, std::move(actions)});
    Claim held{&slot, {this, owner, place}};
    if (!slot.second.flow) install(slot);
    return held;
}

void FlowEntries::install(Slot& slot) {
    const Match& match = slot.first;
    Entry& entry = slot.second;
    entry.matcher = matchers_.get({match.rank, match.mask}, [&] {
        Parameters mask{match.mask};
        mlx5dv_flow_matcher_attr request{.type = IBV_FLOW_ATTR_NORMAL,
                                         .priority = static_cast<std::uint16_t>(match.rank),
                                         .match_criteria_enable = sections_in(match.mask),
                                         .match_mask = mask.get()};
        if (type_ != prm::TableType::nic_rx) {
            request.comp_mask = MLX5DV_FLOW_MATCHER_MASK_FT_TYPE;
            request.ft_type = type_ == prm::TableType::fdb ? MLX5DV_FLOW_TABLE_TYPE_FDB : MLX5DV_FLOW_TABLE_TYPE_NIC_TX;
        }
        return Handle<mlx5dv_flow_matcher, mlx5dv_destroy_flow_matcher>{
            context_.require(mlx5dv_create_flow_matcher(context_.get(), &request), "creating a rule's mask")};
    });
    Parameters value{match.value};
    Claimant& first = entry.claimants.front();
    ibv_flow* const flow =
        mlx5dv_create_flow(entry.matcher.get(), value.get(), first.actions.size(), first.actions.data());
    if (flow == nullptr) explain_refusal(context_, errno, match, first.actions);
    entry.flow.reset(context_.require(flow, "creating a steering rule"));
}

// Dropping an owner's last claim, rather than its first, keeps its place in the line.
void FlowEntries::release(Entries::iterator place, const void* owner) noexcept {
    Slot& slot = *place;
    std::vector<Claimant>& line = slot.second.claimants;
    const auto own = std::find_if(line.rbegin(), line.rend(), [&](const Claimant& one) { return one.owner == owner; });
    const bool was_first = std::next(own) == line.rend();
    const Actions released = std::move(own->actions);
    line.erase(std::next(own).base());
    if (line.empty()) {
        entries_.erase(place);
    } else if (was_first && !are_alike(line.front().actions, released)) {
        slot.second.flow.reset();
        try {
            install(slot);
        } catch (const std::exception& error) {
            report_lost_rule(error);
        }
    }
}

void report_lost_rule(const std::exception& error) noexcept {
    if (means_removed(error)) return;
    driver_log.error("a rule misses the frames that a destroyed one left to it, until the port restarts: {}",
                     error.what());
}

}  // namespace millrace::mlx5
