#include "testpmd.hpp"

#include "output.hpp"
#include "report/configuration.hpp"
#include "report/losses.hpp"
#include "report/statistics.hpp"

namespace millrace::testpmd {

void Testpmd::start_forwarding(unsigned first_bursts) {
    const Layout layout = Layout::plan(eal, options, ports);
    if (const unsigned cores = options.forward.core_count(); layout.cores.size() < cores && !layout.cores.empty()) {
        log::user.notice("only {} of the {} cores have a queue to serve", layout.cores.size(), cores);
    }
    flockfile(stdout);  // so that verbose packets come after the layout
    const std::unique_ptr<FILE, void (*)(FILE*)> unlock{stdout, funlockfile};
    forwarding.start(layout, first_bursts);
    print_layout(*this, layout);
    print_queues(*this);
}

void Testpmd::stop_forwarding() {
    print("Telling cores to stop...\nWaiting for lcores to finish...");
    forwarding.stop();
    print_forward_statistics(*this);
    print_losses(forwarding);
    for (TestPort* port : ports.all()) print_losses(*port);
    print("\nDone.");
}

}  // namespace millrace::testpmd
