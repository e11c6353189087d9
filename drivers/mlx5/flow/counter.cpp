#include "flow/counter.hpp"

namespace millrace::mlx5 {

FlowCounter::FlowCounter(const Context& context)
    : object_{context, "a flow counter", devx::command<prm::Command>(prm::Opcode::alloc_flow_counter).bytes()} {}

flow::Hits FlowCounter::read() const {
    const auto query = devx::command<prm::QueryFlowCounter>(prm::Opcode::query_flow_counter);
    query.set(prm::QueryFlowCounter::flow_counter_id, object_.number());
    const auto reply = object_.query<prm::QueriedOneFlowCounter>(query.bytes());
    const auto counts = reply.at(prm::QueriedFlowCounter::counters, 0);
    return {counts.get(prm::TrafficCounter::packets), counts.get(prm::TrafficCounter::octets)};
}

std::shared_ptr<FlowCounter> Tally::common() try {
    if (enabled_ && !common_) common_ = std::make_shared<FlowCounter>(context_);
    return common_;
} catch (const Error& error) {
    if (means_removed(error.code().value())) throw;
    throw Error{error.code().value(), error.cause(), "try again, or do without: add rx_count_en=0 to the device"};
}

void Tally::include(const std::shared_ptr<FlowCounter>& own) {
    if (!enabled_) return;
    for (auto next = own_.begin(); some_overdue_ && next != own_.end();) {
        const auto earlier = next++;
        if (earlier->use_count() != 1) continue;
        retired_ += (*earlier)->read().packets;
        own_.erase(earlier);
    }
    some_overdue_ = false;
    own_.insert(own);
}

void Tally::retire(const std::shared_ptr<FlowCounter>& own) noexcept {
    try {
        if (!own_.contains(own)) return;
        retired_ += own->read().packets;
        own_.erase(own);
    } catch (const std::exception& error) {
        some_overdue_ = true;
        driver_log.warning("a rule's counter stays until another is made: {}", error.what());
    }
}

std::uint64_t Tally::frames() const {
    std::uint64_t frames = retired_ + (common_ ? common_->read().packets : 0);
    for (const auto& counter : own_) frames += counter->read().packets;
    return frames;
}

}  // namespace millrace::mlx5
