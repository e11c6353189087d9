// The ports under test, and the pool behind them.
#pragma once

#include "options.hpp"

namespace millrace::testpmd {

class Ports {
public:
    /// Finds the devices, sizes the pool for them, and starts them all.
    Ports(Eal& eal, const Options& options, const std::function<void(unsigned, const PortEvent&)>& on_event);

    std::span<Port> all() noexcept { return ports_; }
    PacketPool& pool() noexcept { return *pool_; }
    /// Stops and closes them, saying so.
    void close();

private:
    std::optional<PacketPool> pool_;
    std::vector<Port> ports_;
};

}  // namespace millrace::testpmd
