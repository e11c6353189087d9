#include "board/cable.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "board/board.hpp"

namespace simcard {
namespace {

constexpr std::size_t preamble_and_gap = 20;
constexpr std::int64_t longest_hold = 50 * millisecond;

}  // namespace

void Cable::set(const CableSettings& settings) {
    settings_ = settings;
    perfect_ = settings == CableSettings{};
}

void Cable::pass(Port& from, Bytes frame, std::int64_t time) {
    Port& other = board().ports[from.peer];
    if (!other.inbound.push(frame, time)) from.drop(Drop::wire_full);
    other.wake_receiver();
}

void Cable::release(Port& from) {
    if (const std::size_t length = held_length_.exchange(0)) pass(from, {held_.data(), length}, last_arrival_);
}

void Cable::carry(Port& from, Bytes frame, std::int64_t time) {
    if (perfect_) return pass(from, frame, time);
    const std::lock_guard lock{mutex_};
    time = std::max(time != 0 ? time : instant(), last_departure_);
    double wait = 0;
    if (const double bytes_per_nanosecond = settings_.bits_per_second / 8 / second; bytes_per_nanosecond != 0) {
        waiting_bytes_ = std::max(0.0, waiting_bytes_ - bytes_per_nanosecond * (time - last_departure_));
        last_departure_ = time;
        if (waiting_bytes_ > settings_.buffer_bytes) return from.drop(Drop::cable_full);
        wait = waiting_bytes_ / bytes_per_nanosecond;
        waiting_bytes_ += std::max(frame.size(), min_frame) + fcs_length + preamble_and_gap;
    }
    // Each kind has its own phase, so that equal shares strike different frames.
    const auto strikes = [number = frames_++](double share, double phase) {
        return std::floor((number + 1) * share + phase) != std::floor(number * share + phase);
    };
    if (strikes(settings_.loss, 0.1)) return from.drop(Drop::cable_loss);
    std::vector<std::uint8_t> damaged;
    if (strikes(settings_.corrupt, 0.3)) {
        damaged.assign(frame.begin(), frame.end());
        damaged.back() ^= 1;
        frame = damaged;
    }
    last_arrival_ = std::max<std::int64_t>(last_arrival_, time + std::llround(wait + settings_.delay_nanoseconds));
    if (strikes(settings_.repeat, 0.5)) pass(from, frame, last_arrival_);
    if (strikes(settings_.reorder, 0.7) && held_length_ == 0) {
        std::ranges::copy(frame, held_.begin());
        held_length_ = frame.size();
        return;
    }
    pass(from, frame, last_arrival_);
    release(from);
}

bool Cable::release_overdue(Port& from) {
    if (held_length_.load(std::memory_order_relaxed) == 0) return false;
    const std::lock_guard lock{mutex_};
    if (instant() < last_arrival_ + longest_hold) return false;
    release(from);
    return true;
}

}  // namespace simcard
