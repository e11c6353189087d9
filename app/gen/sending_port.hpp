#pragma once

#include <millrace/devices.hpp>

namespace millrace::gen {

/// Throws if the link does not come up.
Link wait_for_link(Port& port);
/// The MTU that frames of this size need, unless the port's is enough.
std::optional<unsigned> mtu_for(const Port& port, unsigned size);

/// A port with a send queue for each lane, and their pool. It takes no frames from the kernel.
class SendingPort {
public:
    struct Needs {
        unsigned lanes;
        unsigned largest_size;
        /// Then the rings are long, and the card tells when frames have left, if it can.
        bool paced;
    };

    /// The port is not yet configured.
    SendingPort(Eal& eal, Devices& devices, unsigned id, const Needs& needs);

    /// The frequency of the clock that stamps sent frames, for an Outlet.
    std::optional<std::uint64_t> send_clock() const;
    /// Has the card keep each of the first `used` queues to that rate, if it can; and otherwise lifts their limits.
    bool pace(unsigned used, double frames_per_second, double mean_size);

    const unsigned lanes;
    PacketPool pool;
    Port port;
    PortConfig config;
};

/// What to give the card for this rate; nothing if it cannot keep it.
std::optional<std::uint64_t> card_rate(const DeviceInfo& info, double frames_per_second, double mean_size);

}  // namespace millrace::gen
