#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <millrace/endian.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct MacAddress {
    std::array<std::uint8_t, 6> bytes;

    /// Six hexadecimal bytes with colons or hyphens between them. Throws an Error otherwise.
    static MacAddress parse(std::string_view text);
    static constexpr MacAddress broadcast() noexcept { return {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}; }

    /// In upper case, as DPDK prints it.
    std::string to_string() const;
    /// True of the broadcast address too.
    constexpr bool is_multicast() const noexcept { return (bytes[0] & 1) != 0; }
    bool operator==(const MacAddress&) const = default;
};

struct EthernetHeader {
    MacAddress destination;
    MacAddress source;
    be16 type;

    void swap_addresses() noexcept { std::swap(destination, source); }
};
static_assert(sizeof(EthernetHeader) == 14);

}  // namespace millrace
#pragma GCC visibility pop
