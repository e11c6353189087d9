// The card's counts of what rules have taken. They need DevX.
#pragma once

#include <map>

#include <millrace/detail/flow_driver.hpp>

#include "devx/command.hpp"

namespace millrace::mlx5 {

/// Counters that are made with one command, and read with one.
class CounterBulk {
public:
    /// Each reading adds to `sum` the new frames of each counter, times its weight.
    CounterBulk(const Context& context, unsigned size, std::shared_ptr<std::uint64_t> sum);

    /// Unless its last reading is as new.
    void read(detail::ReadSince since);

private:
    friend class CounterSum;
    friend class FlowCounter;
    struct Slot {
        flow::Hits total;
        unsigned weight = 0;
    };

    devx::Object object_;
    std::vector<Slot> slots_;
    /// A freed counter is vacant only after the next reading, which gives its next user a zero to count from.
    std::vector<unsigned> vacant_, freed_;
    detail::ReadSince last_read_{};
    const std::shared_ptr<std::uint64_t> sum_;
};

class FlowCounter {
public:
    /// Takes a vacant one. Each of its frames counts `weight` times in the sum.
    FlowCounter(std::shared_ptr<CounterBulk> bulk, unsigned weight) noexcept;
    FlowCounter(const FlowCounter&) = delete;
    FlowCounter& operator=(const FlowCounter&) = delete;
    ~FlowCounter() { bulk_->freed_.push_back(slot_); }

    std::uint32_t id() const noexcept { return bulk_->object_.number() + slot_; }
    /// For the kernel's tables, which take only a counter that is alone in its bulk; or else null.
    mlx5dv_devx_obj* alone() const noexcept { return bulk_->slots_.size() == 1 ? bulk_->object_.get() : nullptr; }
    flow::Hits read(detail::ReadSince since) const;

private:
    const std::shared_ptr<CounterBulk> bulk_;
    const unsigned slot_;
    const flow::Hits zero_;
};

/// Says that the driver goes on without the counters that it puts on rules by default.
void report_uncounted(const std::string& cause) noexcept;

/// The frames of many rules together. A rule has room for one counter, so it takes that from the sum it belongs to.
class CounterSum {
public:
    /// `bulk_size` is 1 on a card that has no bulks.
    CounterSum(const Context& context, unsigned bulk_size, bool enabled);
    CounterSum(const CounterSum&) = delete;
    CounterSum& operator=(const CounterSum&) = delete;

    bool enabled() const noexcept { return enabled_; }
    /// Unlike its address, this is never another's.
    std::uint64_t serial() const noexcept { return serial_; }
    /// For rules with no counter of their own. Null unless enabled, which it ceases to be if the card refuses one.
    std::shared_ptr<FlowCounter> common();
    std::shared_ptr<FlowCounter> take(unsigned weight, bool alone);

    /// Makes every bulk due to be read.
    void outdate() noexcept { due_ = bulks_.size(); }
    /// Reads up to `most` of those that are due, with a firmware command for each. True once none is.
    bool read_due(std::size_t most);
    /// Reads the common counter, and takes the others as they were last read.
    std::uint64_t frames() const;
    /// Reads them all.
    std::uint64_t frames_afresh();

private:
    std::shared_ptr<CounterBulk> bulk_with_room(unsigned size);

    const Context& context_;
    const unsigned bulk_size_;
    const std::uint64_t serial_;
    const std::shared_ptr<std::uint64_t> frames_ = std::make_shared<std::uint64_t>();
    bool enabled_;
    std::shared_ptr<FlowCounter> common_;
    std::vector<std::shared_ptr<CounterBulk>> bulks_;
    std::size_t last_taken_ = 0, next_due_ = 0, due_ = 0;
};

/// Rules that share a counter may belong to different sums, so it has a part in each.
class SharedCounter final : public detail::CounterDriver {
public:
    std::shared_ptr<FlowCounter> part_in(CounterSum& sum, unsigned weight);
    flow::Hits hits(detail::ReadSince since) override;

private:
    std::map<std::pair<std::uint64_t, unsigned>, std::shared_ptr<FlowCounter>> parts_;
};

}  // namespace millrace::mlx5
