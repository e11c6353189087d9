// Makes frames and sends them on one queue, at a steady rate.
#pragma once

#include "outlet.hpp"

namespace millrace::gen {

class Sender {
public:
    struct Plan {
        /// The number of the first frame, among the Frames.
        std::uint64_t first = 0;
        std::uint64_t count = UINT64_MAX;
        /// 0 for as fast as it can.
        double frames_per_second = 0;
        bool card_paces = false;
        /// Without this, time that the core has lost is lost, and makes no burst.
        bool catches_up = true;
        /// The time of each so manyth frame is noted, and of the last.
        std::uint64_t marks_apart = 1;
    };
    /// Gets each burst before it is sent, and how many frames came before it.
    using Finisher = std::function<void(std::span<Mbuf* const>, std::uint64_t)>;

    Sender(Outlet& outlet, PacketPool& pool, const Frames& frames, const Plan& plan, Finisher finisher = {});

    /// Returns how many frames the queue took.
    unsigned turn();
    bool done() const noexcept { return outlet_.taken() == plan_.count; }
    /// After a turn that sent nothing: for how many seconds no other is needed.
    double rest() const noexcept;

private:
    double planned(std::uint64_t frame) const noexcept;
    unsigned frames_due(unsigned most) noexcept;

    Outlet& outlet_;
    PacketPool& pool_;
    const Frames& frames_;
    const Plan plan_;
    const Finisher finisher_;
    const double bits_per_second_;
    double start_ = 0;
    std::uint64_t next_mark_ = 0;
};

/// Sleeps for a little less than so long, if that is long enough to be worth it, and never for long.
void rest_for(double seconds);

}  // namespace millrace::gen
