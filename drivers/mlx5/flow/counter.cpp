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

void report_uncounted(const std::string& cause) noexcept {
    driver_log.warning("{}; going on without, so frames at a failed queue or a drop rule will not be counted", cause);
}

// Going without is for good, so one refusal is not enough.
std::shared_ptr<FlowCounter> CounterSum::common() {
    for (unsigned attempt = 1; enabled_ && !common_; ++attempt) {
        try {
            common_ = std::make_shared<FlowCounter>(context_);
        } catch (const Error& error) {
            if (means_removed(error)) throw;
            if (attempt == 1) continue;
            report_uncounted(error.cause());
            enabled_ = false;
        }
    }
    return common_;
}

void CounterSum::read(Readings::value_type& own) {
    const std::uint64_t frames = own.first->read().packets;
    own_frames_ += frames - std::exchange(own.second, frames);
}

void CounterSum::read_last_time(Readings::iterator own) {
    read(*own);
    if (next_ == own) ++next_;
    own_.erase(own);
}

void CounterSum::include(const std::shared_ptr<FlowCounter>& own) {
    if (!enabled_) return;
    for (auto next = own_.begin(); some_overdue_ && next != own_.end();) {
        if (const auto earlier = next++; earlier->first.use_count() == 1) read_last_time(earlier);
    }
    some_overdue_ = false;
    own_.emplace(own, 0);
    if (due_ != 0) ++due_;
}

void CounterSum::retire(const std::shared_ptr<FlowCounter>& own) noexcept {
    try {
        if (const auto found = own_.find(own); found != own_.end()) read_last_time(found);
    } catch (const std::exception& error) {
        some_overdue_ = true;
        if (!means_removed(error)) driver_log.warning("a rule's counter stays until another is made: {}", error.what());
    }
}

// Round and round, so that a queue which fails again and again keeps no counter from its turn.
bool CounterSum::read_due(std::size_t most) {
    due_ = std::min(due_, own_.size());
    for (; due_ != 0 && most != 0; --due_, --most, ++next_) {
        if (next_ == own_.end()) next_ = own_.begin();
        read(*next_);
    }
    return due_ == 0;
}

std::uint64_t CounterSum::frames() const { return own_frames_ + (common_ ? common_->read().packets : 0); }

}  // namespace millrace::mlx5
