#include "flow/flow_entries.hpp"

#include <algorithm>

#include "flow/counter.hpp"

namespace millrace::mlx5 {

namespace {

// mlx5dv_flow_match_parameters, with room for its flexible array.
struct Parameters {
    std::size_t size;
    Match::Bytes bytes;

    explicit Parameters(const Match::Bytes& given) : size{given.size()}, bytes{given} {}
    mlx5dv_flow_match_parameters* get() { return reinterpret_cast<mlx5dv_flow_match_parameters*>(this); }
};

std::uint8_t sections_in(const Match::Bytes& mask) {
    std::uint8_t sections = 0;
    for (std::size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0) sections |= 1U << i / prm::MatchParameters::section_size;
    }
    return sections;
}

// The kernel joins like rules of two programs in one entry, and a card may allow an entry just one counter.
bool may_be_the_counter(int refusal, const FlowEntries::Actions& actions) {
    return (refusal == EINVAL || refusal == EOPNOTSUPP) && actions.back().type == MLX5DV_FLOW_ACTION_COUNTERS_DEVX;
}

// Returns if it has nothing to add to the errno.
void explain_refusal(const Context& context, int refusal, const Match& match, const FlowEntries::Actions& actions) {
    // Multicast rules share one table, whatever their priority.
    const char* const or_move = match.is_multicast() ? "" : ", or use another priority";
    if (refusal == ENOSPC) {
        throw Error{ENOSPC, format("{}: the kernel's steering table for this rule is full", context.name()),
                    format("use fewer rules or fewer different masks{}", or_move)};
    }
    if (refusal == EEXIST) {
        throw Error{EEXIST, format("{}: another program has a rule for the same frames", context.name()),
                    format("stop that program{}", or_move)};
    }
    if (may_be_the_counter(refusal, actions)) {
        throw Error{refusal, format("{}: the kernel refuses a steering rule with a counter", context.name()),
                    "if another program takes the same frames, stop it; or leave out the count action"};
    }
}

}  // namespace

int destroy_flow(ibv_flow* flow) noexcept { return ibv_destroy_flow(flow); }

FlowEntries::Claim FlowEntries::claim(Match match, const void* owner, Actions actions, bool needs_counter) {
    if (match.is_multicast()) match.table = 0;  // they share one, whatever this says
    const auto place = entries_.try_emplace(match).first;
    Slot& slot = *place;
    slot.second.claimants.push_back({owner, std::move(actions), needs_counter});
    Claim held{&slot, {this, owner, place}};
    if (!slot.second.flow) install(slot);
    return held;
}

void FlowEntries::install(Slot& slot) {
    const Match& match = slot.first;
    Entry& entry = slot.second;
    entry.matcher = matchers_.get({match.table, match.mask}, [&] {
        Parameters mask{match.mask};
        mlx5dv_flow_matcher_attr request{.type = IBV_FLOW_ATTR_NORMAL,
                                         .priority = static_cast<std::uint16_t>(match.table),
                                         .match_criteria_enable = sections_in(match.mask),
                                         .match_mask = mask.get()};
        return Handle<mlx5dv_flow_matcher, mlx5dv_destroy_flow_matcher>{
            context_.require(mlx5dv_create_flow_matcher(context_.get(), &request), "creating a rule's mask")};
    });
    Parameters value{match.value};
    Claimant& first = entry.claimants.front();
    const auto create = [&] {
        return mlx5dv_create_flow(entry.matcher.get(), value.get(), first.actions.size(), first.actions.data());
    };
    ibv_flow* flow = create();
    const bool drops_counter = flow == nullptr && !first.needs_counter && may_be_the_counter(errno, first.actions);
    if (drops_counter) {
        first.actions.pop_back();
        flow = create();
    }
    if (flow == nullptr) explain_refusal(context_, errno, match, first.actions);
    entry.flow.reset(context_.require(flow, "creating a steering rule"));
    if (drops_counter && !lacks_a_counter_.exchange(true)) {
        report_uncounted(
            format("{}: the kernel refuses a rule its counter, as it may if another program takes the same frames",
                   context_.name()));
    }
}

// Dropping an owner's last claim, rather than its first, keeps its place in the line.
void FlowEntries::release(Entries::iterator place, const void* owner) noexcept {
    Slot& slot = *place;
    std::vector<Claimant>& line = slot.second.claimants;
    const auto own = std::find_if(line.rbegin(), line.rend(), [&](const Claimant& one) { return one.owner == owner; });
    const bool was_first = std::next(own) == line.rend();
    line.erase(std::next(own).base());
    if (line.empty()) {
        entries_.erase(place);
    } else if (was_first) {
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
