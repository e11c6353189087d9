// millrace-testpmd: starts the ports, forwards or takes commands until told to end, and reports.
#include <millrace/detail/text.hpp>

#include "console/interpreter.hpp"
#include "output.hpp"
#include "report/statistics.hpp"
#include "testpmd.hpp"

namespace millrace::testpmd {

namespace {

using Scripts = std::vector<std::vector<ScriptLine>>;

/// One address a line, for port 0 and up.
std::vector<MacAddress> read_peers(const std::string& path) {
    std::vector<MacAddress> peers;
    for (const ScriptLine& line : read_script(path)) {
        try {
            peers.push_back(MacAddress::parse(detail::join(split_words(line.text), " ")));
        } catch (const Error& error) {
            throw Error{EINVAL, format("{}:{}: {}", path, line.number, error.cause()), error.remedy()};
        }
    }
    if (peers.empty()) throw Error{EINVAL, format("{} holds no address", path), "give one a line, for port 0 and up"};
    return peers;
}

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
    if (options.interactive) {
        run_prompt(testpmd);
    } else if (options.report.period) {
        testpmd.input.sleep_until(Clock::time_point::max());
    } else {
        print("Press enter to exit");
        testpmd.input.read();
    }
    if (testpmd.input.ended() && !testpmd.quit) testpmd.finish_files();
}

int run(int argc, char** argv) {
    Input input;
    const EalConfig config = EalConfig::parse(argc, argv, options_help());
    Options options = parse_options(config.app_arguments);
    if (options.help) {
        write_text(options_help());
        return 0;
    }
    if (options.report.json) keep_standard_output_for_json();
    Scripts scripts;
    for (const std::string& path : options.command_files) scripts.push_back(read_script(path));
    if (options.peers_file) options.forward.listed_peers = read_peers(*options.peers_file);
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

    testpmd.ports.shut_down();
    print("\nBye...");
    for (const std::string& failure : testpmd.failures) log::error("{}", failure);
    return testpmd.failures.empty() ? 0 : 1;
}

}  // namespace

}  // namespace millrace::testpmd

int main(int argc, char** argv) try {
    const int status = millrace::testpmd::run(argc, argv);
    millrace::testpmd::check_output();
    return status;
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
