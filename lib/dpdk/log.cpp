// Log types and their levels.
#include <execinfo.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "runtime.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

constexpr unsigned max_types = 4096;

struct Types {
    Types() {
        for (unsigned type = 0; type < names.size(); ++type) {
            if (type >= RTE_LOGTYPE_USER1) names[type] = format("user{}", type - RTE_LOGTYPE_USER1 + 1);
            levels[type] = RTE_LOG_INFO;
        }
        names[RTE_LOGTYPE_EAL] = "lib.eal";
        names[RTE_LOGTYPE_PMD] = "pmd";
    }

    void apply(const LogRule& rule, unsigned type) {
        if (fnmatch(rule.pattern.c_str(), names[type].c_str(), 0) == 0)
            levels[type] = static_cast<unsigned>(rule.level);
    }

    std::mutex mutex;
    std::vector<std::string> names{RTE_LOGTYPE_FIRST_EXT_ID};
    std::vector<LogRule> rules;                    // for the types still to come
    std::atomic<unsigned> levels[max_types] = {};  // 0 where there is no type
};

std::atomic<unsigned> global_level{RTE_LOG_DEBUG};
std::atomic<FILE*> chosen_stream{nullptr};

bool is_level(unsigned level) { return level >= RTE_LOG_EMERG && level <= RTE_LOG_MAX; }

}  // namespace

void dpdk::apply_log_rules(std::span<const LogRule> rules) {
    auto& types = lasting<Types>();
    const std::lock_guard lock{types.mutex};
    for (const LogRule& rule : rules) {
        types.rules.push_back(rule);
        for (unsigned type = 0; type < types.names.size(); ++type) types.apply(rule, type);
    }
}

int rte_openlog_stream(FILE* stream) {
    chosen_stream = stream;
    return 0;
}

FILE* rte_log_get_stream() {
    FILE* const stream = chosen_stream;
    return stream != nullptr ? stream : stderr;
}

void rte_log_set_global_level(uint32_t level) { global_level = level; }
uint32_t rte_log_get_global_level() { return global_level; }

int rte_log_get_level(uint32_t type) {
    const unsigned level = type < max_types ? lasting<Types>().levels[type].load() : 0;
    return level != 0 ? static_cast<int>(level) : -1;
}

int rte_log_set_level(uint32_t type, uint32_t level) {
    if (rte_log_get_level(type) < 0 || !is_level(level)) return -1;
    lasting<Types>().levels[type] = level;
    return 0;
}

int rte_log_set_level_pattern(const char* glob, uint32_t level) {
    if (glob == nullptr || !is_level(level)) return -1;
    return or_minus_one([&] {
        const LogRule rule{static_cast<log::Level>(level), glob};
        log::set_level(rule.level, rule.pattern);
        apply_log_rules({&rule, 1});
    });
}

bool rte_log_can_log(uint32_t type, uint32_t level) {
    return level <= global_level && static_cast<int>(level) <= rte_log_get_level(type);
}

int rte_log_register(const char* name) { return rte_log_register_type_and_pick_level(name, RTE_LOG_INFO); }

int rte_log_register_type_and_pick_level(const char* name, uint32_t default_level) {
    return or_errno([&] {
        auto& types = lasting<Types>();
        const std::lock_guard lock{types.mutex};
        const std::size_t type = std::ranges::find(types.names, &required(name, "the name")) - types.names.begin();
        if (type < types.names.size()) return type;
        if (type == max_types) throw Error{ENOMEM, format("there are {} log types already", max_types), "share some"};
        types.names.emplace_back(name);
        types.levels[type] = is_level(default_level) ? default_level : RTE_LOG_INFO;
        for (const LogRule& rule : types.rules) types.apply(rule, type);
        return type;
    });
}

int rte_vlog(uint32_t level, uint32_t type, const char* pattern, va_list arguments) {
    if (rte_log_get_level(type) < 0) return -1;
    if (!rte_log_can_log(type, level)) return 0;
    FILE* const stream = rte_log_get_stream();
    const int written = std::vfprintf(stream, pattern, arguments);
    std::fflush(stream);
    return written;
}

int rte_log(uint32_t level, uint32_t type, const char* pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    const int written = rte_vlog(level, type, pattern, arguments);
    va_end(arguments);
    return written;
}

void rte_dump_stack() {
    void* frames[256];
    backtrace_symbols_fd(frames, backtrace(frames, std::size(frames)), STDERR_FILENO);
}

void millrace_dpdk_panic(const char* function, const char* pattern, ...) {
    std::fprintf(rte_log_get_stream(), "PANIC in %s():\n", function);
    va_list arguments;
    va_start(arguments, pattern);
    std::vfprintf(rte_log_get_stream(), pattern, arguments);
    va_end(arguments);
    std::fflush(rte_log_get_stream());
    rte_dump_stack();
    std::abort();
}

void rte_hexdump(FILE* stream, const char* title, const void* bytes, unsigned length) {
    constexpr unsigned width = 16;
    const std::span all{static_cast<const std::uint8_t*>(bytes), length};
    std::fprintf(stream, "%s at [%p], len=%u\n", title != nullptr ? title : "  Dump data", bytes, length);
    for (std::size_t offset = 0; offset < length; offset += width) {
        std::string digits;
        std::string letters;
        for (const std::uint8_t byte : all.subspan(offset, std::min<std::size_t>(width, length - offset))) {
            digits += format(" {:02X}", byte);
            letters += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
        }
        std::fprintf(stream, "%08zX:%-48s | %s\n", offset, digits.c_str(), letters.c_str());
    }
}
