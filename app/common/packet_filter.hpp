#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace millrace::app {

/// An expression in tcpdump's language, for Ethernet frames.
class PacketFilter {
public:
    /// Throws an Error for a bad one.
    explicit PacketFilter(const std::string& expression);

    bool passes(std::span<const std::byte> frame) const noexcept;
    /// As classic BPF. There are none for an empty expression.
    std::span<const std::byte> instructions() const noexcept { return std::as_bytes(std::span{instructions_}); }

private:
    std::vector<std::uint64_t> instructions_;
};

}  // namespace millrace::app
