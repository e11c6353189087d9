#include "core_list.hpp"

#include <algorithm>
#include <map>

#include <millrace/detail/text.hpp>

namespace millrace::detail {

namespace {

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
    return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

/// A number, a range, or a list of those in parentheses.
std::optional<std::vector<unsigned>> parse_group(std::string_view text, unsigned end) {
    text = trimmed(text);
    if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
    return parse_ranges(text, end);
}

}  // namespace

std::optional<std::vector<unsigned>> parse_ranges(std::string_view text, unsigned end) {
    std::vector<bool> named(end);
    for (const std::string_view range : split(text, ',')) {
        const auto bounds = split(range, '-');
        const auto first = to_number(trimmed(bounds.front()));
        const auto last = to_number(trimmed(bounds.back()));
        if (bounds.size() > 2 || !first || !last || *first >= end || *last >= end) return std::nullopt;
        for (auto number = std::min(*first, *last); number <= std::max(*first, *last); ++number) named[number] = true;
    }
    std::vector<unsigned> numbers;
    for (unsigned number = 0; number < end; ++number) {
        if (named[number]) numbers.push_back(number);
    }
    return numbers;
}

std::string format_ranges(std::span<const unsigned> numbers) {
    std::string text;
    for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
        while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
        text += format("{}{}", first == 0 ? "" : ",", numbers[first]);
        if (last != first) text += format("-{}", numbers[last]);
    }
    return text;
}

std::vector<LcoreConfig> parse_core_mask(const OptionValue& value) {
    const auto malformed = [&value] {
        return Error{EINVAL, format("{} cannot be '{}'", value.name, value.text),
                     format("give a hexadecimal mask of CPUs below {}, such as 0x3, or a list with -l", max_lcores)};
    };
    std::string_view digits = trimmed(value.text);
    if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
    std::vector<LcoreConfig> lcores;
    for (unsigned base = 0; !digits.empty(); base += 4, digits.remove_suffix(1)) {
        const auto nibble = to_number(format("0x{}", digits.back()));
        if (!nibble || (*nibble != 0 && base >= max_lcores)) throw malformed();
        for (unsigned bit = 0; bit < 4; ++bit) {
            if ((*nibble >> bit & 1) != 0) lcores.push_back({base + bit, {base + bit}});
        }
    }
    if (lcores.empty()) throw malformed();
    return lcores;
}

std::vector<LcoreConfig> parse_core_map(const OptionValue& value) {
    const auto malformed = [&value] {
        return Error{EINVAL, format("{} cannot be '{}'", value.name, value.text),
                     format("give CPUs as in 0,2-4, or lcores@CPUs as in 0@8,(1-2)@(9,11), with lcore ids up to {} and "
                            "CPUs up to {}",
                            max_lcores - 1, max_cpus - 1)};
    };
    const auto entries = split_outside_brackets(value.text, ',');
    if (!entries) throw malformed();
    // Shared, as later entries may replace a set of thousands of CPUs many times over. Null for the lcore's own CPU.
    std::map<unsigned, std::shared_ptr<std::vector<unsigned>>> cpus_by_id;
    for (const std::string_view entry : *entries) {
        const auto sides = split(entry, '@');
        const auto ids = parse_group(sides.front(), max_lcores);
        const auto cpus = parse_group(sides.back(), max_cpus);
        if (sides.size() > 2 || !ids || !cpus) throw malformed();
        // "0-3" puts each lcore on its own CPU, while "(0-3)" lets all four roam over all four.
        const bool one_each = sides.size() == 1 && !trimmed(entry).starts_with('(');
        const auto shared = one_each ? nullptr : std::make_shared<std::vector<unsigned>>(*cpus);
        for (const unsigned id : *ids) cpus_by_id[id] = shared;
    }
    std::vector<LcoreConfig> lcores;
    lcores.reserve(cpus_by_id.size());
    for (const auto& [id, cpus] : cpus_by_id) lcores.push_back({id, cpus ? *cpus : std::vector{id}});
    return lcores;
}

}  // namespace millrace::detail
