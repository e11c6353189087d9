// Entries in the kernel's root tables. A hit takes the frame; a miss leaves it to the kernel's interface.
#pragma once

#include "discovery/context.hpp"
#include "flow/match.hpp"
#include "flow/shared_objects.hpp"
#include "prm/steering.hpp"

namespace millrace::mlx5 {

/// For a failure while a rule is destroyed, which cannot be refused.
void report_lost_rule(const std::exception& error) noexcept;

/// The kernel takes the same entry twice as a wish for two copies of each frame. So here the first to claim an entry
/// has it, and later claims wait their turn.
class FlowEntries {
public:
    using Actions = std::vector<mlx5dv_flow_action_attr>;
    /// The kernel's table has no room.
    struct Full : Error {
        using Error::Error;
    };
    /// The entry cannot be joined with that of another program.
    struct Shared : Error {
        using Error::Error;
    };

private:
    struct Claimant {
        const void* owner;
        Actions actions;
    };
    struct Entry {
        std::vector<Claimant> claimants;
        std::shared_ptr<mlx5dv_flow_matcher> matcher;
        Handle<ibv_flow, destroy_flow> flow;
    };
    using Entries = std::map<Match, Entry>;
    using Slot = Entries::value_type;
    struct Release {
        FlowEntries* table;
        const void* owner;
        Entries::iterator place;
        void operator()(Slot* /*unused*/) const noexcept { table->release(place, owner); }
    };

public:
    using Claim = std::unique_ptr<Slot, Release>;

    /// Each entry takes only frames that `scope` matches too.
    FlowEntries(const Context& context, prm::TableType type, const Match& scope)
        : context_{context}, type_{type}, scope_{scope} {}

    /// An owner may claim again what it holds, for the same actions, and then drop the older claim with no gap.
    Claim claim(Match match, const void* owner, Actions actions);

private:
    void install(Slot& slot);
    void release(Entries::iterator place, const void* owner) noexcept;

    const Context& context_;
    const prm::TableType type_;
    const Match scope_;
    SharedObjects<std::pair<unsigned, Match::Bytes>, mlx5dv_flow_matcher> matchers_;
    Entries entries_;
};

}  // namespace millrace::mlx5
