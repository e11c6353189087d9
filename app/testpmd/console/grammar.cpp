#include "console/grammar.hpp"

#include <algorithm>
#include <optional>

#include <millrace/detail/text.hpp>
#include <millrace/ethernet.hpp>

namespace millrace::testpmd {

namespace {

constexpr std::string_view matches_nothing = "\x01";
constexpr std::size_t longest_quote = 60;

/// Each line is held against every command, so this does without the memory that a split would take.
std::string_view take_until(char separator, std::string_view& text) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    return piece;
}

/// One word of a syntax.
class Element {
public:
    explicit Element(std::string_view text)
        : optional_{text.starts_with('[')}, text_{optional_ ? text.substr(1, text.size() - 2) : text} {}

    bool optional() const { return optional_; }
    bool is_rest() const { return text_ == "..."; }
    bool is_argument() const { return optional_ || is_value() || text_.find('|') != std::string_view::npos; }

    std::string usage() const {
        const std::string shown = is_value() ? format("<{}>", name()) : std::string{text_};
        return optional_ ? format("[{}]", shown) : shown;
    }

    std::vector<std::string> expected() const {
        if (text_ == "<ports>") return {"<port>", "all"};
        if (is_value()) return {format("<{}>", name())};
        const auto choices = detail::split(text_, '|');
        return {choices.begin(), choices.end()};
    }

    /// Nothing if the word fits; otherwise what is wrong with it, which may be left unsaid.
    std::optional<std::string> objection(std::string_view word) const {
        // The system would read a name only as far as a zero byte.
        bool fits = word != matches_nothing && word.find('\0') == std::string_view::npos;
        if (!is_value()) fits = is_choice(word);
        if (text_ == "<port>" || text_ == "<ports>") {
            fits = detail::to_number(word) || (text_ == "<ports>" && word == "all");
        }
        if (!fits) return "";
        try {
            if (text_ == "<mac>") MacAddress::parse(word);
            check_range(word);
        } catch (const Error& error) {
            return error.what();
        }
        return std::nullopt;
    }

private:
    bool is_value() const { return text_.starts_with('<'); }
    std::string_view name() const { return text_.substr(1, text_.find_first_of(":>") - 1); }

    bool is_choice(std::string_view word) const {
        for (std::string_view choices = text_; !choices.empty();) {
            if (take_until('|', choices) == word) return true;
        }
        return false;
    }

    void check_range(std::string_view word) const {
        const std::size_t colon = text_.find(':');
        if (colon == std::string_view::npos) return;
        const auto ends = detail::split(text_.substr(colon + 1, text_.size() - colon - 2), '-');
        detail::parse_number(format("<{}>", name()), word, detail::to_number(ends.front()).value_or(0),
                             detail::to_number(ends.back()).value_or(0));
    }

    bool optional_;
    std::string_view text_;
};

std::optional<SyntaxError> match_rest(const Command& command, Words words, std::size_t position) {
    try {
        if (command.check_rest) command.check_rest(words.subspan(position));
    } catch (const SyntaxError& error) {
        return SyntaxError{std::min(position + error.position, words.size()), error.expected, error.problem};
    }
    return std::nullopt;
}

std::optional<SyntaxError> match(const Command& command, Words words, Arguments& arguments) {
    std::size_t position = 0;
    for (std::string_view syntax = command.syntax; !syntax.empty();) {
        const Element element{take_until(' ', syntax)};
        if (element.is_rest()) {
            arguments.rest.assign(words.begin() + position, words.end());
            return match_rest(command, words, position);
        }
        if (position == words.size()) {
            if (!element.optional()) return SyntaxError{position, element.expected()};
            arguments.values.emplace_back();
            continue;
        }
        const auto objection = element.objection(words[position]);
        if (objection) return SyntaxError{position, element.expected(), *objection};
        if (element.is_argument()) arguments.values.push_back(words[position]);
        ++position;
    }
    if (position < words.size()) return SyntaxError{position, {}};
    return std::nullopt;
}

void keep_furthest(SyntaxError& furthest, const SyntaxError& next) {
    if (next.position > furthest.position) furthest = SyntaxError{next.position, {}};
    if (next.position < furthest.position) return;
    if (furthest.problem.empty()) furthest.problem = next.problem;
    for (const std::string& word : next.expected) {
        if (std::ranges::count(furthest.expected, word) == 0) furthest.expected.push_back(word);
    }
}

/// Web pages and word processors put no-break and zero-width spaces, and byte-order marks, between words.
std::size_t blank_at(std::string_view text) {
    for (const std::string_view blank :
         {" ", "\t", "\r", "\n", "\f", "\x1a", "\u00a0", "\u202f", "\u200b", "\u3000", "\ufeff"}) {
        if (text.starts_with(blank)) return blank.size();
    }
    return 0;
}

std::string shortened(std::string_view word) {
    return detail::printable(word.substr(0, longest_quote)) + (word.size() > longest_quote ? "..." : "");
}

std::string remedy_for(std::string_view word, const std::vector<std::string>& expected) {
    if (expected.empty()) return "the command ends before it";
    std::vector<std::string_view> keywords{expected.begin(), expected.end()};
    const std::string all = detail::join(keywords);
    std::erase_if(keywords, [](std::string_view each) { return each.starts_with('<'); });
    std::string lower{word.substr(0, longest_quote)};
    std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (const auto guess = detail::nearest(lower, keywords)) return format("did you mean {}?", *guess);
    return format("expected {}{}", expected.size() > 1 ? "one of " : "", all);
}

}  // namespace

std::uint64_t Arguments::number(std::size_t index) const {
    return detail::parse_number("the number", values.at(index), 0, UINT64_MAX);
}

std::string Command::usage() const {
    std::string text;
    for (const std::string_view word : detail::split(syntax, ' ')) text += format(" {}", Element{word}.usage());
    return text.substr(1);
}

std::vector<std::string_view> split_words(std::string_view line) {
    std::vector<std::string_view> words;
    for (;;) {
        while (const std::size_t blank = blank_at(line)) line.remove_prefix(blank);
        if (line.empty() || line.front() == '#') return words;
        std::size_t end = line.front() == '"' ? line.find('"', 1) : std::string_view::npos;
        if (end != std::string_view::npos) {
            words.push_back(line.substr(1, end++ - 1));
        } else {
            for (end = 1; end < line.size() && blank_at(line.substr(end)) == 0;) ++end;
            words.push_back(line.substr(0, end));
        }
        line.remove_prefix(end);
    }
}

Parsed parse_command(const Commands& commands, Words words) {
    SyntaxError furthest{0, {}};
    for (const Command& command : commands) {
        Arguments arguments{.line = words};
        const auto error = match(command, words, arguments);
        if (!error) return {&command, std::move(arguments)};
        keep_furthest(furthest, *error);
    }
    throw SyntaxError{furthest};
}

std::vector<std::string> next_words(const Commands& commands, Words words) {
    std::vector<std::string_view> probe{words.begin(), words.end()};
    probe.push_back(matches_nothing);
    SyntaxError next{words.size(), {}};
    for (const Command& command : commands) {
        Arguments unused;
        const auto error = match(command, probe, unused);
        if (error && error->position == words.size()) keep_furthest(next, *error);
    }
    return next.expected;
}

std::vector<const Command*> commands_starting_with(const Commands& commands, Words words) {
    std::vector<const Command*> found;
    for (const Command& command : commands) {
        Arguments unused;
        const auto error = match(command, words, unused);
        if (!error || error->position == words.size()) found.push_back(&command);
    }
    return found;
}

std::string explain(const SyntaxError& error, Words words) {
    if (!error.problem.empty()) return format("Bad arguments: {}", detail::printable(error.problem));
    if (error.position >= words.size()) {
        return format("Bad arguments: the line ends too soon; {}", remedy_for("", error.expected));
    }
    const std::string_view word = words[error.position];
    if (error.position == 0)
        return format("Command not found: '{}'; {}", shortened(word), remedy_for(word, error.expected));
    return format("Bad arguments: unexpected '{}'; {}", shortened(word), remedy_for(word, error.expected));
}

std::string underline(const SyntaxError& error, Words words) {
    std::string before = " ";
    for (const std::string_view word : words.first(std::min(error.position, words.size())))
        before += format(" {}", shortened(word));
    if (before.size() > longest_quote) before = format("  ...{}", before.substr(before.size() - longest_quote));
    const std::string word = error.position < words.size() ? shortened(words[error.position]) : "";
    return format("{} {}\n{:{}} {:^<{}}", before, word, "", before.size(), "^", std::max<std::size_t>(word.size(), 1));
}

}  // namespace millrace::testpmd
