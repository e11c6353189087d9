#include <millrace/detail/options.hpp>

#include <algorithm>
#include <charconv>
#include <vector>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::detail {

namespace {

struct Spelling {
    std::string_view name;
    const Option* option;
    bool retired;

    bool may_take_value() const { return !option->value.empty(); }
    bool needs_value() const { return may_take_value() && !option->value.starts_with("[="); }
};

std::vector<Spelling> spellings_of(std::span<const Option> table) {
    std::vector<Spelling> spellings;
    for (const Option& option : table) {
        for (const std::string_view name : split(option.names, ' ')) spellings.push_back({name, &option, false});
        if (option.retired.empty()) continue;
        for (const std::string_view name : split(option.retired, ' ')) spellings.push_back({name, &option, true});
    }
    return spellings;
}

std::string_view name_part(std::string_view word) { return word.substr(0, word.find('=')); }

/// `word` without the hyphens, dashes and minus signs at its front. Web pages turn one into another.
std::string_view without_dashes(std::string_view word) {
    for (const std::string_view dash : {"-", "\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2212"}) {
        while (word.starts_with(dash)) word.remove_prefix(dash.size());
    }
    return word.substr(std::min(word.find_first_not_of('-'), word.size()));
}

class Parser {
public:
    Parser(std::span<const Option> table, std::span<const std::string> words, const log::Component& notices,
           const OptionHint& hint)
        : spellings_{spellings_of(table)}, words_{words}, notices_{notices}, hint_{hint} {}

    void run(std::vector<std::string>* operands) {
        while (!words_.empty()) {
            const std::string_view word = take_word();
            const std::string_view bare = without_dashes(word);
            const std::string_view dashes = word.substr(0, word.size() - bare.size());
            if (dashes.find_first_not_of('-') != std::string_view::npos) refuse_pasted_dash(word, bare);
            if (dashes.empty() || bare.empty()) {
                if (operands == nullptr) refuse_bare_word(word);
                operands->emplace_back(word);
            } else if (dashes.size() == 1) {
                short_options(word);
            } else {
                long_option(word);
            }
        }
    }

private:
    std::string_view take_word() {
        const std::string_view word = words_.front();
        words_ = words_.subspan(1);
        return word;
    }

    const Spelling* find(std::string_view name) const {
        const auto found = std::ranges::find(spellings_, name, &Spelling::name);
        return found != spellings_.end() ? &*found : nullptr;
    }

    const Spelling& find_by_prefix(std::string_view prefix) const {
        if (const Spelling* exact = find(prefix)) return *exact;
        const Spelling* match = nullptr;
        std::vector<std::string_view> rivals;
        for (const Spelling& spelling : spellings_) {
            if (!spelling.name.starts_with(prefix)) continue;
            if (match != nullptr && match->option == spelling.option) continue;
            match = &spelling;
            rivals.push_back(spelling.name);
        }
        if (match == nullptr) refuse_unknown(prefix);
        if (rivals.size() == 1) return *match;
        throw Error{EINVAL, format("{} is ambiguous", prefix), format("choose from {}", join(rivals))};
    }

    void long_option(std::string_view word) {
        const std::string_view name = name_part(word);
        const Spelling& spelling = find_by_prefix(name);
        if (name.size() == word.size()) return apply(spelling, spelling.needs_value() ? take_value(spelling) : "");
        if (!spelling.may_take_value()) {
            throw Error{EINVAL, format("{} takes no value", spelling.name), format("write just {}", spelling.name)};
        }
        apply(spelling, word.substr(name.size() + 1));
    }

    void short_options(std::string_view word) {
        // Read as letters, -no-huge would be -n with the value "o-huge".
        if (name_part(word).size() > 2 && find(format("-{}", name_part(word))) != nullptr) {
            throw Error{EINVAL, format("{} needs two dashes", name_part(word)), format("did you mean -{}?", word)};
        }
        for (std::size_t i = 1; i < word.size(); ++i) {
            const Spelling* spelling = find(format("-{}", word[i]));
            if (spelling == nullptr) refuse_unknown(name_part(word));
            if (spelling->needs_value()) {
                return apply(*spelling, i + 1 < word.size() ? word.substr(i + 1) : take_value(*spelling));
            }
            apply(*spelling, "");
        }
    }

    std::string_view take_value(const Spelling& spelling) {
        if (!words_.empty() && !words_.front().starts_with("--")) return take_word();
        throw Error{EINVAL, format("{} needs a value", spelling.name),
                    format("write {} {}", spelling.name, spelling.option->value)};
    }

    void apply(const Spelling& spelling, std::string_view text) {
        if (spelling.retired) {
            notices_.notice("{} is an old spelling of {}", spelling.name,
                            join(split(spelling.option->names, ' '), " or "));
        }
        spelling.option->apply({spelling.name, text});
        // Under the name of its first use, so that two spellings count as one option.
        const std::string_view name = first_names_.emplace(spelling.option, spelling.name).first->second;
        if (!spelling.option->repeats) values_.note(name, text);
    }

    [[noreturn]] void refuse_unknown(std::string_view name) const {
        std::vector<std::string_view> candidates;
        for (const Spelling& spelling : spellings_) {
            if (spelling.name.starts_with("--") && !spelling.retired) candidates.push_back(spelling.name.substr(2));
        }
        const auto guess = nearest(without_dashes(name), candidates);
        std::string remedy = hint_ ? hint_(name, guess.has_value()) : "";
        if (remedy.empty()) remedy = guess ? format("did you mean --{}?", *guess) : "--help lists the options";
        throw Error{EINVAL, format("unknown option {}", name), remedy};
    }

    [[noreturn]] static void refuse_pasted_dash(std::string_view word, std::string_view bare) {
        throw Error{EINVAL, format("'{}' starts with a typographic dash, as pasted from a web page", word),
                    format("did you mean {}{}?", name_part(bare).size() == 1 ? "-" : "--", bare)};
    }

    [[noreturn]] void refuse_bare_word(std::string_view word) const {
        std::string remedy = hint_ ? hint_(word, false) : "";
        if (remedy.empty()) remedy = "--help lists the options";
        if (find(format("--{}", name_part(word))) != nullptr) remedy = format("did you mean --{}?", word);
        throw Error{EINVAL, format("unexpected argument '{}'", word), remedy};
    }

    std::vector<Spelling> spellings_;
    std::span<const std::string> words_;
    const log::Component& notices_;
    const OptionHint& hint_;
    std::map<const Option*, std::string_view> first_names_;
    SingleValues values_;
};

}  // namespace

void SingleValues::note(std::string_view name, std::string_view text) {
    const std::string& first = given_.emplace(name, text).first->second;
    if (first == text) return;
    throw Error{EINVAL, format("{} is given twice, as '{}' and as '{}'", name, first, text),
                "it takes one value, so leave one out"};
}

std::uint64_t OptionValue::number(std::uint64_t min, std::uint64_t max) const {
    return parse_number(name, text, min, max);
}

double OptionValue::seconds() const {
    double number = 0;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number).ptr == end && number >= 0.001 && number <= 1e8) return number;
    throw Error{EINVAL, format("{} cannot be '{}'", name, text), "give seconds, from 0.001 to 100000000"};
}

std::size_t OptionValue::choice(std::initializer_list<std::string_view> choices) const {
    const auto* const found = std::ranges::find(choices, text);
    if (found == choices.end()) throw Error{EINVAL, format("{} cannot be '{}'", name, text), suggest(text, choices)};
    return found - choices.begin();
}

void parse_options(std::span<const Option> table, std::span<const std::string> words, const log::Component& notices,
                   const OptionHint& hint, std::vector<std::string>* operands) {
    Parser{table, words, notices, hint}.run(operands);
}

bool has_option(std::span<const Option> table, std::string_view name) {
    return std::ranges::count(spellings_of(table), name, &Spelling::name) != 0;
}

std::string option_help(std::span<const Option> table) {
    constexpr std::size_t column = 32;
    std::string text;
    for (const Option& option : table) {
        if (option.help.empty()) continue;
        const char* const gap = option.value.empty() || option.value.starts_with("[=") ? "" : " ";
        const std::string usage = format("  {}{}{}", join(split(option.names, ' ')), gap, option.value);
        text += usage.size() + 2 > column ? format("{}\n{:{}}", usage, "", column) : format("{:{}}", usage, column);
        text += format("{}\n", option.help);
    }
    return text;
}

}  // namespace millrace::detail
