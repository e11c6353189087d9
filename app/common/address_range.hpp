#pragma once

#include <millrace/headers.hpp>

namespace millrace::app {

/// Consecutive IPv4 or IPv6 addresses.
struct AddressRange {
    /// "A", "A-B" or "A/LENGTH". Throws an Error that names `what`.
    static AddressRange parse(std::string_view what, std::string_view text);

    /// An IPv4 address is in the last four bytes.
    Ipv6Address ipv6_at(std::uint64_t index) const noexcept;
    Ipv4Address ipv4_at(std::uint64_t index) const noexcept;
    std::string text_at(std::uint64_t index) const;
    std::string to_string() const;
    bool is_multicast(std::uint64_t index = 0) const noexcept;

    bool ipv6 = false;
    __uint128_t first = 0;
    /// UINT64_MAX for that many or more.
    std::uint64_t count = 1;
};

}  // namespace millrace::app
