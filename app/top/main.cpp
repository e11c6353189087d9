// millrace-top: a running application's rates, load and losses.
#include <poll.h>

#include <millrace/error.hpp>

#include "common/interrupt.hpp"
#include "common/words.hpp"
#include "layout.hpp"

namespace millrace::top {

namespace {

using app::Screen;

constexpr double first_period = 0.25;

struct Options {
    std::vector<detail::Option> table() {
        using Value = const detail::OptionValue&;
        std::vector<detail::Option> all = target.options();
        all.insert(all.end(), {{"-d --delay", "S", "seconds from one screen to the next (1)",
                                [&](Value value) { period = value.seconds(); }},
                               {"-1 --once", "", "print one period and end, as when the output is no terminal",
                                [&](Value) { once = true; }},
                               {"-w --width", "N", "columns of that text (80)",
                                [&](Value value) { width = value.number(40, 1000); }},
                               {"-h --help", "", "show this help", [&](Value) { help = true; }}});
        return all;
    }

    app::Target target;
    double period = 1;
    unsigned width = 80;
    bool once = false, help = false;
};

// False if a signal, or one of the `keys`, ends the display first.
bool wait_for(double seconds, int keys) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>{seconds};
    while (!app::interrupted()) {
        const std::chrono::duration<double, std::milli> left = end - std::chrono::steady_clock::now();
        if (left.count() <= 0) return true;
        pollfd source{keys, POLLIN};
        char key = 0;
        if (poll(&source, 1, std::min(left.count(), 1e6) + 1) > 0 &&
            (read(keys, &key, 1) != 1 || Screen::keys_that_leave.find(key) != std::string_view::npos))
            break;
    }
    return false;
}

void watch(const Options& options) {
    app::TelemetryClient application{options.target};
    app::catch_signals();
    Reading before{application, nullptr};
    if (options.once || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
        wait_for(options.period, -1);
        for (const std::string& line : lay_out({application, &before}, application.process(), options.width))
            app::print(line + '\n');
        return;
    }
    const Screen screen;
    for (double pause = std::min(first_period, options.period); wait_for(pause, STDIN_FILENO); pause = options.period) {
        before = {application, &before};
        Screen::draw(lay_out(before, application.process(), Screen::size().ws_col), "q: quit");
    }
}

}  // namespace

}  // namespace millrace::top

int main(int argc, char** argv) try {
    using namespace millrace;
    top::Options options;
    detail::parse_options(options.table(), std::vector<std::string>{argv + 1, argv + argc});
    if (!options.help) top::watch(options);
    if (options.help)
        app::print(
            "Usage: millrace-top [OPTION]...\n\n"
            "Shows a running Millrace application's rates, rings, pools and cores, and why it loses packets.\n\n" +
            detail::option_help(options.table()));
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
