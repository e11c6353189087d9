#include "engine/flow_table.hpp"

#include <algorithm>

#include "engine/switch.hpp"

namespace simcard {
namespace {

constexpr unsigned word_size = 8;

std::uint64_t word_of(const MatchKey& key, unsigned index) {
    std::uint64_t word = 0;
    std::memcpy(&word, &key[index * word_size], word_size);
    return word;
}

int destinations_in_programs(const FlowEntry& entry) {
    return static_cast<int>(std::ranges::count_if(entry.tirs, [](const auto& tir) { return tir->is_programs; }));
}

// Linux's fs_ft_pool.c tells of these pools.
unsigned log_size_class(std::uint32_t size) {
    return size <= 1U << 7 ? 7 : size <= 1U << 16 ? 16 : size <= 1U << 20 ? 20 : 22;
}

}  // namespace

void Rewrites::apply(Rewriter& frame) const {
    const bool unwraps = reformat && reformat->type == prm::ReformatType::l3_tunnel_to_l2;
    if (decapsulates || unwraps) frame.decapsulate(unwraps ? Bytes{reformat->header} : Bytes{});
    if (pops_tag) frame.pop_tag();
    if (modification) {
        for (const Modification& step : modification->steps) frame.modify(step);
    }
    if (pushed_tag) frame.push_tag(*pushed_tag);
    if (reformat && !unwraps) frame.encapsulate(reformat->header, reformat->type == prm::ReformatType::l2_to_l3_tunnel);
}

std::string_view FlowTable::Mask::apply(const MatchKey& key, MatchKey& scratch) const {
    std::size_t length = 0;
    for (const unsigned index : words) {
        const std::uint64_t word = word_of(key, index) & word_of(bits, index);
        std::memcpy(&scratch[length], &word, word_size);
        length += word_size;
    }
    return {reinterpret_cast<const char*>(scratch.data()), length};
}

FlowTable::FlowTable(Owner owner, TableType table_type, unsigned table_level, unsigned log_size)
    : ObjectOf{owner}, type{table_type}, level{table_level}, size{1U << log_size} {
    unsigned& count = function.flow_tables[log_size_class(size)];
    firmware_requires(count < 1U << (limits::log_table_pool - log_size_class(size)), prm::Status::no_resources,
                      "the card has no more flow tables of 2^{} entries", log_size_class(size));
    ++count;
}

FlowTable::~FlowTable() {
    --function.flow_tables[log_size_class(size)];
    if (function.lag_demux == this) function.lag_demux = nullptr;
    for (Function& each : function.port_switch.functions) std::ranges::replace(each.roots, this, nullptr);
}

const FlowEntry* FlowTable::find(const MatchKey& key) const {
    const FlowEntry* best = nullptr;
    MatchKey scratch;
    for (const Mask& mask : masks_) {
        for (auto [found, end] = mask.entries.equal_range(mask.apply(key, scratch)); found != end; ++found) {
            if (best == nullptr || found->second->index < best->index) best = found->second;
        }
    }
    return best;
}

FlowGroup* FlowTable::group_at(std::uint32_t index) const {
    const auto found = groups_.lower_bound(index);
    return found != groups_.end() && found->second->first <= index ? found->second : nullptr;
}

FlowGroup::FlowGroup(Owner owner, std::shared_ptr<FlowTable> own_table, std::uint32_t first_index,
                     std::uint32_t last_index, const MatchKey& mask)
    : ObjectOf{owner}, table{std::move(own_table)}, first{first_index}, last{last_index} {
    const auto later = table->groups_.lower_bound(first);
    check_parameter(first <= last && last < table->size, "indices {} to {} are not within a table of {}", first, last,
                    table->size);
    check_parameter(later == table->groups_.end() || later->second->first > last,
                    "another group has some of the indices {} to {}", first, last);
    mask_ = std::ranges::find_if(table->masks_, [&](const auto& each) { return each.bits == mask; });
    if (mask_ == table->masks_.end()) {
        mask_ = table->masks_.insert(mask_, {.bits = mask});
        for (unsigned index = 0; index < match::size / word_size; ++index) {
            if (word_of(mask, index) != 0) mask_->words.push_back(index);
        }
    }
    table->groups_[last] = this;
    ++mask_->groups;
}

FlowGroup::~FlowGroup() {
    while (!entries_.empty()) remove(entries_.begin()->first);
    table->groups_.erase(last);
    if (--mask_->groups == 0) table->masks_.erase(mask_);
}

void FlowGroup::set(FlowEntry&& entry, const MatchKey& value) {
    const std::uint32_t index = entry.index;
    MatchKey scratch;
    for (auto [same, end] = mask_->entries.equal_range(mask_->apply(value, scratch)); same != end; ++same) {
        const std::uint32_t other = same->second->index;
        firmware_requires(other == index || other < first || other > last, prm::Status::bad_resource_state,
                          "entry {} of the same group has this value", other);
    }
    if (has(index)) remove(index);
    const auto& [kept, masked] =
        entries_.try_emplace(index, std::move(entry), mask_->apply(value, scratch)).first->second;
    mask_->entries.emplace(masked, &kept);
    function.port_switch.intake.note_steering_change(destinations_in_programs(kept));
}

void FlowGroup::remove(std::uint32_t index) {
    const auto& [entry, masked] = entries_.at(index);
    auto found = mask_->entries.equal_range(masked).first;
    while (found->second != &entry) ++found;
    mask_->entries.erase(found);
    function.port_switch.intake.note_steering_change(-destinations_in_programs(entry));
    entries_.erase(index);
}

}  // namespace simcard
