// Holds a send queue back, for its rate limit or for a descriptor that waits on time.
#pragma once

#include <optional>

#include "packet/headers.hpp"

namespace simcard {

class Pacer {
public:
    /// 0 for no limit.
    void set_rate(std::uint32_t kilobits_per_second);
    /// A queue earns nothing while it is idle.
    void wake();
    /// Whether a frame may go now. If so, it is charged for.
    bool admits(std::size_t bytes) { return kilobits_per_second_ == 0 || charge(bytes); }
    /// Whether the clock has reached `value`. They are compared within `mask`, in half of whose range it is ahead.
    bool has_reached(std::uint64_t value, std::uint64_t mask, bool real_time);

    /// When the last refusal ends, by clock::instant().
    std::optional<std::int64_t> due;

private:
    bool charge(std::size_t bytes);

    std::uint32_t kilobits_per_second_ = 0;
    std::int64_t free_at_ = 0;
    std::uint64_t remainder_ = 0;  // of a nanosecond, times the rate
};

}  // namespace simcard
