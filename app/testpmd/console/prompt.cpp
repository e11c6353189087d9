#include "console/prompt.hpp"

#include <histedit.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

#include <millrace/detail/text.hpp>

#include "console/script.hpp"
#include "output.hpp"

namespace millrace::testpmd {

namespace {

constexpr int history_lines = 1000;
constexpr std::size_t most_commands_explained = 8;

void show_prompt() { write_text(prompt_text); }

std::string_view common_start(const std::vector<std::string>& words) {
    std::string_view start = words.front();
    for (const std::string& word : words)
        start = start.substr(0, std::ranges::mismatch(start, word).in1 - start.begin());
    return start;
}

}  // namespace

class Prompt::Editor {
public:
    Editor(Input& input, const Commands& commands) : input_{input}, commands_{commands} {
        std::setlocale(LC_CTYPE, "C.UTF-8");
        line_ = el_init("millrace-testpmd", stdin, stdout, stderr);
        HistEvent event;
        history(history_, &event, H_SETSIZE, history_lines);
        history(history_, &event, H_SETUNIQUE, 1);
        el_set(line_, EL_CLIENTDATA, this);
        el_set(line_, EL_EDITOR, "emacs");
        el_set(line_, EL_HIST, history, history_);
        el_set(
            line_, EL_PROMPT, +[](EditLine*) { return prompt_text; });
        el_set(
            line_, EL_GETCFN, +[](EditLine* line, wchar_t* letter) { return of(line).read_letter(letter); });
        // The narrow form leaks its copies of the two texts.
        el_wset(
            line_, EL_ADDFN, L"complete", L"", +[](EditLine* line, wint_t) { return of(line).complete(); });
        el_set(line_, EL_BIND, "^I", "complete", nullptr);
        el_set(line_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
        el_set(line_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
        el_set(line_, EL_BIND, "\033[3~", "ed-delete-next-char", nullptr);
    }
    Editor(const Editor&) = delete;
    Editor& operator=(const Editor&) = delete;
    ~Editor() {
        el_end(line_);
        history_end(history_);
    }

    std::optional<std::string> read_line() {
        el_resize(line_);
        el_set(line_, EL_PREP_TERM, 1);  // before the prompt shows, or what a script types at once is echoed twice
        int count = 0;
        const char* const text = el_gets(line_, &count);
        if (text == nullptr || input_.signalled()) return std::nullopt;
        std::string line{text};
        if (line.ends_with('\n')) line.pop_back();
        HistEvent event;
        if (!split_words(line).empty()) history(history_, &event, H_ENTER, line.c_str());
        return line;
    }

    void redraw() { el_set(line_, EL_REFRESH); }

private:
    static Editor& of(EditLine* line) {
        void* editor = nullptr;
        el_get(line, EL_CLIENTDATA, &editor);
        return *static_cast<Editor*>(editor);
    }

    int read_letter(wchar_t* letter) {
        std::mbstate_t state{};
        while (const auto byte = input_.read()) {
            const auto result = static_cast<ssize_t>(std::mbrtowc(letter, &*byte, 1, &state));
            if (result == -1) *letter = L'?';
            if (result != -2) return 1;
        }
        return 0;
    }

    unsigned char complete() {
        const LineInfo* const info = el_line(line_);
        const std::string typed{info->buffer, info->cursor};
        auto words = split_words(typed);
        std::string_view partial;
        if (!words.empty() && words.back().data() + words.back().size() == typed.data() + typed.size()) {
            partial = words.back();
            words.pop_back();
        }
        std::vector<std::string> choices = next_words(commands_, words);
        std::erase_if(choices, [&](const std::string& choice) { return !choice.starts_with(partial); });
        if (choices.empty()) return CC_ERROR;
        const std::string_view start = common_start(choices);
        if (start.starts_with('<') || (choices.size() > 1 && start == partial)) {
            list(choices, words);
            return CC_REDISPLAY;
        }
        el_insertstr(line_, format("{}{}", start.substr(partial.size()), choices.size() == 1 ? " " : "").c_str());
        return CC_REFRESH;
    }

    void list(std::vector<std::string>& choices, Words words) const {
        std::ranges::sort(choices);
        print("\n  {}", detail::join(std::vector<std::string_view>{choices.begin(), choices.end()}, "  "));
        const auto commands = commands_starting_with(commands_, words);
        if (commands.size() > most_commands_explained) return;
        for (const Command* command : commands) print("  {}: {}", command->usage(), command->help);
    }

    Input& input_;
    const Commands& commands_;
    History* history_ = history_init();
    EditLine* line_ = nullptr;
};

Prompt::Prompt(Input& input, const Commands& commands)
    : input_{input}, editor_{on_terminal() ? std::make_unique<Editor>(input, commands) : nullptr} {}

Prompt::~Prompt() = default;

std::optional<std::string> Prompt::read_line() {
    input_.around_report = [this](const auto& report) {
        report();
        editor_ ? editor_->redraw() : show_prompt();
    };
    auto line = editor_ ? editor_->read_line() : read_plain_line();
    input_.around_report = nullptr;
    if (!line) print("");
    return line;
}

std::optional<std::string> Prompt::read_plain_line() {
    show_prompt();
    std::string line;
    std::optional<char> byte;
    while ((byte = input_.read()) && byte != '\n') {
        line += *byte;
        if (line.size() <= longest_line) continue;
        throw Error{E2BIG, format("a line of standard input is longer than {} bytes", longest_line),
                    "give one command a line"};
    }
    if (input_.signalled() || (!byte && line.empty())) return std::nullopt;
    if (line.ends_with('\r')) line.pop_back();
    print("{}", detail::printable(line));  // so that a log reads as the session would on a terminal
    return line;
}

}  // namespace millrace::testpmd
