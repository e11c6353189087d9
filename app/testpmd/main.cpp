// millrace-testpmd: starts the ports, forwards until told to stop, and reports.
#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

#include <millrace/detail/file_descriptor.hpp>

#include "forwarding.hpp"
#include "statistics.hpp"

namespace millrace::testpmd {

namespace {

using detail::FileDescriptor;
using std::chrono::steady_clock;

// Must come before any thread is started, so that all of them leave these signals to the descriptor.
FileDescriptor catch_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction inherited {};
        sigaction(number, nullptr, &inherited);
        if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);  // as under nohup
    }
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return FileDescriptor{signalfd(-1, &signals, SFD_CLOEXEC)};
}

void wait_for_enter(int signals) {
    print("Press enter to exit");
    pollfd sources[] = {{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    while (poll(sources, std::size(sources), -1) < 0 && errno == EINTR) {
    }
    char line[256];
    if (sources[0].revents == 0) std::ignore = read(STDIN_FILENO, line, sizeof line);
}

void show_statistics_until_signal(int signals, std::span<const Port> ports, std::chrono::duration<double> period) {
    PortStatistics statistics;
    pollfd source{signals, POLLIN, 0};
    for (auto next = steady_clock::now(); source.revents == 0;) {
        statistics.print_all(ports);
        next = std::max(next + std::chrono::ceil<steady_clock::duration>(period), steady_clock::now());
        const auto pause = std::chrono::ceil<std::chrono::milliseconds>(next - steady_clock::now());
        poll(&source, 1, std::max(static_cast<int>(pause.count()), 0));
    }
}

void report(unsigned port, const PortEvent& event) {
    if (event.kind == PortEvent::Kind::link_up || event.kind == PortEvent::Kind::link_down) {
        print("\nPort {}: link state change event: {}", port, event.kind == PortEvent::Kind::link_up ? "up" : "down");
    }
    if (event.kind != PortEvent::Kind::removed) return;
    print("\nPort {}: device removal event", port);
    kill(getpid(), SIGTERM);
}

void check_cores(const Eal& eal, const Options& options) {
    if (options.cores <= eal.worker_count()) return;
    throw Error{EINVAL, format("--nb-cores={} is more than the {} that can forward", options.cores, eal.worker_count()),
                format("give -l {} lcores, as the first does not forward", options.cores + 1)};
}

int run(int argc, char** argv) {
    const FileDescriptor signals = catch_signals();
    const EalConfig config = EalConfig::parse(argc, argv, options_help());
    const Options options = parse_options(config.app_arguments);
    if (options.help) return std::fputs(options_help().c_str(), stdout) < 0 ? 1 : 0;
    Eal eal{config};
    check_cores(eal, options);

    Ports ports{eal, options, report};
    Forwarding forwarding{eal, options, ports};
    print("No commandline core given, start packet forwarding");
    forwarding.print_layout();
    forwarding.run([&] {
        if (!options.stats_period) return wait_for_enter(signals.get());
        show_statistics_until_signal(signals.get(), ports.all(), *options.stats_period);
    });
    print_forward_statistics(ports.all(), forwarding.streams());
    print("\nDone.");

    const bool removed = std::ranges::any_of(ports.all(), &Port::removed);
    ports.close();
    print("\nBye...");
    return removed ? 1 : 0;
}

}  // namespace

}  // namespace millrace::testpmd

int main(int argc, char** argv) try {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    return millrace::testpmd::run(argc, argv);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
