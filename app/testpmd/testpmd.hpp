// All that a command can act on.
#pragma once

#include "console/input.hpp"
#include "forwarding.hpp"

namespace millrace::testpmd {

struct Testpmd {
    Testpmd(Eal& its_eal, Options its_options, Input& its_input)
        : eal{its_eal}, options{std::move(its_options)}, input{its_input} {}

    /// With the layout before, and the statistics after.
    void start_forwarding(unsigned first_bursts);
    void stop_forwarding();

    bool ending() { return quit || input.signalled(); }

    Eal& eal;
    Options options;
    Input& input;
    Ports ports{eal, options};
    Runner runner{eal};
    Forwarding forwarding{options, ports, runner};
    unsigned script_depth = 0;
    bool quit = false;
};

}  // namespace millrace::testpmd
