#include "values.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::testpmd {

namespace {

constexpr unsigned most_segments = 255;

[[noreturn]] void refuse(std::string_view what, std::string_view text, const std::string& remedy) {
    throw Error{EINVAL, format("{} cannot be '{}'", what, text), remedy};
}

std::vector<unsigned> parse_lengths(std::string_view what, std::string_view text, unsigned least) {
    std::vector<unsigned> lengths;
    for (const std::string_view length : detail::split(text, ','))
        lengths.push_back(detail::parse_number(what, length, least, UINT16_MAX));
    return lengths;
}

}  // namespace

std::uint64_t parse_mask(std::string_view what, std::string_view text) {
    const bool marked = text.starts_with("0x") || text.starts_with("0X");
    if (const auto bits = detail::to_number(format("{}{}", marked ? "" : "0x", text))) return *bits;
    refuse(what, text, "give a hexadecimal mask of up to 64 bits, such as 0xe");
}

std::vector<unsigned> parse_mask_as_list(std::string_view what, std::string_view text) {
    const std::uint64_t mask = parse_mask(what, text);
    if (mask == 0) refuse(what, text, "set one bit at least");
    std::vector<unsigned> list;
    for (unsigned bit = 0; bit < 64; ++bit) {
        if ((mask >> bit & 1) != 0) list.push_back(bit);
    }
    return list;
}

std::vector<unsigned> parse_list(std::string_view what, std::string_view text, unsigned most) {
    std::vector<unsigned> list;
    for (const std::string_view range : detail::split(text, ',')) {
        const auto ends = detail::split(range, '-');
        const unsigned first = detail::parse_number(what, ends.front(), 0, most);
        const unsigned last = detail::parse_number(what, ends.back(), 0, most);
        if (ends.size() > 2 || last < first) refuse(what, text, "write it like 0,2-4");
        for (unsigned number = first; number <= last; ++number) {
            if (std::ranges::count(list, number) != 0) refuse(what, text, format("name {} only once", number));
            list.push_back(number);
        }
    }
    return list;
}

std::vector<std::vector<unsigned>> parse_tuples(std::string_view what, std::string_view text, std::size_t size) {
    const std::string remedy = format("give groups of {} numbers, like ({}1),({}0)", size, size == 2 ? "0," : "0,3,",
                                      size == 2 ? "1," : "1,3,");
    std::string rest{text};
    std::erase(rest, ' ');
    std::vector<std::vector<unsigned>> tuples;
    for (std::size_t start = 0; start < rest.size() || tuples.empty();) {
        const std::size_t end = rest.find(')', start);
        if (end == std::string::npos || rest[start] != '(') refuse(what, text, remedy);
        const std::string_view group = std::string_view{rest}.substr(start, end + 1 - start);
        start = end + (rest[end + 1] == ',' ? 2 : 1);
        auto& tuple = tuples.emplace_back();
        for (const std::string_view number : detail::split(group.substr(1, group.size() - 2), ',')) {
            tuple.push_back(detail::parse_number(what, number, 0, UINT16_MAX));
        }
        if (tuple.size() != size) refuse(what, text, remedy);
    }
    return tuples;
}

std::vector<unsigned> parse_segments(std::string_view what, std::string_view text) {
    std::vector<unsigned> segments = parse_lengths(what, text, 1);
    const unsigned total = std::reduce(segments.begin(), segments.end());
    if (segments.size() <= most_segments && total >= shortest_frame && total <= UINT16_MAX) return segments;
    refuse(what, text,
           format("give up to {} lengths that add up to between {} and {}", most_segments, shortest_frame, UINT16_MAX));
}

std::vector<unsigned> parse_parts(std::string_view what, std::string_view text, unsigned least) {
    constexpr std::size_t most_parts = 32;
    std::vector<unsigned> parts = parse_lengths(what, text, least);
    if (parts.empty() || parts.size() > most_parts) refuse(what, text, format("give 1 to {} numbers", most_parts));
    return parts;
}

std::array<std::uint32_t, 2> parse_gaps(std::string_view what, std::string_view text) {
    const auto words = detail::split(text, ',');
    std::array<std::uint32_t, 2> gaps{};
    if (words.empty() || words.size() > gaps.size()) refuse(what, text, "write it like 1000000 or 1000000,500");
    for (std::size_t i = 0; i < words.size(); ++i) gaps[i] = detail::parse_number(what, words[i], 0, UINT32_MAX);
    if (gaps[0] == 0 && gaps[1] != 0) refuse(what, text, "give the time between bursts too");
    return gaps;
}

std::chrono::duration<double> parse_seconds(std::string_view what, std::string_view text) {
    double number = 0;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number).ptr == end && number >= 0.001 && number <= 1e6) {
        return std::chrono::duration<double>{number};
    }
    refuse(what, text, "give seconds, from 0.001 to 1000000");
}

}  // namespace millrace::testpmd
