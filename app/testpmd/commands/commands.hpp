// The command table, by family. To add a family, declare it here and list it in all_commands().
#pragma once

#include <millrace/detail/text.hpp>

#include "console/grammar.hpp"
#include "output.hpp"
#include "testpmd.hpp"

namespace millrace::testpmd {

/// What a handler is given, after the Testpmd.
using Args = const Arguments&;

Commands control_commands();
Commands show_commands();
Commands set_commands();
Commands port_commands();
Commands filter_commands();
Commands offload_commands();
Commands flow_commands();
Commands flow_setting_commands();

const Commands& all_commands();
/// DPDK's others, each of which refuses by name.
const Commands& lacking_commands();
/// Among both. A SyntaxError comes from the first alone.
Parsed find_command(Words words);

/// For a setting of DPDK's that would change nothing.
inline void no_effect(Args args, const char* reason) {
    log::user.notice("{} has no effect: {}", detail::join(args.line, " "), reason);
}

/// A handler that calls `action` for the port, or each of the ports, named by the argument at `index`.
inline auto on_ports(std::size_t index, std::function<void(TestPort&, Args)> action) {
    return [index, action = std::move(action)](Testpmd& testpmd, Args args) {
        for (TestPort* port : testpmd.ports.select(args[index])) action(*port, args);
    };
}

/// A check_rest from the function that reads those words. What is not supported is refused when the command runs.
inline auto syntax_of(auto read) {
    return [read](Words words) {
        try {
            read(words);
        } catch (const Error&) {
            return;
        }
    };
}

/// A handler whose changes reach streams that are running.
inline auto live(std::function<void(Testpmd&, Args)> handler) {
    return [handler = std::move(handler)](Testpmd& testpmd, Args args) {
        testpmd.forwarding.while_held([&] { handler(testpmd, args); });
    };
}

inline Direction direction_of(std::string_view word) { return word.starts_with("rx") ? Direction::rx : Direction::tx; }

}  // namespace millrace::testpmd
