#include "flow/steering.hpp"

namespace millrace::mlx5 {

void Steering::apply(const detail::PortSetup& setup, const MacAddress& own) {
    const std::map<Match, HashType> wanted = default_rules(setup, own, uses_hash(setup.config));
    if (!spreader_ || !spreader_->update(setup.config.rss)) {
        auto next = backend_.create_spreader(queues_, setup.config.rss);
        rules_.clear();
        spreader_ = std::move(next);
    }
    // In order of priority, which in the multicast table is the only way to have the specific rules tried first.
    for (const auto& [match, traffic] : wanted) {
        if (rules_.contains(match)) continue;
        mlx5dv_flow_action_attr destination = spreader_->destination(traffic);
        rules_.emplace(match, table_.add(match, {&destination, 1}));
    }
    std::erase_if(rules_, [&](const auto& rule) { return !wanted.contains(rule.first); });
}

}  // namespace millrace::mlx5
