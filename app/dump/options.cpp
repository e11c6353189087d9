#include "options.hpp"

#include <millrace/detail/text.hpp>

namespace millrace::dump {

namespace {

std::vector<detail::Option> table_for(Options& options) {
    using Value = const detail::OptionValue&;
    telemetry::DumpRequest& request = options.request;
    std::vector<detail::Option> table{
        {"-i --interface", "PORT", "the port's number, or any (the default)",
         [&](Value value) { request.port = value.text == "any" ? request.any_port : value.number(0, UINT16_MAX); }},
        {"-D --list-interfaces", "", "list the application's ports", [&](Value) { options.lists_ports = true; }},
        {"-Q --direction", "WAY", "in, out or inout (the default)",
         [&](Value value) {
             const std::size_t way = value.choice({"in", "out", "inout"});
             request.receives = way != 1;
             request.sends = way != 0;
         }},
        {"-c", "N", "end after this many packets", [&](Value value) { options.count = value.number(1, UINT64_MAX); }},
        {"-s --snapshot-length", "BYTES", "keep only so much of each; 0, the default, for all",
         [&](Value value) {
             const std::uint64_t bytes = value.number(0, UINT32_MAX);
             request.snap_length = bytes != 0 ? bytes : UINT32_MAX;
         }},
        {"-w", "FILE", "write pcapng there, or with - to standard output",
         [&](Value value) { options.file = value.text; }},
        {"-C", "MB", "start a new file before it has more millions of bytes",
         [&](Value value) { options.rotation.bytes = value.number(1, 1U << 30) * 1'000'000; }},
        {"-G", "S", "start a new file after so many seconds",
         [&](Value value) { options.rotation.seconds = value.seconds(); }},
        {"-W", "N", "keep only the newest so many files",
         [&](Value value) { options.rotation.files = value.number(1, UINT32_MAX); }},
        {"-n -l -U -p", "", "accepted: it never looks up names, holds back output or changes a port", [](Value) {}},
        {"-h --help", "", "show this help", [&](Value) { options.help = true; }}};
    const std::vector<detail::Option> target = options.target.options();
    table.insert(table.begin(), target.begin(), target.end());
    return table;
}

}  // namespace

Options Options::parse(std::span<const std::string> words) {
    Options options;
    std::vector<std::string> filter;
    const auto hint = [](std::string_view name, bool has_near_match) {
        return name.size() == 2 && !has_near_match ? "for tcpdump's other options, add: -w - | tcpdump -r - OPTIONS"
                                                   : "";
    };
    detail::parse_options(table_for(options), words, log::user, hint, &filter);
    std::erase(filter, "--");
    options.filter = detail::join(std::vector<std::string_view>{filter.begin(), filter.end()}, " ");
    if (options.rotation.is_on() && options.file.empty()) throw Error{EINVAL, "-C and -G are for files", "add -w FILE"};
    if (options.rotation.files != 0 && !options.rotation.is_on())
        throw Error{EINVAL, "-W is for files that rotate", "add -C or -G"};
    if (app::names_standard_output(options.file) && isatty(STDOUT_FILENO) != 0)
        throw Error{EINVAL, "-w - would write binary data to the terminal", "add: | tshark -r -"};
    if (app::shares_standard_error(options.file)) {
        throw Error{EINVAL, "standard error leads to the same place as -w, so messages would lie inside the data",
                    "send it elsewhere: leave out 2>&1"};
    }
    return options;
}

std::string Options::help_text() {
    Options unused;
    return "Usage: millrace-dump [OPTION]... [FILTER]\n\n"
           "Shows or records the packets that a running Millrace application receives and sends. FILTER is as for "
           "tcpdump.\n\n" +
           detail::option_help(table_for(unused));
}

}  // namespace millrace::dump
