#include "address_range.hpp"

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::app {

namespace {

__uint128_t number_of(std::string_view address, bool ipv6) {
    __uint128_t number = 0;
    const auto read = [&](const auto& parsed) {
        for (const std::uint8_t byte : parsed.bytes) number = number << 8 | byte;
    };
    ipv6 ? read(Ipv6Address::parse(address)) : read(Ipv4Address::parse(address));
    return number;
}

}  // namespace

AddressRange AddressRange::parse(std::string_view what, std::string_view text) {
    const std::size_t mark = text.find_first_of("-/");
    AddressRange range{.ipv6 = text.find(':') < mark};
    __uint128_t last = range.first = number_of(text.substr(0, mark), range.ipv6);
    if (mark == std::string_view::npos) return range;
    if (const std::string_view rest = text.substr(mark + 1); text[mark] == '-') {
        last = number_of(rest, range.ipv6);
    } else {
        const unsigned bits = range.ipv6 ? 128 : 32;
        const std::uint64_t free_bits = bits - detail::parse_number(format("the prefix of {}", what), rest, 1, bits);
        last |= (__uint128_t{1} << free_bits) - 1;
        range.first = last >> free_bits << free_bits;
    }
    if (last < range.first)
        throw Error{EINVAL, format("{} {} ends before it starts", what, text), "give the lower address first"};
    range.count = std::min<__uint128_t>(last - range.first, UINT64_MAX - 1) + 1;
    return range;
}

Ipv6Address AddressRange::ipv6_at(std::uint64_t index) const noexcept {
    Ipv6Address address{};
    for (unsigned i = 0; i < sizeof address; ++i) address.bytes[i] = (first + index) >> (120 - 8 * i);
    return address;
}

Ipv4Address AddressRange::ipv4_at(std::uint64_t index) const noexcept {
    return std::bit_cast<Ipv4Address>(wire32{static_cast<std::uint32_t>(first + index)});
}

std::string AddressRange::text_at(std::uint64_t index) const {
    return ipv6 ? ipv6_at(index).to_string() : ipv4_at(index).to_string();
}

std::string AddressRange::to_string() const {
    return count == 1 ? text_at(0) : format("{}-{}", text_at(0), text_at(count - 1));
}

bool AddressRange::is_multicast(std::uint64_t index) const noexcept {
    return ipv6 ? (first + index) >> 120 == 0xff : (first + index) >> 28 == 0xe;
}

}  // namespace millrace::app
