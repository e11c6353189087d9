#include "console/interpreter.hpp"

#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "console/prompt.hpp"

namespace millrace::testpmd {

namespace {

void run_words(Testpmd& testpmd, Words words) {
    if (words.empty()) return;
    const Parsed parsed = find_command(words);
    parsed.command->run(testpmd, parsed.arguments);
}

/// Shows what was wrong, if anything, and returns it.
std::optional<std::string> try_typed(Testpmd& testpmd, Words words) {
    try {
        run_words(testpmd, words);
        return std::nullopt;
    } catch (const SyntaxError& error) {
        print("{}\n{}", explain(error, words), underline(error, words));
        return explain(error, words);
    } catch (const Error& error) {
        std::fprintf(stderr, "%s\n", detail::printable(error.what()).c_str());
        return error.what();
    }
}

}  // namespace

void run_prompt(Testpmd& testpmd) {
    Prompt prompt{testpmd.input, all_commands()};
    std::string first_mistake;
    unsigned mistakes = 0;
    for (unsigned number = 1; !testpmd.ending(); ++number) {
        const auto line = prompt.read_line();
        if (!line) break;
        const auto mistake = try_typed(testpmd, split_words(*line));
        if (mistake && mistakes++ == 0) first_mistake = format("line {} of standard input: {}", number, *mistake);
    }
    if (mistakes == 0 || isatty(STDIN_FILENO) != 0) return;
    testpmd.failures.push_back(mistakes == 1 ? first_mistake
                                             : format("{} commands failed, the first at {}", mistakes, first_mistake));
}

void run_script(Testpmd& testpmd, const std::string& path, const std::vector<ScriptLine>& lines, bool echo) {
    for (const ScriptLine& line : lines) {
        if (testpmd.ending()) return;
        if (echo) print("[{}] {}", detail::printable(path), detail::printable(line.text));
        const auto words = split_words(line.text);
        try {
            run_words(testpmd, words);
        } catch (const SyntaxError& error) {
            throw Error{EINVAL, format("{}:{}: {}", path, line.number, explain(error, words))};
        } catch (const Error& error) {
            throw Error{error.code().value(), format("{}:{}: {}", path, line.number, error.cause()), error.remedy()};
        }
    }
    print("Read CLI commands from {}", detail::printable(path));
}

}  // namespace millrace::testpmd
