#include "load.hpp"

#include <millrace/clock.hpp>
#include <millrace/detail/driver.hpp>

namespace millrace::telemetry {

namespace {

// Longer than Prometheus usually waits between two scrapes.
constexpr std::uint64_t seconds_wanted = 150;
constexpr std::uint64_t fill_samples_per_second = 100;

}  // namespace

class LoadMeter::Gauge final : public detail::QueueObserver {
public:
    explicit Gauge(LoadMeter& meter) noexcept : meter_{meter} {}

    void follow(const detail::ObservedQueue& queue) {
        pool_name_ = queue.pool != nullptr ? queue.pool->name() : "";
        slot_ = &queue.slot;
        descriptors_ = queue.slot.descriptors;
    }

    void received(std::span<Mbuf* const> packets) noexcept override {
        if (note(!packets.empty())) used_.store(packets.size() + slot_->rx->waiting(), std::memory_order_relaxed);
    }
    void offered(std::span<Mbuf* const> packets) noexcept override { offered_ = packets.size(); }
    void taken(unsigned count) noexcept override {
        if (count < offered_) full_calls_.add(1);
        if (note(count != 0)) used_.store(slot_->tx->in_flight(), std::memory_order_relaxed);
    }

    // The first three are DPDK's.
    Value describe() const {
        Value::Members members{{"nb_desc", descriptors_},
                               {"queue_state", slot_->burst != detail::stopped_burst ? 1 : 0},
                               {"mempool_name", pool_name_.empty() ? Value{} : Value{pool_name_}},
                               {"used_count", std::min(used_.load(), descriptors_)},
                               {"packets", slot_->packets.get()},
                               {"bytes", slot_->bytes.get()},
                               {"calls", calls_.get()},
                               {"full_calls", full_calls_.get()}};
        if (const unsigned lcore = lcore_; lcore != no_lcore) members.emplace_back("lcore_id", lcore);
        return Value::object(members);
    }

private:
    // True if it is time to look at the ring, which only this thread may do.
    bool note(bool moved_packets) noexcept {
        const std::uint64_t now = ticks();
        const unsigned id = lcore_id();
        calls_.add(1);
        lcore_.store(id, std::memory_order_relaxed);
        if (id != no_lcore) {
            Lcore& lcore = meter_.lcores_[id];
            const std::uint64_t last = lcore.last_event.load(std::memory_order_relaxed);
            if (std::exchange(lcore.has_work, moved_packets) && last > meter_.began_ && now > last)
                lcore.busy.add(now - last);
            lcore.last_event.store(now, std::memory_order_relaxed);
        }
        if (now < next_sample_) return false;
        next_sample_ = now + sample_ticks_;
        return true;
    }

    LoadMeter& meter_;
    const std::uint64_t sample_ticks_ = ticks_per_second() / fill_samples_per_second;
    const detail::QueueSlot* slot_ = nullptr;
    std::string pool_name_;
    unsigned descriptors_ = 0;
    std::uint64_t next_sample_ = 0, offered_ = 0;
    detail::Counter calls_, full_calls_;
    std::atomic<unsigned> used_{0}, lcore_{no_lcore};
};

LoadMeter::LoadMeter() = default;
LoadMeter::~LoadMeter() = default;

void LoadMeter::keep_measuring() {
    last_asked_ = ticks();
    if (observation_) return;
    began_ = last_asked_;
    observation_.emplace([this](const detail::ObservedQueue& queue) {
        const std::lock_guard lock{gauges_mutex_};
        const std::tuple key{queue.port, queue.direction, queue.index};
        auto fresh = std::make_unique<Gauge>(*this);
        (gauges_.contains(key) ? gauges_.at(key) : fresh)->follow(queue);
        return gauges_.try_emplace(key, std::move(fresh)).first->second.get();
    });
}

bool LoadMeter::stop_if_unwanted() {
    if (observation_ && ticks() - last_asked_ > seconds_wanted * ticks_per_second()) {
        observation_.reset();
        measured_before_ += ticks() - began_;
        gauges_.clear();
    }
    return observation_.has_value();
}

std::optional<LoadMeter::Usage> LoadMeter::usage_of(unsigned lcore) {
    keep_measuring();
    if (lcores_[lcore].last_event == 0) return std::nullopt;
    const std::uint64_t busy = lcores_[lcore].busy.get();
    return Usage{std::max(measured_before_ + ticks() - began_, busy), busy};
}

Value LoadMeter::describe(unsigned port, Direction direction, unsigned queue) {
    keep_measuring();
    const std::lock_guard lock{gauges_mutex_};
    const auto found = gauges_.find({port, direction, queue});
    return found != gauges_.end() ? found->second->describe() : Value{};
}

}  // namespace millrace::telemetry
