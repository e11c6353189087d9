#include "engine/steering.hpp"

#include <algorithm>

#include "engine/function.hpp"

namespace simcard {
namespace {

constexpr unsigned word_size = 8;

std::uint64_t word_of(const MatchKey& key, unsigned index) {
    std::uint64_t word = 0;
    std::memcpy(&word, &key[index * word_size], word_size);
    return word;
}

void check_compatible(const RuleSpec& present, const RuleSpec& added) {
    kernel_requires((present.fate == RuleSpec::Fate::drop) == (added.fate == RuleSpec::Fate::drop), EEXIST,
                    "of two rules with one mask, value and priority, only one drops");
    kernel_requires(!added.tag || added.tag == present.tag.value_or(0), EEXIST,
                    "a rule with this mask, value and priority has another tag");
}

}  // namespace

std::string_view FlowTable::Mask::apply(const MatchKey& key, MatchKey& scratch) const {
    std::size_t length = 0;
    for (const unsigned index : words) {
        const std::uint64_t word = word_of(key, index) & word_of(bits, index);
        std::memcpy(&scratch[length], &word, word_size);
        length += word_size;
    }
    return {reinterpret_cast<const char*>(scratch.data()), length};
}

std::list<FlowTable::Mask>::iterator FlowTable::mask_for(const MatchKey& bits) {
    const auto found = std::ranges::find_if(masks_, [&](const Mask& mask) { return mask.bits == bits; });
    if (found != masks_.end()) return found;
    Mask& mask = masks_.emplace_back(Mask{.bits = bits});
    for (unsigned index = 0; index < match::size / word_size; ++index) {
        if (word_of(bits, index) != 0) mask.words.push_back(index);
    }
    return std::prev(masks_.end());
}

// The first groups of a table get a seventh of it each and later ones a single place, in the first gap that fits.
unsigned FlowTable::place(Mask& mask) {
    if (mask.open_groups.empty()) {
        const unsigned size = large_groups_used_ < large_groups ? capacity / (large_groups + 1) : 1;
        const auto gap = std::ranges::find_if(gaps_, [&](const auto& candidate) { return candidate.second >= size; });
        kernel_requires(gap != gaps_.end(), ENOSPC, "the flow table of this priority is full");
        const auto [start, length] = *gap;
        gaps_.erase(gap);
        if (length > size) gaps_[start + size] = length - size;
        if (size > 1) ++large_groups_used_;
        mask.groups[start] = {.size = size};
        mask.open_groups.insert(start);
    }
    const unsigned start = *mask.open_groups.begin();
    Group& group = mask.groups[start];
    if (++group.used == group.size) mask.open_groups.erase(start);
    return start;
}

void FlowTable::release(Mask& mask, unsigned start) {
    mask.open_groups.insert(start);
    if (--mask.groups[start].used != 0) return;
    const unsigned size = mask.groups[start].size;
    if (size > 1) --large_groups_used_;
    mask.groups.erase(start);
    mask.open_groups.erase(start);
    auto gap = gaps_.emplace(start, size).first;
    if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == start) --gap;
    for (auto next = std::next(gap); next != gaps_.end() && next->first == gap->first + gap->second;) {
        gap->second += next->second;
        next = gaps_.erase(next);
    }
}

void FlowTable::add(const Rule& rule) {
    std::erase_if(masks_, [](const Mask& mask) { return mask.entries.empty(); });
    Mask& mask = *mask_for(rule.spec.mask);
    MatchKey scratch;
    const std::string value{mask.apply(rule.spec.value, scratch)};
    auto entry = mask.entries.find(value);
    if (entry == mask.entries.end()) {
        entry = mask.entries.emplace(value, FlowEntry{.group_start = place(mask)}).first;
    } else {
        check_compatible(entry->second.rules.front()->spec, rule.spec);
    }
    entry->second.rules.push_back(&rule);
}

void FlowTable::remove(const Rule& rule) {
    const auto mask = mask_for(rule.spec.mask);
    MatchKey scratch;
    const auto entry = mask->entries.find(mask->apply(rule.spec.value, scratch));
    std::erase(entry->second.rules, &rule);
    if (!entry->second.rules.empty()) return;
    release(*mask, entry->second.group_start);
    mask->entries.erase(entry);
    if (mask->entries.empty()) masks_.erase(mask);
}

const FlowEntry* FlowTable::find(const MatchKey& key) const {
    const FlowEntry* best = nullptr;
    MatchKey scratch;
    for (const Mask& mask : masks_) {
        const auto found = mask.entries.find(mask.apply(key, scratch));
        if (found != mask.entries.end() && (best == nullptr || found->second.group_start < best->group_start)) {
            best = &found->second;
        }
    }
    return best;
}

Rule::Rule(Owner owner, RuleSpec rule_spec) : ObjectOf{owner}, spec{std::move(rule_spec)} {
    for (unsigned index = 0; index < match::size; ++index) {
        kernel_requires((spec.value[index] & ~spec.mask[index]) == 0, EINVAL,
                        "byte {} of the match value has bits outside the mask", index);
    }
    function.add_rule(*this);
}

Rule::~Rule() { function.remove_rule(*this); }

}  // namespace simcard
