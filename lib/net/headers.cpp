#include <millrace/headers.hpp>

#include <arpa/inet.h>

#include <millrace/error.hpp>

namespace millrace {

namespace {

template <typename Address>
Address parse_address(int family, std::string_view text, const char* kind, const char* example) {
    Address address{};
    const bool whole = text.find('\0') == std::string_view::npos;
    if (whole && inet_pton(family, std::string{text}.c_str(), &address) == 1) return address;
    throw Error{EINVAL, format("'{}' is not an {} address", text, kind), format("write it like {}", example)};
}

std::string address_text(int family, const void* address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(family, address, text.data(), text.size());
}

}  // namespace

Ipv4Address Ipv4Address::parse(std::string_view text) {
    return parse_address<Ipv4Address>(AF_INET, text, "IPv4", "192.0.2.1");
}

std::string Ipv4Address::to_string() const { return address_text(AF_INET, this); }

Ipv6Address Ipv6Address::parse(std::string_view text) {
    return parse_address<Ipv6Address>(AF_INET6, text, "IPv6", "2001:db8::1");
}

std::string Ipv6Address::to_string() const { return address_text(AF_INET6, this); }

}  // namespace millrace
