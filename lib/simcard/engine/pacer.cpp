#include "engine/pacer.hpp"

#include <utility>

#include "board/board.hpp"
#include "engine/clock.hpp"

namespace simcard {

void Pacer::set_rate(std::uint32_t kilobits_per_second) {
    kilobits_per_second_ = kilobits_per_second;
    free_at_ = instant();
    remainder_ = 0;
}

void Pacer::wake() {
    const std::int64_t present = instant();
    if (free_at_ >= present) return;
    free_at_ = present;
    remainder_ = 0;
}

std::optional<std::int64_t> Pacer::admit(std::size_t bytes, std::int64_t present) {
    if (kilobits_per_second_ == 0)
        return std::exchange(has_waited_, false) ? free_at_ : free_at_ = std::max(free_at_, present);
    if (free_at_ > std::min(instant(), end_of_turn)) {
        due = free_at_;
        return std::nullopt;
    }
    remainder_ += 8 * std::max(bytes, min_frame) * millisecond;
    const auto duration = static_cast<std::int64_t>(remainder_ / kilobits_per_second_);
    remainder_ %= kilobits_per_second_;
    return std::exchange(free_at_, free_at_ + duration);
}

void Pacer::wait_for(std::uint64_t value, std::uint64_t mask, bool real_time) {
    const auto linear = [real_time](__uint128_t stamp) {
        return real_time ? (stamp >> 32) * second + (stamp & 0xffffffff) : stamp;
    };
    const auto nanoseconds = [real_time](__uint128_t ticks) {
        return static_cast<std::int64_t>(
            std::min<__uint128_t>(real_time ? ticks : ticks * millisecond / model().clock_khz, INT64_MAX / 2));
    };
    const std::int64_t present = instant();
    const __uint128_t period = linear(__uint128_t{mask} + 1);
    const __uint128_t ahead =
        (linear(value & mask) + period - linear(clock::timestamp(present, real_time) & mask)) % period;
    if (ahead != 0 && ahead <= period / 2) {
        due = present + nanoseconds(ahead - 1) + 1;
        return;
    }
    free_at_ = std::max(free_at_, present - nanoseconds((period - ahead) % period));
    has_waited_ = true;
}

}  // namespace simcard
