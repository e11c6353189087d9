// millrace-gen: sends at a rate, replays a capture, streams a file, or measures a device.
#include <millrace/millrace.hpp>

#include "commands.hpp"
#include "common/interrupt.hpp"
#include "common/words.hpp"

int main(int argc, char** argv) try {
    using namespace millrace;
    const EalConfig config = EalConfig::parse(argc, argv, gen::Options::help_text());
    const auto options = gen::Options::parse(config.app_arguments);
    if (options.help) {
        app::print(gen::Options::help_text());
        return 0;
    }
    Eal eal{config};
    gen::Report report{eal, options};
    Devices devices{eal, builtin_drivers()};
    app::catch_signals();
    constexpr std::array commands{gen::send, gen::replay, gen::stream, gen::measure};
    commands[static_cast<unsigned>(options.command)](eal, devices, options, report);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
