// All that a command can act on.
#pragma once

#include "console/input.hpp"
#include "flow/settings.hpp"
#include "forwarding.hpp"

namespace millrace::testpmd {

struct Testpmd {
    Testpmd(Eal& its_eal, Options its_options, Input& its_input)
        : eal{its_eal}, options{std::move(its_options)}, input{its_input} {}

    /// With the layout before, and the statistics after.
    void start_forwarding(unsigned first_bursts);
    void stop_forwarding();
    /// Waits, short of a signal, until the capture files that are being forwarded have been read to their ends.
    void finish_files();

    bool ending() { return quit || input.signalled(); }

    Eal& eal;
    Options options;
    Input& input;
    /// Why the run, which has gone on, will end with status 1.
    std::vector<std::string> failures;
    Ports ports{eal, options, failures};
    Runner runner{eal};
    Forwarding forwarding{options, ports, runner};
    FlowSettings flow_settings;
    unsigned script_depth = 0;
    bool quit = false;
};

}  // namespace millrace::testpmd
