#include "flow_ageing.hpp"

namespace millrace {

namespace {

constexpr std::chrono::milliseconds ageing_period{250};
// The port's thread holds the lock meanwhile, and has queues to repair.
constexpr std::chrono::milliseconds longest_ageing_step{1};

}  // namespace

std::shared_ptr<void> FlowAgeing::watch(flow::Id id, const flow::Age& age, detail::RuleDriver& rule) {
    watched_.emplace_hint(watched_.end(), id, Watched{age, &rule});
    return {this, [id](FlowAgeing* ageing) {
                ageing->watched_.erase(id);
                ageing->aged_.erase(id);
            }};
}

bool FlowAgeing::step() {
    if (watched_.empty()) return false;
    const Clock::time_point start = Clock::now();
    if (!next_ && start - round_start_ < ageing_period) return false;
    if (!next_) round_start_ = start;
    const std::size_t aged_before = aged_.size();
    // A reading that fails ends the round.
    auto each = watched_.lower_bound(std::exchange(next_, std::nullopt).value_or(0));
    for (Clock::time_point now = start; each != watched_.end() && now - start < longest_ageing_step; ++each) {
        auto& [id, watched] = *each;
        const std::uint64_t packets = watched.rule->hits(round_start_).value().packets;
        now = Clock::now();
        if (std::exchange(watched.packets, packets) != packets) watched.last_active = now;
        if (round_start_ - watched.last_active >= watched.age.timeout) aged_.emplace(id, watched.age);
    }
    if (each != watched_.end()) next_ = each->first;
    return aged_.size() != aged_before;
}

flow::Idleness FlowAgeing::idleness_of(flow::Id id) const {
    return {std::chrono::floor<std::chrono::milliseconds>(Clock::now() - watched_.at(id).last_active),
            aged_.contains(id)};
}

}  // namespace millrace
