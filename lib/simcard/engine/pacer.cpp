#include "engine/pacer.hpp"

#include "board/board.hpp"
#include "engine/clock.hpp"

namespace simcard {

void Pacer::set_rate(std::uint32_t kilobits_per_second) {
    kilobits_per_second_ = kilobits_per_second;
    free_at_ = clock::instant();
    remainder_ = 0;
}

void Pacer::wake() {
    if (kilobits_per_second_ == 0 || free_at_ >= clock::instant()) return;
    free_at_ = clock::instant();
    remainder_ = 0;
}

bool Pacer::charge(std::size_t bytes) {
    if (free_at_ > clock::instant()) {
        due = free_at_;
        return false;
    }
    remainder_ += 8 * std::max(bytes, min_frame) * millisecond;
    free_at_ += static_cast<std::int64_t>(remainder_ / kilobits_per_second_);
    remainder_ %= kilobits_per_second_;
    return true;
}

bool Pacer::has_reached(std::uint64_t value, std::uint64_t mask, bool real_time) {
    const auto linear = [real_time](__uint128_t stamp) {
        return real_time ? (stamp >> 32) * second + (stamp & 0xffffffff) : stamp;
    };
    const std::int64_t instant = clock::instant();
    const __uint128_t period = linear(__uint128_t{mask} + 1);
    const __uint128_t ahead =
        (linear(value & mask) + period - linear(clock::timestamp(instant, real_time) & mask)) % period;
    if (ahead == 0 || ahead > period / 2) {
        wake();
        return true;
    }
    const __uint128_t nanoseconds = real_time ? ahead : (ahead - 1) * millisecond / model().clock_khz + 1;
    due = instant + static_cast<std::int64_t>(std::min<__uint128_t>(nanoseconds, INT64_MAX / 2));
    return false;
}

}  // namespace simcard
