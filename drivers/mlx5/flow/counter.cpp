#include "flow/counter.hpp"

#include <atomic>
#include <numeric>

#include "devx/steering.hpp"

namespace millrace::mlx5 {

namespace {

// How far a search for a vacant counter goes before a new bulk is made. The next search carries on from there.
constexpr std::size_t bulks_to_search = 64;

std::atomic<std::uint64_t> sums_made{0};

detail::ReadSince this_moment() noexcept { return std::chrono::steady_clock::now(); }

}  // namespace

CounterBulk::CounterBulk(const Context& context, unsigned size, std::shared_ptr<std::uint64_t> sum)
    : object_{devx::alloc_flow_counters(context, size)}, slots_(size), vacant_(size), sum_{std::move(sum)} {
    std::iota(vacant_.rbegin(), vacant_.rend(), 0);
    freed_.reserve(size);
}

// Older kernels let a query name only the first counter of a bulk, so all are read.
void CounterBulk::read(detail::ReadSince since) {
    if (last_read_ > since) return;
    const detail::ReadSince asked = this_moment();
    const auto query = devx::command<prm::QueryFlowCounter>(prm::Opcode::query_flow_counter);
    query.set(prm::QueryFlowCounter::flow_counter_id, object_.number());
    query.set(prm::QueryFlowCounter::num_of_counters, slots_.size() == 1 ? 0 : slots_.size());
    const auto reply = object_.query<prm::QueriedFlowCounter>(query.bytes(), slots_.size() * prm::TrafficCounter::size);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
        const auto counts = reply.at(prm::QueriedFlowCounter::counters, i);
        const flow::Hits total{counts.get(prm::TrafficCounter::packets), counts.get(prm::TrafficCounter::octets)};
        *sum_ += slots_[i].weight * (total.packets - std::exchange(slots_[i].total, total).packets);
    }
    vacant_.insert(vacant_.end(), freed_.begin(), freed_.end());
    freed_.clear();
    last_read_ = asked;
}

FlowCounter::FlowCounter(std::shared_ptr<CounterBulk> bulk, unsigned weight) noexcept
    : bulk_{std::move(bulk)}, slot_{bulk_->vacant_.back()}, zero_{bulk_->slots_[slot_].total} {
    bulk_->vacant_.pop_back();
    bulk_->slots_[slot_].weight = weight;
}

flow::Hits FlowCounter::read(detail::ReadSince since) const {
    bulk_->read(since);
    const flow::Hits& total = bulk_->slots_[slot_].total;
    return {total.packets - zero_.packets, total.bytes - zero_.bytes};
}

void report_uncounted(const std::string& cause) noexcept {
    driver_log.warning("{}; going on without, so frames at a failed queue or a drop rule will not be counted", cause);
}

CounterSum::CounterSum(const Context& context, unsigned bulk_size, bool enabled)
    : context_{context}, bulk_size_{bulk_size}, serial_{sums_made++}, enabled_{enabled} {}

// Going without is for good, so one refusal is not enough.
std::shared_ptr<FlowCounter> CounterSum::common() {
    for (unsigned attempt = 1; enabled_ && !common_; ++attempt) {
        try {
            common_ = std::make_shared<FlowCounter>(std::make_shared<CounterBulk>(context_, 1, frames_), 1);
        } catch (const Error& error) {
            if (means_removed(error)) throw;
            if (attempt == 1) continue;
            report_uncounted(error.cause());
            enabled_ = false;
        }
    }
    return common_;
}

std::shared_ptr<CounterBulk> CounterSum::bulk_with_room(unsigned size) {
    for (std::size_t left = std::min(bulks_.size(), bulks_to_search); left != 0; --left) {
        CounterBulk& bulk = *bulks_[last_taken_];
        if (bulk.slots_.size() == size && bulk.vacant_.empty() && !bulk.freed_.empty()) bulk.read(this_moment());
        if (bulk.slots_.size() == size && !bulk.vacant_.empty()) return bulks_[last_taken_];
        last_taken_ = (last_taken_ + 1) % bulks_.size();
    }
    bulks_.push_back(std::make_shared<CounterBulk>(context_, size, frames_));
    if (size != 1) last_taken_ = bulks_.size() - 1;
    if (due_ != 0) ++due_;
    return bulks_.back();
}

std::shared_ptr<FlowCounter> CounterSum::take(unsigned weight, bool alone) {
    return std::make_shared<FlowCounter>(bulk_with_room(alone ? 1 : bulk_size_), weight);
}

// Round and round, so that a queue which fails again and again keeps no counter from its turn.
bool CounterSum::read_due(std::size_t most) {
    for (; due_ != 0 && most != 0; --due_, --most, ++next_due_) bulks_[next_due_ %= bulks_.size()]->read(this_moment());
    return due_ == 0;
}

std::uint64_t CounterSum::frames() const {
    if (common_) common_->read(this_moment());
    return *frames_;
}

std::uint64_t CounterSum::frames_afresh() {
    outdate();
    read_due(SIZE_MAX);
    return frames();
}

std::shared_ptr<FlowCounter> SharedCounter::part_in(CounterSum& sum, unsigned weight) {
    const std::pair key{sum.serial(), weight};
    if (!parts_.contains(key)) parts_.emplace(key, sum.take(weight, true));
    return parts_.at(key);
}

flow::Hits SharedCounter::hits(detail::ReadSince since) {
    flow::Hits total;
    for (const auto& [key, part] : parts_) {
        const flow::Hits hits = part->read(since);
        total = {total.packets + hits.packets, total.bytes + hits.bytes};
    }
    return total;
}

}  // namespace millrace::mlx5
