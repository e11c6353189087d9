// Reads the words of a flow rule one by one. Whatever it is asked for is also what an error, or completion, offers.
#pragma once

#include <algorithm>

#include <millrace/detail/text.hpp>

#include "console/grammar.hpp"

namespace millrace::testpmd {

class Cursor {
public:
    explicit Cursor(Words words) : words_{words} {}

    bool at_end() const { return position_ == words_.size(); }
    /// Empty at the end.
    std::string_view peek() const { return at_end() ? std::string_view{} : words_[position_]; }

    std::string_view choose(const std::vector<std::string_view>& keywords) {
        if (at_end() || std::ranges::count(keywords, peek()) == 0)
            throw SyntaxError{position_, {keywords.begin(), keywords.end()}};
        return words_[position_++];
    }

    /// The entry of `table` that the word names, or null for one of `others`.
    template <typename Table>
    const auto* choose_from(const Table& table, std::vector<std::string_view> others = {}) {
        for (const auto& entry : table) others.push_back(entry.name);
        const std::string_view word = choose(others);
        const auto found = std::ranges::find_if(table, [&](const auto& entry) { return entry.name == word; });
        return found == std::end(table) ? nullptr : &*found;
    }

    /// `read` turns the word into a value, or throws an Error. `expected` is for messages: "<mac>".
    auto value(std::vector<std::string> expected, const auto& read) {
        if (at_end()) throw SyntaxError{position_, std::move(expected)};
        try {
            auto result = read(peek());
            ++position_;
            return result;
        } catch (const Error& error) {
            throw SyntaxError{position_, std::move(expected), error.what()};
        }
    }

    std::uint64_t number(std::string_view name, std::uint64_t most, std::vector<std::string> others = {}) {
        others.push_back(format("<{}>", name));
        if (!detail::to_number(peek())) throw SyntaxError{position_, std::move(others)};
        return value(std::move(others),
                     [&](std::string_view word) { return detail::parse_number(name, word, 0, most); });
    }

    bool skip(std::string_view keyword) {
        const bool present = !at_end() && peek() == keyword;
        position_ += present ? 1 : 0;
        return present;
    }

    void finish() const {
        if (!at_end()) throw SyntaxError{position_, {}};
    }

private:
    Words words_;
    std::size_t position_ = 0;
};

/// Whether `word` is among the words of `list`. One that ends in * stands for all with that beginning.
inline bool is_listed(std::string_view word, std::string_view list) {
    return std::ranges::any_of(detail::split(list, ' '), [&](std::string_view each) {
        return each.ends_with('*') ? word.starts_with(each.substr(0, each.size() - 1)) : word == each;
    });
}

}  // namespace millrace::testpmd
