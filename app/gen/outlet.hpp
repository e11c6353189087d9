// A send queue, and the evidence of whether its frames left on time.
#pragma once

#include <deque>

#include <millrace/queue.hpp>

#include "frames.hpp"

namespace millrace::gen {

/// How far ahead of their time frames go to a card that paces them, so that it does not run dry if the core is held up.
inline constexpr double lead_seconds = 0.2;

/// One frame that left. Both times are in seconds, each from a start of its own.
struct Passage {
    std::uint64_t number = 0;
    double planned = 0, actual = 0;
};

struct Timeline {
    void note(const Passage& passage) noexcept;
    double planned_seconds() const noexcept { return last.planned - first.planned; }
    double actual_seconds() const noexcept { return last.actual - first.actual; }
    /// 0 unless two frames have left.
    double frames_per_second() const noexcept;
    /// Whether it took no more than 1% longer than planned, beyond what the clock can tell.
    bool kept_time(double clock_error) const noexcept {
        return actual_seconds() <= planned_seconds() * 1.01 + clock_error;
    }

    bool begun = false;
    Passage first{}, last{};
    double worst_lag = 0;
};

class Outlet {
public:
    /// With the frequency of the port's clock, the times are the card's. Otherwise they are when the queue took a
    /// frame.
    Outlet(TxQueue queue, std::optional<std::uint64_t> ticks_per_second)
        : queue_{queue}, ticks_per_second_{ticks_per_second} {}
    Outlet(const Outlet&) = delete;
    Outlet& operator=(const Outlet&) = delete;
    ~Outlet() { take_back(); }

    bool has_room() const noexcept { return first_ == last_; }
    /// While it has room: fill the start of this, mark() some, and give() so many.
    std::span<Mbuf*> room() noexcept { return packets_; }
    void mark(unsigned place, double planned);
    void give(unsigned count) noexcept {
        first_ = 0;
        last_ = count;
    }

    /// Returns how many the queue took.
    unsigned send() {
        const unsigned count = has_room() ? 0 : queue_.send({packets_ + first_, last_ - first_});
        first_ += count;
        taken_ += count;
        if (!marks_.empty()) note_passages();
        return count;
    }
    std::uint64_t taken() const noexcept { return taken_; }
    /// Frees what the queue has not taken. Call it until it is true: all has left, or the queue is stuck.
    bool drain();
    /// So that the pool gets back the packets that have left.
    void reclaim() const noexcept { queue_.cleanup({}); }

    Timeline timeline;
    /// Gets the number of each marked frame, and the card's time for it.
    std::function<void(std::uint64_t number, std::uint64_t ticks)> on_card_time;

private:
    void note_passages();
    void take_back() noexcept;

    const TxQueue queue_;
    const std::optional<std::uint64_t> ticks_per_second_;
    unsigned first_ = 0, last_ = 0;
    std::uint64_t taken_ = 0, marks_done_ = 0, first_ticks_ = 0;
    std::deque<Passage> marks_;
    std::size_t left_in_drain_ = 0;
    double drain_deadline_ = 0;
    Mbuf* packets_[Frames::most_at_once];
};

}  // namespace millrace::gen
