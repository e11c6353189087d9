// millrace-testpmd: starts the ports, forwards or takes commands until told to end, and reports.
#include "console/interpreter.hpp"
#include "output.hpp"
#include "report/statistics.hpp"
#include "testpmd.hpp"

namespace millrace::testpmd {

namespace {

using Scripts = std::vector<std::vector<ScriptLine>>;

void converse(Testpmd& testpmd, const Scripts& scripts) {
    const Options& options = testpmd.options;
    for (std::size_t i = 0; i < scripts.size(); ++i) run_script(testpmd, options.command_files[i], scripts[i]);
    if (testpmd.ending()) return;
    if ((!options.interactive || options.auto_start) && !testpmd.forwarding.running()) {
        print("{}", options.interactive ? "Start automatic packet forwarding"
                                        : "No commandline core given, start packet forwarding");
        testpmd.start_forwarding(options.tx_first ? 1 : 0);
    }
    if (options.report.period) {
        testpmd.input.every(std::chrono::ceil<Clock::duration>(*options.report.period),
                            [&] { print_periodic_statistics(testpmd); });
    }
    if (options.interactive) return run_prompt(testpmd);
    if (options.report.period) return testpmd.input.sleep_until(Clock::time_point::max());
    print("Press enter to exit");
    testpmd.input.read();
}

int run(int argc, char** argv) {
    Input input;
    const EalConfig config = EalConfig::parse(argc, argv, options_help());
    const Options options = parse_options(config.app_arguments);
    if (options.help) return std::fputs(options_help().c_str(), stdout) < 0 ? 1 : 0;
    if (options.report.json) keep_standard_output_for_json();
    Scripts scripts;
    for (const std::string& path : options.command_files) scripts.push_back(read_script(path));
    Eal eal{config};
    forwarding_lcores(eal, options.forward);

    if (options.interactive) print("Interactive-mode selected");
    if (options.forward.mode != &io_mode) print("Set {} packet forwarding mode", options.forward.mode->name);
    Testpmd testpmd{eal, options, input};
    forwarding_ports(options.forward, testpmd.ports);
    if (options.port.start) testpmd.ports.start(testpmd.ports.all());
    testpmd.runner.host([&] {
        try {
            converse(testpmd, scripts);
        } catch (...) {
            testpmd.forwarding.stop();
            throw;
        }
        if (testpmd.forwarding.running()) testpmd.stop_forwarding();
    });

    const bool removed = std::ranges::any_of(testpmd.ports.all(), &Port::removed);
    testpmd.ports.shut_down();
    print("\nBye...");
    if (testpmd.ports.file_failed())
        throw Error{EIO, "a capture file was not read or written to its end", "see the warning above"};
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
