// Command lines read from one table, with the habits of getopt_long: -n4, -ia, --x=1, --x 1 and unique prefixes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/log.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// One use of an option. The views last as long as the table and the words do.
struct OptionValue {
    std::string_view name;  ///< unabbreviated, for error messages
    std::string_view text;  ///< empty for a flag

    std::uint64_t number(std::uint64_t min, std::uint64_t max) const;
    /// Such as 10 or 0.5.
    double seconds() const;
    /// The position of the text among `choices`.
    std::size_t choice(std::initializer_list<std::string_view> choices) const;
};

struct Option {
    std::string_view names;  ///< every spelling, between spaces: "-a --allow"
    std::string_view value;  ///< its placeholder: "N"; "" for a flag; "[=N]" if it may be left out
    std::string_view help;   ///< empty to leave the option out of the help
    std::function<void(const OptionValue&)> apply;
    std::string_view retired = {};  ///< old spellings, which work with a notice: "-w --pci-whitelist"
    bool repeats = false;
};

/// For an option whose uses add up, or whose value is ignored. Any other is refused a second, different value.
inline Option repeatable(Option option) {
    option.repeats = true;
    return option;
}

/// Settings that hold one value each, such as the keys within an option.
class SingleValues {
public:
    /// Throws an Error that names both values if `name` has had another.
    void note(std::string_view name, std::string_view text);

private:
    std::map<std::string, std::string> given_;
};

/// For a word that the table lacks: where it belongs instead, as a remedy, or "" if nowhere.
/// `has_near_match` says that the table offers a likely correction of its own.
using OptionHint = std::function<std::string(std::string_view name, bool has_near_match)>;

/// Applies the options in `words`, in order. Anything else throws an Error with a suggestion. So does a bare word,
/// unless there are `operands` to add it to.
void parse_options(std::span<const Option> table, std::span<const std::string> words,
                   const log::Component& notices = log::user, const OptionHint& hint = {},
                   std::vector<std::string>* operands = nullptr);

/// Whether `name`, such as "--allow", is a full spelling in the table.
bool has_option(std::span<const Option> table, std::string_view name);

/// One line or two for each option.
std::string option_help(std::span<const Option> table);

}  // namespace millrace::detail
#pragma GCC visibility pop
