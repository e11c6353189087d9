#include <millrace/error.hpp>

namespace millrace {

namespace {

constexpr std::string_view separator = "; ";

/// A zero byte in quoted input would end what() early.
std::string without_zeros(const std::string& text) {
    std::string whole;
    for (const char letter : text) letter == '\0' ? whole += "\\x00" : whole += letter;
    return whole;
}

}  // namespace

Error::Error(int number, const std::string& cause, const std::string& remedy)
    : std::system_error{number, std::generic_category()},
      // NOLINTNEXTLINE(bugprone-throw-keyword-missing): the member only stores the text
      message_{without_zeros(remedy.empty() ? cause : format("{}{}{}", cause, separator, remedy))},
      cause_length_{without_zeros(cause).size()} {}

Error Error::from_errno(int number, const std::string& operation, const std::string& remedy) {
    return {number, format("{}: {}", operation, std::generic_category().message(number)), remedy};
}

std::string Error::cause() const { return std::string{what()}.substr(0, cause_length_); }

std::string Error::remedy() const {
    const std::string message = what();
    return message.size() > cause_length_ ? message.substr(cause_length_ + separator.size()) : std::string{};
}

}  // namespace millrace
