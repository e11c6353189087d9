// Which lcore forwards from which queue to which.
#pragma once

#include "ports.hpp"

namespace millrace::testpmd {

struct Layout {
    struct Route {
        Stream::End from;
        Stream::End to;
        bool can_send;
    };
    struct Core {
        unsigned lcore;
        std::vector<Route> routes;
    };

    /// Throws an Error if the options name what is not there, or the mode lacks its queues.
    static Layout plan(const Eal& eal, const Options& options, Ports& ports);

    std::size_t route_count() const;
    bool sends_on(Stream::End queue) const;

    std::vector<unsigned> ports;
    std::vector<Core> cores;
};

/// All the lcores that may forward, in the order in which they are used. Throws an Error if the options ask for more.
std::vector<unsigned> forwarding_lcores(const Eal& eal, const ForwardOptions& options);
std::vector<unsigned> forwarding_ports(const ForwardOptions& options, Ports& ports);

}  // namespace millrace::testpmd
