#include "flow/flow_table.hpp"

#include <algorithm>

namespace millrace::mlx5 {

namespace {

constexpr unsigned level_of_group_0 = 64;
// The firmware has 16 tables of the first size, 4 of the second and 256 of the third, for all programs and the kernel.
constexpr unsigned log_table_sizes[] = {20, 22, 16};
// The card searches each group in turn, so they grow quickly.
constexpr std::uint32_t smallest_group = 4, largest_group = 65536, growth = 4;

devx::Object create_table(const Context& context, const TableAbilities& card, devx::TableShape& shape) {
    for (const unsigned& log_size : log_table_sizes) {
        shape.log_size = std::min(log_size, card.log_max_size);
        try {
            return devx::create_flow_table(context, shape);
        } catch (const Error& error) {
            if (error.code().value() != EREMOTEIO) throw;
            if (&log_size != std::end(log_table_sizes) - 1) continue;
            throw Error{ENOSPC, error.cause(), "use fewer groups; or, for group 0 alone, give dv_flow_en=0"};
        }
    }
    __builtin_unreachable();
}

std::string covered_bytes(const Match& match) {
    std::string bytes;
    for (std::size_t i = 0; i < match.mask.size(); ++i) {
        if (match.mask[i] != 0) bytes += static_cast<char>(match.value[i]);
    }
    return bytes;
}

Match::Bytes value_from(std::string_view covered, const Match::Bytes& mask) noexcept {
    Match::Bytes value{};
    for (std::size_t i = 0, next = 0; i < mask.size(); ++i) value[i] = mask[i] != 0 ? covered[next++] : 0;
    return value;
}

/// What is left of a table as it goes from the back is its beginning, so a frame finds either its own entry or none.
struct BackToFront : std::vector<devx::Object> {
    ~BackToFront() {
        while (!empty()) pop_back();
    }
};

}  // namespace

unsigned FlowTable::level_for(unsigned group, const TableAbilities& card) noexcept {
    return level_of_group_0 + std::min(group, card.max_level - 1 - level_of_group_0);
}

FlowTable::FlowTable(const Context& context, const TableAbilities& card, flow::Table which,
                     std::shared_ptr<FlowCounter> misses, devx::Fte::Number miss_vport)
    : context_{context},
      shape_{type_of(which), level_for(which.group, card), 0, card.encapsulates || card.unwraps_ip, card.decapsulates},
      misses_{std::move(misses)},
      object_{create_table(context, card, shape_)} {
    if (!misses_ && !miss_vport) return;
    const devx::Place last = at(2 * half() - 1);
    last_group_ = devx::create_flow_group(context, last, 1, 0, {});
    last_entry_ = devx::set_flow_table_entry(
        context, last, *last_group_, {},
        misses_ ? devx::Fte{.action = prm::SetFte::drop, .counter = misses_->id()} : devx::Fte{.vport = miss_vport});
}

// Beside the rank's other groups; or, for its first, where it leaves room for the ranks that are likely to come.
FlowTable::Room FlowTable::find_room(unsigned rank, std::uint32_t wanted) const noexcept {
    const auto own = spans_.lower_bound({rank, 0}), later = spans_.lower_bound({rank + 1, 0});
    const std::uint32_t start = own == spans_.begin() ? base_ : std::prev(own)->second;
    const std::uint32_t end = later == spans_.end() ? base_ + half() - 1 : later->first.second;
    const auto share_of = [&](std::uint32_t gap) { return std::min(wanted, (gap + 1) / 2); };
    if (own != later) {
        const std::uint32_t first = own->first.second, last = std::prev(later)->second;
        const std::uint32_t behind = share_of(end - last), before = share_of(first - start);
        return behind >= before ? Room{last, behind} : Room{first - before, before};
    }
    const std::uint32_t size = share_of(end - start), spare = end - start - size;
    const std::uint32_t step = spare / (spans_.size() + 2);
    return {later == spans_.end() ? start + step : own == spans_.begin() ? end - size - step : start + spare / 2, size};
}

FlowTable::Group FlowTable::make_group(const BucketKey& key, Room room) const {
    Group group{devx::create_flow_group(context_, at(room.first), room.size, sections_in(key.mask), key.mask),
                room.first, room.size};
    group.vacant.reserve(room.size);  // so that a removal cannot fail
    return group;
}

void FlowTable::add_group(Buckets::iterator bucket) {
    const unsigned rank = bucket->first.rank;
    const std::uint32_t wanted =
        std::clamp<std::size_t>(growth * bucket->second.entries.size(), smallest_group, largest_group);
    if (find_room(rank, wanted).size == 0) move_to_other_half(rank);
    const Room room = find_room(rank, wanted);
    std::list<Group> made;
    made.push_back(make_group(bucket->first, room));
    spans_[{rank, room.first}] = room.first + room.size;
    bucket->second.groups.splice(bucket->second.groups.begin(), made);
}

// The copy is made from the front, and the original goes from the back. So whichever half comes first, it is at all
// times either whole or a beginning with the whole behind it, and no frame is taken by the wrong entry.
void FlowTable::move_to_other_half(unsigned growing_rank) {
    std::uint32_t spare = half() - 1;
    for (const auto& [key, bucket] : buckets_) spare -= bucket.entries.size();
    if (spare < half() / 8) {
        throw Error{ENOSPC,
                    format("{}: this group's flow table is full, with {} entries", context_.name(), half() - 1 - spare),
                    "spread the rules over more groups"};
    }
    std::vector<std::list<Group>> groups;
    BackToFront entries;
    Spans spans;
    std::uint32_t next = half() - base_ + spare / 8;
    std::optional<unsigned> rank;
    for (auto& [key, bucket] : buckets_) {
        if (rank != key.rank) next += spare / 4 / buckets_.size() + (key.rank == growing_rank ? spare / 2 : 0);
        rank = key.rank;
        std::list<Group>& made = groups.emplace_back();
        if (bucket.entries.empty()) continue;
        const std::uint32_t size = bucket.entries.size();
        made.push_back(make_group(key, {next, size}));
        spans[{key.rank, next}] = next + size;
        for (auto& [value, placed] : bucket.entries)
            entries.push_back(devx::set_flow_table_entry(context_, at(next++), made.back().object,
                                                         value_from(value, key.mask), placed.fte));
    }

    // Nothing fails from here on. The locals now take the originals with them.
    auto entry = entries.begin();
    auto made = groups.begin();
    for (auto& [key, bucket] : buckets_) {
        bucket.groups.swap(*made++);
        for (auto& [value, placed] : bucket.entries) {
            placed.group = bucket.groups.begin();
            placed.index = placed.group->first + placed.group->issued++;
            std::swap(placed.object, *entry++);
        }
    }
    spans_.swap(spans);
    base_ = half() - base_;
}

FlowTable::Entry FlowTable::add(const Match& match, const devx::Fte& fte) {
    std::string value = covered_bytes(match);
    BucketKey key{match.rank, match.mask, 0};
    auto bucket = buckets_.try_emplace(key).first;
    while (bucket->second.entries.contains(value)) {
        ++key.repetition;
        bucket = buckets_.try_emplace(key).first;
    }
    auto& [groups, entries] = bucket->second;
    const auto is_full = [](const Group& group) { return group.vacant.empty() && group.issued == group.size; };
    try {
        if (groups.empty() || is_full(groups.front())) add_group(bucket);
        Group& group = groups.front();
        const std::uint32_t index = group.vacant.empty() ? group.first + group.issued : group.vacant.back();
        const auto place =
            entries
                .emplace(std::move(value),
                         Placed{fte, groups.begin(), index,
                                devx::set_flow_table_entry(context_, at(index), group.object, match.value, fte)})
                .first;
        group.vacant.empty() ? void(++group.issued) : group.vacant.pop_back();
        if (is_full(group)) groups.splice(groups.end(), groups, groups.begin());
        return {&place->second, {this, bucket, place}};
    } catch (...) {
        tidy(bucket, groups.begin());
        throw;
    }
}

void FlowTable::tidy(Buckets::iterator bucket, std::list<Group>::iterator group) noexcept {
    std::list<Group>& groups = bucket->second.groups;
    if (group != groups.end() && group->vacant.size() == group->issued) {
        spans_.erase({bucket->first.rank, group->first});
        groups.erase(group);
    }
    if (groups.empty()) buckets_.erase(bucket);
}

void FlowTable::remove(Buckets::iterator bucket, std::map<std::string, Placed>::iterator place) noexcept {
    auto& [groups, entries] = bucket->second;
    const auto group = place->second.group;
    group->vacant.push_back(place->second.index);
    entries.erase(place);
    groups.splice(groups.begin(), groups, group);
    tidy(bucket, group);
}

}  // namespace millrace::mlx5
