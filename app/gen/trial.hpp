// One trial of RFC 2544: frames of one size go through the device at one rate, and are counted as they come back.
//
// Each worker is a lane with its own UDP port. It sends on one queue, and a rule brings its frames back to it.
#pragma once

#include "report.hpp"
#include "sending_port.hpp"

namespace millrace::gen {

/// In seconds.
struct Latency {
    std::size_t samples;
    double least, median, percentile_99, percentile_99_9, most;
};

struct Trial {
    /// What the device did not deliver whole.
    std::uint64_t failed() const noexcept { return lost + corrupt; }

    unsigned size;
    double asked, offered = 0;  ///< frames a second
    bool card_paces = false, rate_reached = true, paused = false;
    std::uint64_t sent = 0, good = 0, lost = 0, corrupt = 0, reordered = 0, repeated = 0;
    /// They came back, and our own port had no room for them.
    std::uint64_t missed_by_us = 0;
    std::optional<Latency> latency{};
};

class Tester {
public:
    Tester(Eal& eal, Devices& devices, const Options& options, Report& report);

    /// Throws unless a frame of this size comes back.
    void probe(unsigned size);
    /// After Ctrl-C it has not had its full length.
    Trial run(unsigned size, double frames_per_second, double seconds) {
        return run(size, frames_per_second, seconds, false);
    }

    const Port& sender() const noexcept { return out_.port; }
    const Port& receiver() const noexcept { return other_ ? *other_ : out_.port; }
    /// Why there is no latency; null if there is.
    const char* lack_of_clock() const;

    Link link, receiver_link;
    Addresses addresses;

private:
    class Lane;

    Port& in() noexcept { return other_ ? *other_ : out_.port; }
    void configure();
    void restart();
    void announce_receiver();
    Trial run(unsigned size, double frames_per_second, double seconds, bool is_probe);
    void count_at_the_ports(Trial& trial);

    Eal& eal_;
    const Options& options_;
    Report& report_;
    std::optional<PacketPool> receive_pool_;
    SendingPort out_;
    std::optional<Port> other_;
    std::uint16_t trial_number_;
    double round_trip_ = 0;
};

}  // namespace millrace::gen
