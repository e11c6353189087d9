// A command is declared once: its syntax, help and handler. Parsing, hints and completion all come from that.
// Nothing here needs a port.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <millrace/error.hpp>

namespace millrace::testpmd {

struct Testpmd;

using Words = std::span<const std::string_view>;

/// Where a line stops making sense, and what may stand there.
struct SyntaxError : std::exception {
    SyntaxError(std::size_t at, std::vector<std::string> may_stand, std::string why = {})
        : position{at}, expected{std::move(may_stand)}, problem{std::move(why)} {}
    const char* what() const noexcept override { return "Bad arguments"; }

    /// Of the offending word; the number of words if the line ends too soon.
    std::size_t position;
    /// Keywords, and values in angle brackets: "<mac>". Empty if the line should have ended.
    std::vector<std::string> expected;
    /// Optional: what is wrong with the word, in place of the usual wording.
    std::string problem;
};

/// The words of a line that its syntax leaves open (choices, values, optional words), numbered from 0.
struct Arguments {
    std::vector<std::string_view> values;
    /// What stands in the place of "...".
    std::vector<std::string_view> rest;
    /// All the words, for as long as the caller keeps them.
    Words line;

    /// Empty for an optional word that was left out.
    std::string_view operator[](std::size_t index) const { return values.at(index); }
    /// For a value that was declared as a number or a port.
    std::uint64_t number(std::size_t index) const;
    bool on(std::size_t index) const { return values.at(index) == "on"; }
};

struct Command {
    /// Words between spaces:
    ///     stop             a keyword
    ///     on|off           one of these
    ///     <count:1-512>    a number in that range
    ///     <port> <ports>   a port's number; that or "all"
    ///     <mac>            an Ethernet address
    ///     <file>           under any other name, any word
    ///     [retry]          any of the above, which the line may end before
    ///     ...              last: an open-ended grammar, which check_rest knows
    std::string syntax;
    std::string_view help;
    /// Refuses by throwing an Error.
    std::function<void(Testpmd&, const Arguments&)> run;
    /// Throws a SyntaxError, whose position counts from the first of these words, unless they are well formed. It
    /// changes nothing. To complete a line, it is called with a last word that matches nothing.
    std::function<void(Words rest)> check_rest = {};

    /// The syntax without the ranges.
    std::string usage() const;
};

using Commands = std::vector<Command>;

struct Parsed {
    const Command* command;
    Arguments arguments;
};

/// Splits at blanks of any kind. A word that starts with # begins a comment; one in double quotes may hold blanks.
std::vector<std::string_view> split_words(std::string_view line);

/// The first command that matches, or the SyntaxError of those that got furthest.
Parsed parse_command(const Commands& commands, Words words);

/// What may follow `words`.
std::vector<std::string> next_words(const Commands& commands, Words words);

/// The commands whose syntax can start with `words`.
std::vector<const Command*> commands_starting_with(const Commands& commands, Words words);

/// One line that names the word and suggests a fix.
std::string explain(const SyntaxError& error, Words words);

/// The line again, with the word underlined.
std::string underline(const SyntaxError& error, Words words);

}  // namespace millrace::testpmd
