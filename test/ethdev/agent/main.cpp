#include <iostream>

#include <millrace/detail/text.hpp>

#include "agent.hpp"

namespace agent {

Request::Request(const std::string& line) : operation{line.substr(0, line.find(' '))} {
    rest = line.substr(operation.size());
    for (const std::string_view word : detail::split(rest, ' ')) {
        const std::size_t equals = word.find('=');
        if (equals != std::string_view::npos) values_.emplace(word.substr(0, equals), word.substr(equals + 1));
    }
}

std::uint64_t Request::number(const std::string& key, std::uint64_t otherwise) const {
    return has(key) ? detail::parse_number(key, text(key), 0, UINT64_MAX) : otherwise;
}

std::optional<unsigned> Request::optional(const std::string& key) const {
    return has(key) ? std::optional<unsigned>{number(key)} : std::nullopt;
}

std::vector<std::string> Request::list(const std::string& key) const {
    if (text(key).empty()) return {};
    const auto pieces = detail::split(values_.at(key), ',');
    return {pieces.begin(), pieces.end()};
}

std::vector<std::uint16_t> Request::numbers(const std::string& key) const {
    std::vector<std::uint16_t> result;
    for (const std::string& piece : list(key)) result.push_back(detail::parse_number(key, piece, 0, UINT16_MAX));
    return result;
}

std::vector<std::uint8_t> Request::bytes(const std::string& key) const {
    const std::string digits = text(key);
    std::vector<std::uint8_t> result(digits.size() / 2);
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = std::stoi(digits.substr(2 * i, 2), nullptr, 16);
    return result;
}

Json::Json(const std::string& value) : text{"\""} {
    for (const unsigned char letter : value) {
        const bool plain = letter >= ' ' && letter != '"' && letter != '\\';
        text += plain ? std::string(1, letter) : format("\\u{:04x}", unsigned{letter});
    }
    text += '"';
}

Json Json::array(const std::vector<Json>& elements) {
    Json result;
    result.text = "[";
    for (const Json& element : elements) (result.text += &element == elements.data() ? "" : ",") += element.text;
    result.text += ']';
    return result;
}

Json Json::object(const std::vector<std::pair<std::string, Json>>& members) {
    Json result;
    result.text = "{";
    for (const auto& [name, value] : members) {
        result.text += format("{}\"{}\":{}", result.text.size() == 1 ? "" : ",", name, value.text);
    }
    result.text += '}';
    return result;
}

Json Json::hex(std::span<const std::uint8_t> bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    Json result;
    result.text = "\"";
    for (const unsigned byte : bytes) (result.text += digits[byte >> 4]) += digits[byte & 15];
    result.text += '"';
    return result;
}

}  // namespace agent

int main(int argc, char** argv) try {
    using agent::Json;
    agent::State state{argc, argv};
    agent::Operations operations = agent::control_operations();
    operations.merge(agent::traffic_operations());
    for (std::string line; std::getline(std::cin, line) && !line.empty();) {
        const agent::Request request{line};
        Json answer;
        try {
            answer = Json::object({{"result", operations.at(request.operation)(state, request)}});
        } catch (const millrace::Error& error) {
            answer = Json::object({{"error", error.what()}, {"errno", error.code().value()}});
        }
        std::cout << answer.text << std::endl;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
