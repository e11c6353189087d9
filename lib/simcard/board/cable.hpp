// One direction of an imperfect cable. It works on the frames' own times, so a busy machine does not change what it
// does.
#pragma once

#include <array>

#include "board/frame_queue.hpp"

namespace simcard {

struct Port;

struct CableSettings {
    /// With each frame's FCS, preamble and gap; 0 for no limit.
    double bits_per_second = 0;
    /// Counted in the same way: what may wait for its turn.
    double buffer_bytes = 16384;
    double delay_nanoseconds = 0;
    /// Shares of the frames, evenly spaced.
    double loss = 0, corrupt = 0, repeat = 0, reorder = 0;

    bool operator==(const CableSettings&) const = default;
};

class Cable {
public:
    void set(const CableSettings& settings);
    /// Takes a frame that leaves `from` at `time` to that port's peer.
    void carry(Port& from, Bytes frame, std::int64_t time);
    /// A frame waits to be overtaken only for so long. True if one has now gone on.
    bool release_overdue(Port& from);

private:
    void pass(Port& from, Bytes frame, std::int64_t time);
    void release(Port& from);

    CableSettings settings_;
    bool perfect_ = true;
    SharedMutex mutex_;
    std::int64_t last_departure_ = 0, last_arrival_ = 0;
    double waiting_bytes_ = 0;
    std::uint64_t frames_ = 0;
    std::atomic<std::size_t> held_length_{0};
    std::array<std::uint8_t, max_frame> held_;
};

}  // namespace simcard
