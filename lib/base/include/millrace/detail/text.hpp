// Reading what users type, and answering them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// The whole of `text` as a decimal or 0x number; nothing for "2x", "-1", "" or an overflow.
std::optional<std::uint64_t> to_number(std::string_view text);

/// The same, but throws an Error that names `what` (such as "--rxq") and the range.
std::uint64_t parse_number(std::string_view what, std::string_view text, std::uint64_t min, std::uint64_t max);

/// A number that is not negative, times the scale of the unit behind it: "2.5 Gbps". `units` are in lower case, and
/// match any.
std::optional<double> to_quantity(std::string_view text,
                                  std::initializer_list<std::pair<std::string_view, double>> units);
/// The same for `unit` behind k, M, G, T or nothing.
std::optional<double> to_prefixed(std::string_view text, std::string_view unit);
/// Of bps, bit/s or b/s. Nothing for Bps and B/s, which may be bytes.
std::optional<double> to_bit_rate(std::string_view text);

/// Empty pieces are kept.
std::vector<std::string_view> split(std::string_view text, char separator);
/// The same, but a separator within () or [] does not split; nothing if they are unbalanced.
std::optional<std::vector<std::string_view>> split_outside_brackets(std::string_view text, char separator);
std::string join(std::span<const std::string_view> words, std::string_view separator = ", ");

/// The candidate that `word` is most likely a misspelling of, if any is near.
std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> candidates);

/// A remedy for an unknown word: "did you mean X?", or else "choose from A, B, C".
std::string suggest(std::string_view word, std::span<const std::string_view> candidates);

/// `text` with each control character written as \xNN.
std::string printable(std::string_view text);

/// The first line of a small file such as a sysfs attribute; nothing if it cannot be read.
std::optional<std::string> read_line(const std::string& path);

/// The names in a folder, sorted, without the hidden ones. Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

}  // namespace millrace::detail
#pragma GCC visibility pop
