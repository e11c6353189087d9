// The card's counts of what rules have taken. They need DevX.
#pragma once

#include <map>

#include <millrace/flow.hpp>

#include "devx/command.hpp"

namespace millrace::mlx5 {

class FlowCounter {
public:
    explicit FlowCounter(const Context& context);

    mlx5dv_devx_obj* get() const noexcept { return object_.get(); }
    flow::Hits read() const;

private:
    devx::Object object_;
};

/// Says that the driver goes on without the counters that it puts on rules by default.
void report_uncounted(const std::string& cause) noexcept;

/// The frames of many rules together. A rule has room for one counter, so those that count for themselves are added in.
class CounterSum {
public:
    CounterSum(const Context& context, bool enabled) : context_{context}, enabled_{enabled} {}
    CounterSum(const CounterSum&) = delete;
    CounterSum& operator=(const CounterSum&) = delete;

    bool enabled() const noexcept { return enabled_; }
    /// For a rule with no counter of its own. Null unless enabled, which it ceases to be if the card refuses one.
    std::shared_ptr<FlowCounter> common();
    void include(const std::shared_ptr<FlowCounter>& own);
    /// Once its rule is gone. One that was not included is ignored.
    void retire(const std::shared_ptr<FlowCounter>& own) noexcept;

    /// Makes every included counter due to be read.
    void outdate() noexcept { due_ = own_.size(); }
    /// Reads up to `most` of those that are due, with a firmware command for each. True once none is.
    bool read_due(std::size_t most);
    /// Reads the common counter, and takes the others as they were last read.
    std::uint64_t frames() const;

private:
    using Readings = std::map<std::shared_ptr<FlowCounter>, std::uint64_t>;

    void read(Readings::value_type& own);
    void read_last_time(Readings::iterator own);

    const Context& context_;
    bool enabled_;
    std::shared_ptr<FlowCounter> common_;
    Readings own_;
    Readings::iterator next_ = own_.end();
    std::size_t due_ = 0;
    std::uint64_t own_frames_ = 0;  // with those of retired counters
    bool some_overdue_ = false;     // have lost their rule, but could not be read a last time
};

}  // namespace millrace::mlx5
