// From a command line to an EalConfig.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include <millrace/detail/eal_options.hpp>
#include <millrace/detail/options.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/eal.hpp>

#include "core_list.hpp"
#include "eal_log.hpp"
#include "host_memory.hpp"

namespace millrace {

namespace {

using detail::Option;
using detail::OptionValue;
using detail::repeatable;

constexpr std::uint64_t max_megabytes = 1 << 26;

std::vector<std::size_t> parse_node_amounts(const OptionValue& value) {
    std::vector<std::size_t> amounts;
    for (const std::string_view amount : detail::split(value.text, ',')) {
        amounts.push_back(detail::parse_number(value.name, amount, 0, max_megabytes) * detail::megabyte);
    }
    return amounts;
}

log::Level parse_level(std::string_view text) {
    static constexpr std::array<std::string_view, 8> names{"emergency", "alert",  "critical", "error",
                                                           "warning",   "notice", "info",     "debug"};
    if (const auto number = detail::to_number(text); number && *number != 0) {
        return static_cast<log::Level>(std::min<std::uint64_t>(*number, names.size()));
    }
    std::string lower{text};
    std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
    const auto* const name =
        std::ranges::find_if(names, [&](std::string_view each) { return each.starts_with(lower); });
    if (text.size() >= 3 && name != names.end()) return static_cast<log::Level>(name - names.begin() + 1);
    throw Error{EINVAL, format("--log-level has no level '{}'", text), detail::suggest(text, names)};
}

/// Before a comma DPDK takes a regular expression. People write simple ones, which have an equal glob.
std::string glob_for(std::string_view expression) {
    std::string glob = expression.starts_with('^') ? "" : "*";
    for (std::size_t i = 1 - glob.size(); i < expression.size(); ++i) {
        const std::string_view rest = expression.substr(i);
        if (rest == "$") return glob;
        if (rest.starts_with(".*") || rest.starts_with("\\.")) {
            glob += expression[++i];
        } else if (std::string_view{"\\|(){}+?^$"}.find(rest.front()) == std::string_view::npos) {
            glob += rest.front() == '.' ? '?' : rest.front();
        } else {
            throw Error{EINVAL, format("--log-level cannot match '{}'", expression),
                        "give a glob, as in 'pmd.net.*:debug', and repeat the option for more"};
        }
    }
    return glob + "*";
}

LogRule parse_log_rule(std::string_view text) {
    const std::size_t mark = text.find_last_of(":,");
    if (mark == std::string_view::npos) return {parse_level(text)};
    const std::string_view components = text.substr(0, mark);
    return {parse_level(text.substr(mark + 1)), text[mark] == ':' ? std::string{components} : glob_for(components)};
}

void check_process_type(const OptionValue& value) {
    if (value.choice({"primary", "auto", "secondary"}) != 2) return;
    throw Error{ENOTSUP, "--proc-type=secondary is not supported: processes share no memory",
                "run each as a primary, on ports or virtual functions of its own"};
}

std::string checked_prefix(const OptionValue& value) {
    const std::string_view text = value.text;
    if (!text.empty() && text != "." && text != ".." && text.find('/') == std::string_view::npos)
        return std::string{text};
    throw Error{EINVAL, format("{} cannot be '{}'", value.name, text), "give a name that a folder could have"};
}

std::string checked_folder(const OptionValue& value) {
    if (value.text.empty()) throw Error{EINVAL, format("{} cannot be ''", value.name), "give a folder"};
    return std::string{value.text};
}

void check_simd_width(const OptionValue& value) {
    if (const std::uint64_t bits = value.number(0, UINT16_MAX); bits == 0 || bits >= 256) return;
    throw Error{ENOTSUP, format("{} cannot be below 256", value.name),
                "for scalar code, add rx_vec_en=0,tx_vec_en=0 to the device"};
}

/// So that none of DPDK's options is taken for a typing mistake.
void refuse_if_lacking(std::string_view name) {
    static constexpr std::pair<std::string_view, const char*> lacking[] = {
        {"-s --service-coremask -S --service-corelist", "there are no service cores, so leave it out"},
        {"-R --remap-lcore-ids", "give each lcore its id, as in -l 0@8,1@9"},
        {"-A --no-auto-probing --auto-probing", "name the devices with -a, or give --no-pci"},
        {"--syslog --log-timestamp --log-color", "messages go to standard error, which logger or ts can take"},
        {"--trace --trace-bufsz --trace-dir --trace-mode", "there are no trace points; try --log-level=debug"},
        {"--pagesz-mem", "limit memory with -m, and choose a page size with --huge-dir"},
        {"--mbuf-pool-ops-name", "there is one kind of pool, so leave it out"},
        {"--huge-worker-stack", "lcores have ordinary stacks, so leave it out"},
    };
    for (const auto& [names, remedy] : lacking) {
        if (std::ranges::count(detail::split(names, ' '), name) != 0)
            throw Error{ENOTSUP, format("DPDK's EAL option {} is not supported", name), remedy};
    }
}

class Arguments {
public:
    EalConfig config;
    bool wants_help = false;
    bool wants_version = false;
    bool wants_telemetry = false;

    std::vector<Option> table() {
        std::vector<Option> all;
        for (const auto& group :
             {lcore_options(), memory_options(), device_options(), process_options(), idle_options()}) {
            all.insert(all.end(), group.begin(), group.end());
        }
        return all;
    }

private:
    using Value = const OptionValue&;

    void set_lcores(Value value, std::vector<LcoreConfig> lcores) {
        if (!lcore_option_.empty() && lcore_option_ != value.name) {
            throw Error{EINVAL, format("{} and {} both choose the lcores", lcore_option_, value.name), "leave one out"};
        }
        lcore_option_ = value.name;
        config.lcores = std::move(lcores);
    }

    std::vector<Option> lcore_options() {
        return {
            {"-l --lcores", "LIST", "lcores as 0,2-4 or as lcores@CPUs: 0@8,(1-2)@9 (default: the affinity mask)",
             [this](Value value) { set_lcores(value, detail::parse_core_map(value)); }},
            {"-c --coremask", "MASK", "lcores as a hexadecimal mask of CPUs",
             [this](Value value) { set_lcores(value, detail::parse_core_mask(value)); }},
            {"--main-lcore", "ID", "the lcore of the main thread (default: the lowest)",
             [this](Value value) { config.main_lcore = value.number(0, max_lcores - 1); }, "--master-lcore"},
        };
    }

    std::vector<Option> memory_options() {
        return {
            {"-m --memory-size", "MB", "the most memory to use; it is taken as needed",
             [this](Value value) { config.memory_limit = value.number(0, max_megabytes) * detail::megabyte; }},
            {"--socket-mem --numa-mem", "MB,MB...", "the same for each NUMA node",
             [this](Value value) {
                 auto amounts = parse_node_amounts(value);
                 if (!has_node_limits_) config.socket_limits = std::move(amounts);
             }},
            {"--socket-limit --numa-limit", "MB,MB...", "the same, and overrides --socket-mem",
             [this](Value value) {
                 config.socket_limits = parse_node_amounts(value);
                 has_node_limits_ = true;
             }},
            {"--huge-dir", "FOLDER", "take pages through this hugetlbfs mount (default: no mount is used)",
             [this](Value value) { config.huge_dir = checked_folder(value); }},
            {"--no-huge", "", "leave reserved huge pages alone", [this](Value) { config.no_huge = true; }},
            {"--check-buffers", "", "abort at a double free or a foreign buffer (slower)",
             [this](Value) { config.check_buffers = true; }},
        };
    }

    std::vector<Option> device_options() {
        const auto add_to = [](std::vector<DeviceRequest>& list) {
            return [&list](Value value) { list.push_back(DeviceRequest::parse(value.text)); };
        };
        return {
            repeatable({"-a --allow", "DEVICE[,KEY=VALUE...]", "use only this PCI address, interface or Verbs device",
                        add_to(config.allow), "-w --pci-whitelist"}),
            repeatable({"-b --block", "DEVICE", "use all devices but those so named", add_to(config.block),
                        "--pci-blacklist"}),
            repeatable({"--vdev", "NAME[,KEY=VALUE...]", "add a software port", add_to(config.virtual_devices)}),
            {"--no-pci", "", "use no PCI device", [this](Value) { config.no_pci = true; }},
        };
    }

    std::vector<Option> process_options() {
        return {
            repeatable({"--log-level", "[GLOB:]LEVEL", "1 to 8, or error, warning, notice (the default), info, debug",
                        [this](Value value) { config.log_levels.push_back(parse_log_rule(value.text)); }}),
            {"--file-prefix", "NAME", "names this process among others (default: rte)",
             [this](Value value) { config.file_prefix = checked_prefix(value); }},
            {"--proc-type", "TYPE", "primary or auto, which are the same", check_process_type},
            {"--no-telemetry", "", "open no telemetry socket", [this](Value) { config.no_telemetry = true; }},
            {"--telemetry", "", "", [this](Value) { wants_telemetry = true; }},
            {"-v", "", "log the version and go on",
             [](Value) { detail::eal_log.notice("Millrace {}", MILLRACE_VERSION); }},
            {"--version", "", "print the version and exit", [this](Value) { wants_version = true; }},
            {"-h --help", "", "print this help and exit", [this](Value) { wants_help = true; }},
        };
    }

    /// What DPDK command lines carry and has nothing to do here.
    static std::vector<Option> idle_options() {
        const auto ignore = [](Value) {};
        const auto count = [](Value value) { value.number(1, UINT16_MAX); };
        return {
            {"-n --memory-channels", "N", "no effect", count},
            {"-r --memory-ranks", "N", "no effect", count},
            repeatable({"-d --driver-path", "PATH", "no effect: the drivers are built in", ignore}),
            {"--iova-mode", "pa|va", "no effect: cards are given virtual addresses",
             [](Value value) {
                 value.choice({"pa", "va"});
             }},
            {"--base-virtaddr", "ADDRESS", "no effect", ignore},
            {"--in-memory --no-shconf", "", "no effect: no file is ever left behind", ignore},
            {"--huge-unlink", "[=WHEN]", "no effect, for the same reason", ignore},
            {"--legacy-mem --single-file-segments --match-allocations --no-hpet", "", "no effect", ignore},
            {"--create-uio-dev --vmware-tsc-map", "", "no effect", ignore},
            repeatable(
                {"--vfio-intr --vfio-vf-token", "VALUE", "no effect: cards stay on their kernel driver", ignore}),
            {"--force-max-simd-bitwidth", "BITS", "no effect from 256 up", check_simd_width},
        };
    }

    std::string_view lcore_option_;
    bool has_node_limits_ = false;
};

[[noreturn]] void print_and_exit(const std::string& text) {
    std::fputs(text.c_str(), stdout);
    std::exit(std::fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace

EalConfig EalConfig::parse(int argc, const char* const* argv, std::string_view app_help) {
    if (argc < 1) return {};
    const char* const* const end = argv + argc;
    const char* const* const divider = std::find(argv + 1, end, std::string_view{"--"});
    Arguments arguments;
    arguments.config.eal_arguments.assign(argv, divider);
    if (divider != end) arguments.config.app_arguments.assign(divider + 1, end);

    const auto hint = [&](std::string_view name, bool has_near_match) -> std::string {
        const bool is_the_applications = app_help.find(format(" {} ", name)) != std::string_view::npos;
        if (!is_the_applications) refuse_if_lacking(name);
        if (has_near_match && !is_the_applications) return {};
        return "the EAL's options come first (see --help), then --, then the application's";
    };
    const std::vector<Option> table = arguments.table();
    detail::parse_options(table, std::span{arguments.config.eal_arguments}.subspan(1), detail::eal_log, hint);
    if (arguments.wants_telemetry && arguments.config.no_telemetry)
        throw Error{EINVAL, "--telemetry and --no-telemetry cannot be used together", "leave one out"};
    if (arguments.wants_help) {
        print_and_exit(format("Usage: {} [EAL options] [-- application options]\n\nEAL options:\n{}{}{}", argv[0],
                              detail::option_help(table), app_help.empty() ? "" : "\n", app_help));
    }
    if (arguments.wants_version) print_and_exit(format("Millrace {}\n", MILLRACE_VERSION));
    return std::move(arguments.config);
}

std::string detail::hint_at_eal_option(std::string_view name, bool /*has_near_match*/) {
    return has_option(Arguments{}.table(), name) ? "it is an EAL option, so put it before --" : "";
}

}  // namespace millrace
