// Keeps the card's rules in step with a port's filter and RSS settings.
#pragma once

#include "backend.hpp"
#include "flow/default_rules.hpp"

namespace millrace::mlx5 {

class Steering {
public:
    Steering(const Context& context, Backend& backend, std::vector<ReceiveQueue*> queues)
        : backend_{backend}, queues_{std::move(queues)}, table_{context} {}

    /// A frame that both the old and the new setup take is not missed, unless RSS changes on the Verbs fallback.
    void apply(const detail::PortSetup& setup, const MacAddress& own);

private:
    Backend& backend_;
    std::vector<ReceiveQueue*> queues_;
    std::unique_ptr<Spreader> spreader_;
    RuleTable table_;
    std::map<Match, RuleTable::Rule> rules_;
};

/// Whether frames are hashed at all.
inline bool uses_hash(const PortConfig& config) noexcept {
    return *config.rx_queues > 1 || has(config.rx_offloads, RxOffload::rss_hash);
}

}  // namespace millrace::mlx5
