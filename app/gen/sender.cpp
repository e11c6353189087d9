#include "sender.hpp"

#include <thread>

#include "wire.hpp"

namespace millrace::gen {

void rest_for(double seconds) {
    constexpr double wake_up = 0.001, longest = 0.02;
    if (seconds > wake_up)
        std::this_thread::sleep_for(std::chrono::duration<double>{std::min(seconds - wake_up, longest)});
}

Sender::Sender(Outlet& outlet, PacketPool& pool, const Frames& frames, const Plan& plan, Finisher finisher)
    : outlet_{outlet},
      pool_{pool},
      frames_{frames},
      plan_{plan},
      finisher_{std::move(finisher)},
      bits_per_second_{plan.frames_per_second * 8 * (frames.mean_size() - fcs_bytes)} {}

// The card spaces frames by their length.
double Sender::planned(std::uint64_t frame) const noexcept {
    if (!plan_.card_paces) return frame / plan_.frames_per_second;
    const std::uint64_t bytes =
        frames_.bytes_before(plan_.first + frame) - frames_.bytes_before(plan_.first) - frame * fcs_bytes;
    return 8.0 * bytes / bits_per_second_;
}

unsigned Sender::frames_due(unsigned most) noexcept {
    const double present = now();
    if (start_ == 0) start_ = present;
    const double due =
        (present - start_ + (plan_.card_paces ? lead_seconds : 0)) * plan_.frames_per_second + 1 - outlet_.taken();
    if (due > Frames::most_at_once && !plan_.catches_up && !plan_.card_paces)
        start_ += (due - Frames::most_at_once) / plan_.frames_per_second;
    return std::clamp<double>(due, 0, most);
}

unsigned Sender::turn() {
    if (!outlet_.has_room()) return outlet_.send();
    const std::uint64_t made = outlet_.taken();
    unsigned count = std::min<std::uint64_t>(Frames::most_at_once, plan_.count - made);
    if (plan_.frames_per_second != 0) count = frames_due(count);
    const std::span packets = outlet_.room().first(count);
    if (count == 0) return outlet_.send();
    if (!pool_.get_bulk(packets)) {
        outlet_.reclaim();
        return 0;
    }
    frames_.fill(packets, plan_.first + made);
    if (finisher_) finisher_(packets, made);
    while (plan_.frames_per_second != 0 && next_mark_ < made + count) {
        outlet_.mark(next_mark_ - made, planned(next_mark_));
        next_mark_ =
            next_mark_ == plan_.count - 1 ? UINT64_MAX : std::min(next_mark_ + plan_.marks_apart, plan_.count - 1);
    }
    outlet_.give(count);
    return outlet_.send();
}

// A card that paces has thousands of frames in hand, or all of its lead.
double Sender::rest() const noexcept {
    if (plan_.frames_per_second == 0) return 0;
    if (plan_.card_paces) return std::min(lead_seconds / 64, 256 / plan_.frames_per_second);
    return start_ + planned(outlet_.taken()) - now();
}

}  // namespace millrace::gen
