#include "sequence.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace millrace::capture {

namespace {

// So many doubtful numbers in a row are believed. Fewer will do if nothing can tell against them any more.
constexpr std::size_t enough_to_believe = 64, enough_at_last = 8;
// A leap to zero is a sender's restart, unless it is this short and so more likely a loss at the wrap.
constexpr std::uint64_t longest_gap_to_zero = 1024;
// More than a day at ten million packets a second.
constexpr std::uint64_t longest_gap = std::uint64_t{1} << 40;

}  // namespace

SequenceCounts& SequenceCounts::operator+=(const SequenceCounts& other) noexcept {
    gaps += other.gaps;
    missing += other.missing;
    late += other.late;
    repeated += other.repeated;
    restarts += other.restarts;
    stray += other.stray;
    return *this;
}

Sequence::Sequence(unsigned bytes, std::uint64_t step, const VerdictSink& sink)
    : sink_{sink},
      mask_{UINT64_MAX >> (64 - 8 * bytes)},
      step_{step},
      window_{std::min(longest_window, (mask_ / 4 + 1) / step)} {}

std::int64_t Sequence::difference(std::uint64_t from, std::uint64_t to) const noexcept {
    const std::uint64_t ahead = (to - from) & mask_;
    return static_cast<std::int64_t>(ahead <= mask_ / 2 ? ahead : ahead | ~mask_);
}

std::uint64_t Sequence::distance(std::uint64_t from, std::uint64_t to) const noexcept {
    return std::min((to - from) & mask_, (from - to) & mask_);
}

Sequence::Place Sequence::place_of(std::uint64_t number) const noexcept {
    const std::uint64_t away = distance(newest_, number), steps = away / step_;
    if (away % step_ != 0 || steps > longest_gap) return Place::elsewhere;
    if (difference(newest_, number) < 0) {
        if (steps > window_) return Place::elsewhere;
        return newest_position_ - steps <= first_position_ ? Place::at_start : Place::near;
    }
    if (number <= step_ && number < newest_ && steps > longest_gap_to_zero) return Place::elsewhere;
    return steps <= window_ ? Place::near : Place::far_ahead;
}

void Sequence::follow(std::uint64_t number) {
    if (!std::exchange(begun_, true)) return begin_run(number);
    if (!doubtful_.empty()) {
        const std::uint64_t from_run = distance(newest_, number), from_doubt = distance(doubtful_.back(), number);
        if (from_doubt < from_run || (from_doubt == from_run && doubtful_.size() >= enough_at_last)) {
            doubtful_.push_back(number);
            if (doubtful_.size() == enough_to_believe) believe_doubtful();
            return;
        }
        dismiss_doubtful();
    }
    place_of(number) == Place::near ? take(number) : doubtful_.push_back(number);
}

void Sequence::finish() {
    while (!doubtful_.empty()) {
        const Place place = place_of(doubtful_.front());
        const std::size_t enough = place == Place::far_ahead ? 1 : place == Place::elsewhere ? 2 : enough_at_last;
        doubtful_.size() >= enough ? believe_doubtful() : dismiss_doubtful();
    }
}

void Sequence::believe_doubtful() {
    const Place place = place_of(doubtful_.front());
    // A sender that begins again counts upwards.
    if (place == Place::at_start && difference(doubtful_.front(), doubtful_.back()) <= 0) return dismiss_doubtful();
    const std::vector<std::uint64_t> numbers = std::exchange(doubtful_, {});
    if (place == Place::far_ahead) {
        take(numbers.front());
    } else {
        ++counts_.restarts;
        begin_run(numbers.front());
    }
    for (std::size_t i = 1; i < numbers.size(); ++i) follow(numbers[i]);
}

void Sequence::dismiss_doubtful() {
    for (const std::uint64_t number : doubtful_) {
        if (const Place place = place_of(number); place == Place::near || place == Place::at_start) {
            take(number);
        } else {
            ++counts_.stray;
            tell({Verdict::Kind::stray, number});
        }
    }
    doubtful_.clear();
}

void Sequence::begin_run(std::uint64_t number) {
    newest_ = number;
    first_position_ = newest_position_ = 2 * longest_window;  // room for earlier ones that come late
    seen_.fill(0);
    mark(newest_position_);
    tell({Verdict::Kind::first_of_a_run, number, newest_position_});
}

void Sequence::take(std::uint64_t number) {
    const std::uint64_t steps = distance(newest_, number) / step_;
    const bool is_behind = difference(newest_, number) <= 0;
    const std::uint64_t position = is_behind ? newest_position_ - steps : newest_position_ + steps;
    tell({is_behind && seen(position) ? Verdict::Kind::repeated : Verdict::Kind::placed, number, position});
    if (is_behind) return look_back(position);
    newest_ = number;
    advance(steps);
}

void Sequence::advance(std::uint64_t steps) noexcept {
    counts_.missing += steps - 1;
    counts_.gaps += steps > 1;
    ++rises_;
    if (common_rise_ != 1) common_rise_ = std::gcd(common_rise_, steps);
    const std::uint64_t old_word = newest_position_ / 64;
    newest_position_ += steps;
    const std::uint64_t fresh_words = std::min<std::uint64_t>(newest_position_ / 64 - old_word, seen_.size());
    for (std::uint64_t i = 1; i <= fresh_words; ++i) seen_[(old_word + i) % seen_.size()] = 0;
    mark(newest_position_);
}

void Sequence::look_back(std::uint64_t position) noexcept {
    if (seen(position)) {
        ++counts_.repeated;
        return;
    }
    ++counts_.late;
    if (position < first_position_) {
        counts_.missing += first_position_ - position - 1;
        counts_.gaps += first_position_ - position > 1;
        first_position_ = position;
    } else {
        // It closes its gap, shortens it, or cuts it in two.
        --counts_.missing;
        counts_.gaps += 1 - int{seen(position - 1)} - int{seen(position + 1)};
    }
    mark(position);
}

bool Sequence::seen(std::uint64_t position) const noexcept {
    return (seen_[position / 64 % seen_.size()] >> position % 64 & 1) != 0;
}

void Sequence::mark(std::uint64_t position) noexcept {
    seen_[position / 64 % seen_.size()] |= std::uint64_t{1} << position % 64;
}

}  // namespace millrace::capture
