#include "outlet.hpp"

#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double drain_patience = 1 + lead_seconds;

}  // namespace

void Timeline::note(const Passage& passage) noexcept {
    if (!std::exchange(begun, true)) first = passage;
    last = passage;
    worst_lag = std::max(worst_lag, actual_seconds() - planned_seconds());
}

double Timeline::frames_per_second() const noexcept {
    return actual_seconds() > 0 ? (last.number - first.number) / actual_seconds() : 0;
}

void Outlet::mark(unsigned place, double planned) {
    if (ticks_per_second_) packets_[place]->ol_flags |= tx_flag::report_time;
    marks_.push_back({taken_ + place, planned});
}

void Outlet::note_passages() {
    if (!ticks_per_second_) {
        for (; !marks_.empty() && marks_.front().number < taken_; marks_.pop_front())
            timeline.note({marks_.front().number, marks_.front().planned, now()});
        return;
    }
    SendTime times[Frames::most_at_once];
    for (const SendTime& time : std::span{times, queue_.take_send_times(times)}) {
        for (; marks_done_ < time.number; ++marks_done_) marks_.pop_front();  // those were dropped
        if (!timeline.begun) first_ticks_ = time.ticks;
        const Passage& mark = marks_.front();
        timeline.note({mark.number, mark.planned,
                       static_cast<double>(static_cast<std::int64_t>(time.ticks - first_ticks_)) / *ticks_per_second_});
        if (on_card_time) on_card_time(mark.number, time.ticks);
        marks_.pop_front();
        ++marks_done_;
    }
}

void Outlet::take_back() noexcept {
    free_packets({packets_ + first_, last_ - first_});
    last_ = first_;
    while (!marks_.empty() && marks_.back().number >= taken_) marks_.pop_back();
}

bool Outlet::drain() {
    take_back();
    reclaim();
    note_passages();
    const std::size_t left = queue_.in_flight() + marks_.size();
    if (std::exchange(left_in_drain_, left) != left) drain_deadline_ = now() + drain_patience;
    return left == 0 || now() > drain_deadline_;
}

}  // namespace millrace::gen
