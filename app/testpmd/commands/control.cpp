// Starting, stopping, scripts and help.
#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "console/interpreter.hpp"
#include "report/top.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

constexpr unsigned deepest_script = 16;

Clock::duration seconds(std::string_view what, std::string_view text) {
    return std::chrono::ceil<Clock::duration>(parse_seconds(what, text));
}

// As in DPDK, starting twice or stopping twice is no error.
void start(Testpmd& testpmd, unsigned first_bursts) {
    if (testpmd.forwarding.running()) return print("Packet forwarding already started");
    testpmd.start_forwarding(first_bursts);
}

void stop(Testpmd& testpmd, Args /*unused*/) {
    if (!testpmd.forwarding.running()) return print("Packet forwarding not started");
    testpmd.stop_forwarding();
}

void load(Testpmd& testpmd, Args args) {
    if (testpmd.script_depth == deepest_script) {
        throw Error{ELOOP, format("files are loaded {} deep", deepest_script), "does one load itself?"};
    }
    const std::string path{args[1]};
    ++testpmd.script_depth;
    const auto leave = [](unsigned* depth) { --*depth; };
    const std::unique_ptr<unsigned, decltype(leave)> nested{&testpmd.script_depth, leave};
    run_script(testpmd, path, read_script(path), args[0] == "load_echo");
}

/// DPDK's sections of help, and the first words of the commands in each.
const std::map<std::string_view, std::string_view> sections{
    {"control", "start stop top load sleep help quit"},
    {"display", "show clear read_clock"},
    {"config", "set mac_addr mcast_addr vlan rx_vlan tx_vlan csum tso"},
    {"ports", "port"},
    {"filters", "flow"},
    {"devices", "device"},
    {"traffic_management", ""},
    {"drivers", ""},
};

std::vector<const Command*> commands_about(Words topic) {
    if (topic.size() == 1 && topic[0] == "all") return commands_starting_with(all_commands(), {});
    if (topic.size() != 1 || !sections.contains(topic[0])) return commands_starting_with(all_commands(), topic);
    std::vector<const Command*> commands;
    for (const std::string_view word : detail::split(sections.at(topic[0]), ' ')) {
        for (const Command* command : commands_starting_with(all_commands(), {&word, 1})) {
            if (std::ranges::count(commands, command) == 0) commands.push_back(command);
        }
    }
    return commands;
}

void help(Testpmd& /*unused*/, Args args) {
    if (args.rest.empty()) {
        const auto first = next_words(all_commands(), {});
        print("Commands start with: {}", detail::join(std::vector<std::string_view>{first.begin(), first.end()}));
        print("Type help and the start of one, as in: help show port. Tab completes words.");
        return print("Or a section: help control, display, config, ports, filters, devices or all.");
    }
    const auto commands = commands_about(args.rest);
    if (commands.empty()) print("Millrace lacks DPDK's commands for {}", args.rest[0]);
    for (const Command* command : commands) print("{}\n    {}", command->usage(), command->help);
}

void check_topic(Words words) {
    if (words.size() == 1 && (words[0] == "all" || sections.contains(words[0]))) return;
    // Matching "help help ..." comes back here for each word, and twice over if it fails.
    if (words.size() > 1 && words[0] == "help") throw SyntaxError{1, {}};
    if (commands_starting_with(all_commands(), words).empty()) parse_command(all_commands(), words);
}

}  // namespace

Commands control_commands() {
    return {
        {"start", "start forwarding", [](Testpmd& testpmd, Args) { start(testpmd, 0); }},
        {"start tx_first [<bursts:1-65535>]", "send a burst, or several, on each queue, then forward",
         [](Testpmd& testpmd, Args args) { start(testpmd, args[0].empty() ? 1 : args.number(0)); }},
        {"stop", "stop forwarding, and show the counts and any loss", stop},
        {"top [<seconds>]", "watch each queue's rate, each core's load and the drops",
         [](Testpmd& testpmd, Args args) { run_top(testpmd, seconds("top", args[0].empty() ? "1" : args[0])); }},
        {"load|load_echo <file>", "run the commands in a file, up to the first that fails; load_echo prints each",
         load},
        {"sleep <seconds>", "wait before the next command",
         [](Testpmd& testpmd, Args args) { testpmd.input.sleep_until(Clock::now() + seconds("sleep", args[0])); }},
        {"help ...", "list the commands that start with these words, or those of a section", help, check_topic},
        {"quit|exit", "close the ports and leave", [](Testpmd& testpmd, Args) { testpmd.quit = true; }},
    };
}

const Commands& all_commands() {
    static const Commands table = [] {
        Commands all;
        for (const auto family : {
                 control_commands,
                 show_commands,
                 set_commands,
                 port_commands,
                 filter_commands,
                 offload_commands,
                 flow_commands,
                 flow_setting_commands,
             }) {
            std::ranges::move(family(), std::back_inserter(all));
        }
        return all;
    }();
    return table;
}

Parsed find_command(Words words) {
    try {
        return parse_command(all_commands(), words);
    } catch (const SyntaxError& error) {
        try {
            return parse_command(lacking_commands(), words);
        } catch (const SyntaxError&) {
            throw SyntaxError{error};
        }
    }
}

}  // namespace millrace::testpmd
