#include <millrace/ethernet.hpp>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace {

MacAddress MacAddress::parse(std::string_view text) {
    const auto parts = detail::split(text, text.find('-') == std::string_view::npos ? ':' : '-');
    MacAddress address{};
    for (std::size_t i = 0; i < address.bytes.size(); ++i) {
        const bool shaped = parts.size() == address.bytes.size() && parts[i].size() <= 2;
        const auto byte = shaped ? detail::to_number(format("0x{}", parts[i])) : std::nullopt;
        if (!byte) throw Error{EINVAL, format("'{}' is not a MAC address", text), "write it as 02:00:00:00:00:01"};
        address.bytes[i] = *byte;
    }
    return address;
}

std::string MacAddress::to_string() const {
    return format("{:02X}:{:02X}:{:02X}:{:02X}:{:02X}:{:02X}", bytes[0], bytes[1], bytes[2], bytes[3], bytes[4],
                  bytes[5]);
}

}  // namespace millrace
