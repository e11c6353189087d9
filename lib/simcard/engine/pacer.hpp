// Holds a send queue back, for its rate limit or for a descriptor that waits on time. It keeps the exact times of such
// frames, however late the card's thread comes to them.
#pragma once

#include <optional>

#include "packet/headers.hpp"

namespace simcard {

class Pacer {
public:
    /// 0 for no limit.
    void set_rate(std::uint32_t kilobits_per_second);
    bool has_rate() const { return kilobits_per_second_ != 0; }
    /// What a frame that no rate holds must come after. It may have been posted since the card's round began.
    std::int64_t unpaced_since() const { return has_rate() ? 0 : free_at_; }
    /// A queue earns nothing while it is idle, or held up by the wire.
    void wake();
    /// When a frame leaves, which is then charged for; nothing if not yet. One that nothing holds leaves at `present`.
    std::optional<std::int64_t> admit(std::size_t bytes, std::int64_t present);
    /// Until the clock has reached `value`. They are compared within `mask`, in half of whose range it is ahead.
    void wait_for(std::uint64_t value, std::uint64_t mask, bool real_time);

    /// When the last refusal ends, by instant().
    std::optional<std::int64_t> due;
    /// When another queue is due. A late thread must still put the frames of all queues on the wire in order of time.
    std::int64_t end_of_turn = INT64_MAX;

private:
    std::uint32_t kilobits_per_second_ = 0;
    std::int64_t free_at_ = 0;
    std::uint64_t remainder_ = 0;  // of a nanosecond, times the rate
    bool has_waited_ = false;
};

}  // namespace simcard
