#include <millrace/log.hpp>

#include <fnmatch.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <vector>

#include <millrace/detail/text.hpp>

namespace millrace::log {

namespace {

struct Rule {
    std::string pattern;
    Level level;
};

struct Rules {
    std::mutex mutex;
    std::vector<Rule> newest_first;
};

// Never destroyed: destructors of static objects may still log.
Rules& rules() {
    static auto* const instance = new Rules;
    return *instance;
}

const char* prefix(Level level) {
    if (level <= Level::error) return "error: ";
    return level == Level::warning ? "warning: " : "";
}

Sink output = [](Level, const char* label, const char* text) { std::fprintf(stderr, "%s: %s\n", label, text); };

void report_loss() noexcept { output(Level::error, "log", "a log message was lost: out of memory"); }

}  // namespace

void set_level(Level level, std::string_view pattern) {
    const std::lock_guard lock{rules().mutex};
    auto& list = rules().newest_first;
    std::erase_if(list, [&](const Rule& rule) { return rule.pattern == pattern; });
    list.insert(list.begin(), {std::string{pattern}, level});
}

void redirect(Sink sink) noexcept { output = sink; }

bool Component::shows(Level level) const {
    const std::lock_guard lock{rules().mutex};
    for (const Rule& rule : rules().newest_first) {
        if (fnmatch(rule.pattern.c_str(), name, 0) == 0) return level <= rule.level;
    }
    return level <= Level::notice;
}

void Component::write(Level level, std::string_view message) const noexcept {
    try {
        if (!shows(level)) return;
        const char* source = label != nullptr ? label : program_invocation_short_name;
        output(level, source, (prefix(level) + detail::printable(message)).c_str());
    } catch (const std::exception&) {
        report_loss();
    }
}

void Component::write(Level level, const char* pattern,
                      std::initializer_list<detail::FormatArgument> arguments) const noexcept {
    try {
        if (shows(level)) write(level, detail::format_erased(pattern, arguments));
    } catch (const std::exception&) {
        report_loss();
    }
}

}  // namespace millrace::log
