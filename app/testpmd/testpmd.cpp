#include "testpmd.hpp"

#include <filesystem>

#include "output.hpp"
#include "report/configuration.hpp"
#include "report/losses.hpp"
#include "report/statistics.hpp"

namespace millrace::testpmd {

namespace {

using namespace std::chrono_literals;

void warn_of_idle_files(const Layout& layout, Ports& ports, bool sends) {
    for (const TestPort* port : ports.all()) {
        for (const auto& [queue, path] : port->files(Direction::tx)) {
            if (sends && layout.sends_on({port->id(), queue})) continue;
            log::user.warning("nothing is forwarded to {}, which is send queue {} of port {}", path, queue, port->id());
        }
    }
}

}  // namespace

void Testpmd::start_forwarding(unsigned first_bursts) {
    const Layout layout = Layout::plan(eal, options, ports);
    if (const unsigned cores = options.forward.core_count(); layout.cores.size() < cores && !layout.cores.empty()) {
        log::user.notice("only {} of the {} cores have a queue to serve", layout.cores.size(), cores);
    }
    warn_of_idle_files(layout, ports, options.forward.mode->sends != Mode::Sends::nothing || first_bursts != 0);
    flockfile(stdout);  // so that verbose packets come after the layout
    const std::unique_ptr<FILE, void (*)(FILE*)> unlock{stdout, funlockfile};
    forwarding.start(layout, first_bursts);
    print_layout(*this, layout);
    print_queues(*this);
}

void Testpmd::stop_forwarding() {
    print("Telling cores to stop...\nWaiting for lcores to finish...");
    if (options.forward.flush_rx) forwarding.take_back_first_bursts();
    forwarding.stop();
    print_forward_statistics(*this);
    print_losses(forwarding);
    for (TestPort* port : ports.all()) print_losses(*port);
    print("\nDone.");
}

void Testpmd::finish_files() {
    if (!forwarding.running() || !forwarding.mode().receives) return;
    Ports::Selection readers;
    bool from_pipe = false;  // whose writer may pause for any time
    for (TestPort* port : ports.all()) {
        const auto files = port->files(Direction::rx);
        if (files.empty() || !forwarding.uses(port->id())) continue;
        readers.push_back(port);
        for (const auto& [queue, path] : files) from_pipe |= std::filesystem::is_fifo(path);
    }
    if (readers.empty()) return;
    std::uint64_t taken = 0;
    for (auto progress = Clock::now(); !input.signalled() && std::ranges::any_of(readers, &Port::input_remains);) {
        input.sleep_until(Clock::now() + 5ms);
        std::uint64_t now = 0;
        for (const TestPort* port : readers) now += port->stats().rx.packets + port->stats().rx.errors();
        if (std::exchange(taken, now) != now || from_pipe) progress = Clock::now();
        if (Clock::now() - progress < 5s) continue;
        failures.emplace_back(
            "forwarding came to a halt before the end of a capture file; "
            "check that every queue is started, and that the sending port's frames can leave");
        return;
    }
    forwarding.wait_for_quiet();
}

}  // namespace millrace::testpmd
