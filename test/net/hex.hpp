#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace unit {

inline constexpr const char* microsoft_key =
    "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa";

inline std::vector<std::uint8_t> from_hex(const std::string& text) {
    std::vector<std::uint8_t> bytes(text.size() / 2);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::stoi(text.substr(2 * i, 2), nullptr, 16);
    return bytes;
}

}  // namespace unit
