// The card's counts of what rules have taken. They need DevX.
#pragma once

#include <set>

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

/// The frames of many rules together. A rule has room for one counter, so those that count for themselves are added in.
class Tally {
public:
    Tally(const Context& context, bool enabled) : context_{context}, enabled_{enabled} {}

    bool enabled() const noexcept { return enabled_; }
    /// For a rule with no counter of its own. Null unless enabled.
    std::shared_ptr<FlowCounter> common();
    void include(const std::shared_ptr<FlowCounter>& own);
    /// Once its rule is gone. One that was not included is ignored.
    void retire(const std::shared_ptr<FlowCounter>& own) noexcept;
    /// Takes a firmware command for each counter.
    std::uint64_t frames() const;

private:
    const Context& context_;
    const bool enabled_;
    std::shared_ptr<FlowCounter> common_;
    std::set<std::shared_ptr<FlowCounter>> own_;
    std::uint64_t retired_ = 0;
    bool some_overdue_ = false;  // have lost their rule, but could not be read a last time
};

}  // namespace millrace::mlx5
