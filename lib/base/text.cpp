#include <millrace/detail/text.hpp>

#include <dirent.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <memory>
#include <numeric>

#include <millrace/error.hpp>

namespace millrace::detail {

namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i <= to.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

// A file that cannot be read for want of descriptors or memory must not pass for a missing one.
void require_no_shortage(int error, const std::string& path) {
    if (error != ENOMEM && error != EMFILE && error != ENFILE) return;
    throw Error::from_errno(error, format("reading {}", path),
                            error == ENOMEM ? "free some memory" : "raise the limit with ulimit -n");
}

}  // namespace

std::optional<std::uint64_t> to_number(std::string_view text) {
    const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    if (hexadecimal) text.remove_prefix(2);
    std::uint64_t value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, status] = std::from_chars(text.data(), end, value, hexadecimal ? 16 : 10);
    if (status != std::errc{} || stop != end) return std::nullopt;
    return value;
}

std::uint64_t parse_number(std::string_view what, std::string_view text, std::uint64_t min, std::uint64_t max) {
    const auto value = to_number(text);
    if (value && *value >= min && *value <= max) return *value;
    throw Error{EINVAL, format("{} cannot be '{}'", what, text), format("give a whole number from {} to {}", min, max)};
}

std::optional<double> to_quantity(std::string_view text,
                                  std::initializer_list<std::pair<std::string_view, double>> units) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || !std::isfinite(number) || std::signbit(number)) return std::nullopt;
    text.remove_prefix(end - text.data());
    if (text.starts_with(' ')) text.remove_prefix(1);
    for (const auto& [unit, scale] : units) {
        if (unit.size() == text.size() && strncasecmp(unit.data(), text.data(), text.size()) == 0)
            return number * scale;
    }
    return std::nullopt;
}

std::optional<double> to_prefixed(std::string_view text, std::string_view unit) {
    const auto with = [unit](char prefix) { return format("{}{}", prefix, unit); };
    return to_quantity(text, {{unit, 1}, {with('k'), 1e3}, {with('m'), 1e6}, {with('g'), 1e9}, {with('t'), 1e12}});
}

std::optional<double> to_bit_rate(std::string_view text) {
    if (text.ends_with("Bps") || text.ends_with("B/s")) return std::nullopt;
    for (const std::string_view unit : {"bps", "bit/s", "b/s", "bit"}) {
        if (const auto rate = to_prefixed(text, unit)) return rate;
    }
    return std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    for (;;) {
        const std::size_t end = text.find(separator);
        pieces.push_back(text.substr(0, end));
        if (end == std::string_view::npos) return pieces;
        text.remove_prefix(end + 1);
    }
}

std::optional<std::vector<std::string_view>> split_outside_brackets(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    std::size_t start = 0;
    int depth = 0;
    for (std::size_t i = 0; i < text.size() && depth >= 0; ++i) {
        if (text[i] == '(' || text[i] == '[') ++depth;
        if (text[i] == ')' || text[i] == ']') --depth;
        if (text[i] != separator || depth != 0) continue;
        pieces.push_back(text.substr(start, i - start));
        start = i + 1;
    }
    if (depth != 0) return std::nullopt;
    pieces.push_back(text.substr(start));
    return pieces;
}

std::string join(std::span<const std::string_view> words, std::string_view separator) {
    std::string text;
    for (const std::string_view& word : words) {
        if (&word != words.data()) text += separator;
        text += word;
    }
    return text;
}

std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> candidates) {
    std::optional<std::string_view> best;
    std::size_t best_distance = std::min<std::size_t>(word.size() / 3, 3) + 2;
    for (const std::string_view candidate : candidates) {
        if (word.size() >= candidate.size() + best_distance) continue;  // spares the work on a huge word
        const std::size_t distance = edit_distance(word, candidate);
        if (distance < best_distance && distance < word.size()) {
            best = candidate;
            best_distance = distance;
        }
    }
    return best;
}

std::string suggest(std::string_view word, std::span<const std::string_view> candidates) {
    if (const auto guess = nearest(word, candidates)) return format("did you mean {}?", *guess);
    return format("choose from {}", join(candidates));
}

std::string printable(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        if (byte < 0x20 || byte == 0x7f) {
            result += format("\\x{:02x}", byte);
        } else {
            result += letter;
        }
    }
    return result;
}

std::optional<std::string> read_line(const std::string& path) {
    errno = 0;
    std::ifstream file{path};
    if (std::string line; std::getline(file, line)) return line;
    require_no_shortage(errno, path);
    return std::nullopt;
}

std::vector<std::string> list_folder(const std::string& path) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir(path.c_str()), closedir};
    if (!folder) require_no_shortage(errno, path);
    while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    }
    std::sort(names.begin(), names.end());
    return names;
}

}  // namespace millrace::detail
