#include "console/interpreter.hpp"

#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "console/prompt.hpp"

namespace millrace::testpmd {

namespace {

void run_words(Testpmd& testpmd, Words words) {
    if (words.empty()) return;
    const Parsed parsed = parse_command(all_commands(), words);
    parsed.command->run(testpmd, parsed.arguments);
}

}  // namespace

void run_prompt(Testpmd& testpmd) {
    Prompt prompt{testpmd.input, all_commands()};
    while (!testpmd.ending()) {
        const auto line = prompt.read_line();
        if (!line) return;
        const auto words = split_words(*line);
        try {
            run_words(testpmd, words);
        } catch (const SyntaxError& error) {
            print("{}\n{}", explain(error, words), underline(error, words));
        } catch (const Error& error) {
            std::fprintf(stderr, "%s\n", detail::printable(error.what()).c_str());
        }
    }
}

void run_script(Testpmd& testpmd, const std::string& path, const std::vector<ScriptLine>& lines) {
    for (const ScriptLine& line : lines) {
        if (testpmd.ending()) return;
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
