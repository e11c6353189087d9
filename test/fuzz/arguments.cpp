// The targets for what stands on a command line.
#include <algorithm>

#include <millrace/detail/text.hpp>

#include "eal/core_list.hpp"
#include "eal/cpu_set.hpp"
#include "mlx5/discovery/arguments.hpp"
#include "options.hpp"
#include "software/drivers.hpp"
#include "targets.hpp"
#include "values.hpp"

using namespace millrace;

namespace fuzz {

namespace {

bool rises(const std::vector<unsigned>& numbers, unsigned end) {
    return !numbers.empty() && numbers.back() < end &&
           std::ranges::adjacent_find(numbers, std::greater_equal{}) == numbers.end();
}

std::vector<unsigned> ids_of(const std::vector<LcoreConfig>& lcores) {
    std::vector<unsigned> ids(lcores.size());
    std::ranges::transform(lcores, ids.begin(), &LcoreConfig::id);
    return ids;
}

std::string text_of(const DeviceRequest& request) {
    std::string text = request.name;
    for (const auto& [key, value] : request.arguments) text += format(",{}={}", key, value);
    return text;
}

/// The ends of a long map stand for the whole, as it may hold millions of CPUs.
std::string text_of(const std::vector<LcoreConfig>& lcores) {
    std::string text;
    for (const LcoreConfig* lcore : {&lcores.front(), &lcores.back()}) {
        require(rises(lcore->cpus, detail::max_cpus), "an lcore's CPUs are in order and in range");
        text += format("{}{}@({})", text.empty() ? "" : ",", lcore->id, detail::format_ranges(lcore->cpus));
    }
    return text;
}

/// A command line that says what `config` does.
std::vector<std::string> words_of(const EalConfig& config) {
    std::vector<std::string> words{"program", format("-m{}", config.memory_limit >> 20),
                                   "--file-prefix=" + config.file_prefix};
    if (!config.lcores.empty()) words.push_back("-l" + text_of(config.lcores));
    if (config.main_lcore) words.push_back(format("--main-lcore={}", *config.main_lcore));
    if (!config.huge_dir.empty()) words.push_back("--huge-dir=" + config.huge_dir);
    for (const DeviceRequest& request : config.allow) words.push_back("--allow=" + text_of(request));
    for (const DeviceRequest& request : config.block) words.push_back("--block=" + text_of(request));
    for (const DeviceRequest& request : config.virtual_devices) words.push_back("--vdev=" + text_of(request));
    for (const LogRule& rule : config.log_levels)
        words.push_back(format("--log-level={}:{}", rule.pattern, rule.level));
    return words;
}

EalConfig parse(const std::vector<std::string>& words) {
    std::vector<const char*> argv(words.size());
    std::ranges::transform(words, argv.begin(), [](const std::string& word) { return word.c_str(); });
    return EalConfig::parse(static_cast<int>(argv.size()), argv.data());
}

/// --help and --version, in any spelling.
bool ends_the_process(std::string_view word) {
    if (!word.starts_with("--")) return word.starts_with('-') && word.find('h') == word.find_first_not_of("-v");
    return word.size() > 3 &&
           (std::string_view{"--help"}.starts_with(word) || std::string_view{"--version"}.starts_with(word));
}

/// No command line can hold a zero byte.
std::string_view as_argument(std::string_view input) { return input.substr(0, input.find('\0')); }

bool check_ranges(std::string_view text) {
    const auto numbers = detail::parse_ranges(text, max_lcores);
    std::vector<unsigned> list;
    if (accepts([&] { list = testpmd::parse_list("a list", text, max_lcores - 1); })) {
        std::ranges::sort(list);
        require(numbers == list, "the EAL reads a list as testpmd does");
    }
    if (!numbers) return false;
    require(rises(*numbers, max_lcores), "a list is in order and in range");
    require(detail::parse_ranges(detail::format_ranges(*numbers), max_lcores) == numbers, "a list reads back");
    require(ids_of(detail::parse_core_map({"-l", text})) == numbers, "a list is a map too");
    return true;
}

bool check_mask(std::string_view text) {
    std::vector<unsigned> ids, bits;
    const bool is_mask = accepts([&] { ids = ids_of(detail::parse_core_mask({"-c", text})); });
    if (accepts([&] { bits = testpmd::parse_mask_as_list("a mask", text); }))
        require(bits == ids, "the EAL reads a mask as testpmd does");
    require(!is_mask || rises(ids, max_lcores), "a mask's lcores are in order and in range");
    return is_mask;
}

bool check_map(std::string_view text) {
    std::vector<LcoreConfig> lcores;
    if (!accepts([&] { lcores = detail::parse_core_map({"--lcores", text}); })) return false;
    require(rises(ids_of(lcores), max_lcores), "a map's lcores are in order and in range");
    require(text_of(detail::parse_core_map({"--lcores", text_of(lcores)})) == text_of(lcores), "a map reads back");
    return true;
}

bool check_mlx5(const DeviceRequest& request) {
    return accepts([&] {
        const mlx5::Arguments arguments{request};
        require(arguments.dv_flow_en <= 2U && (arguments.rxq_cqe_comp_en.value_or(0) & 0x7f) <= 4 &&
                    arguments.mprq_log_stride_num <= 16U && arguments.mprq_log_stride_size <= 16U,
                "what indexes a table or shifts a bit is in range");
        require(DeviceRequest::parse("card," + arguments.text).arguments == request.arguments,
                "the arguments are shown as they were given");
    });
}

bool check_software(DeviceRequest request) {
    // These name files and interfaces, which a probe would open.
    std::erase_if(request.arguments, [](const auto& argument) {
        return argument.first.find("pcap") != std::string::npos || argument.first.find("iface") != std::string::npos;
    });
    bool accepted = false;
    for (const Driver* driver :
         {&software::null_driver, &software::ring_driver, &software::pcap_driver, &software::af_packet_driver}) {
        accepted |= accepts([&] { driver->probe(eal(), {}, request); });
    }
    return accepted;
}

}  // namespace

// The words lie between spaces. Those after "--" go to testpmd.
bool eal_options(std::string_view input) {
    std::vector<std::string> words{"program"};
    for (const std::string_view word : detail::split(as_argument(input), ' ')) {
        if (!ends_the_process(word)) words.emplace_back(word);
    }
    EalConfig config;
    if (!accepts([&] { config = parse(words); })) return false;
    require(words_of(parse(words_of(config))) == words_of(config), "a configuration reads back");
    require(config.file_prefix.find('/') == std::string::npos && config.file_prefix != "..",
            "the prefix stays within the runtime folder");
    std::vector<std::string> kept = config.eal_arguments;
    if (kept.size() < words.size()) kept.emplace_back("--");
    kept.insert(kept.end(), config.app_arguments.begin(), config.app_arguments.end());
    require(kept == words, "no word is lost");

    const bool placed = accepts([&] {
        const auto plan = detail::Placement::plan(config, {1, 2}, {0, 1, 2, 3, 8, 9, 1500});
        require(plan.main_slot < plan.lcores.size() && !plan.control.empty(), "every thread has a place");
    });
    return (config.app_arguments.empty() || accepts([&] { testpmd::parse_options(config.app_arguments); })) && placed;
}

bool devargs(std::string_view input) {
    DeviceRequest request;
    if (!accepts([&] { request = DeviceRequest::parse(input); })) return false;
    const DeviceRequest again = DeviceRequest::parse(text_of(request));
    require(again.name == request.name && again.arguments == request.arguments, "a device reads back");
    if (const auto address = PciAddress::parse(input))
        require(address->to_string() == request.name, "an address is put in its full form");
    const bool for_mlx5 = check_mlx5(request);
    return check_software(request) || for_mlx5;
}

bool core_lists(std::string_view input) {
    accepts([&] { testpmd::parse_tuples("a table", input, 2); });
    accepts([&] { testpmd::parse_segments("txpkts", input); });
    const bool read[] = {check_ranges(input), check_mask(input), check_map(input)};
    return std::ranges::count(read, true) != 0;
}

}  // namespace fuzz
