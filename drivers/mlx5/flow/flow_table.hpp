// A flow table of our own, made through DevX. Of the entries that match a frame, one with the lowest rank takes it.
//
// The card knows only indices: the lowest wins, and each run of them (a flow group) has one mask. So the groups lie in
// order of rank, with gaps for more. They fill one half of the table. When a gap runs out, all move to the other half.
#pragma once

#include <list>
#include <map>

#include "devx/steering.hpp"
#include "discovery/capabilities.hpp"
#include "flow/counter.hpp"
#include "flow/match.hpp"

namespace millrace::mlx5 {

class FlowTable {
    struct Group {
        devx::Object object;
        std::uint32_t first, size;
        std::uint32_t issued = 0;
        std::vector<std::uint32_t> vacant{};
    };
    struct Placed {
        devx::Fte fte;
        std::list<Group>::iterator group;
        std::uint32_t index;
        devx::Object object;
    };
    struct Bucket {
        std::list<Group> groups;                // those with room come first
        std::map<std::string, Placed> entries;  // by the bytes of the value that the mask covers
    };
    /// A group cannot hold one value twice, so a repeated match goes to a bucket of its own.
    struct BucketKey {
        unsigned rank;
        Match::Bytes mask;
        unsigned repetition;

        auto operator<=>(const BucketKey&) const = default;  // NOLINT(modernize-use-nullptr): the compiler's own 0
    };
    using Buckets = std::map<BucketKey, Bucket>;
    struct Remover {
        FlowTable* table;
        Buckets::iterator bucket;
        std::map<std::string, Placed>::iterator place;
        void operator()(Placed* /*unused*/) const noexcept { table->remove(bucket, place); }
    };

public:
    using Entry = std::unique_ptr<Placed, Remover>;

    /// An entry can lead only to a table of a higher level. The kernel's lie below that of group 0.
    static unsigned level_for(unsigned group, const TableAbilities& card) noexcept;

    /// A receive table drops what no entry takes, and `misses`, unless null, counts that. A send table sends it. The
    /// switch's gives it to `miss_vport`.
    FlowTable(const Context& context, const TableAbilities& card, flow::Table which,
              std::shared_ptr<FlowCounter> misses, devx::Fte::Number miss_vport);
    FlowTable(const FlowTable&) = delete;
    FlowTable& operator=(const FlowTable&) = delete;

    const devx::Object& object() const noexcept { return object_; }
    unsigned level() const noexcept { return shape_.level; }
    /// One firmware command, and now and then one more for a group. The objects that `fte` names must outlast it.
    Entry add(const Match& match, const devx::Fte& fte);

private:
    struct Room {
        std::uint32_t first, size;
    };
    /// The end of each group, by its rank and first index.
    using Spans = std::map<std::pair<unsigned, std::uint32_t>, std::uint32_t>;

    devx::Place at(std::uint32_t index) const noexcept { return {shape_.type, object_.number(), index}; }
    std::uint32_t half() const noexcept { return 1U << (shape_.log_size - 1); }
    Room find_room(unsigned rank, std::uint32_t wanted) const noexcept;
    Group make_group(const BucketKey& key, Room room) const;
    void add_group(Buckets::iterator bucket);
    void move_to_other_half(unsigned growing_rank);
    void tidy(Buckets::iterator bucket, std::list<Group>::iterator group) noexcept;
    void remove(Buckets::iterator bucket, std::map<std::string, Placed>::iterator place) noexcept;

    const Context& context_;
    devx::TableShape shape_;
    const std::shared_ptr<FlowCounter> misses_;
    const devx::Object object_;
    std::optional<devx::Object> last_group_, last_entry_;
    Buckets buckets_;
    Spans spans_;
    std::uint32_t base_ = 0;  // of the half in use
};

}  // namespace millrace::mlx5
