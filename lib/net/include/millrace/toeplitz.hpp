// The hash that a card uses to choose a receive queue, for predicting its choice or making the same one.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <millrace/headers.hpp>
#include <millrace/parse.hpp>

#pragma GCC visibility push(default)
namespace millrace {

/// Looks up each input byte in a table made from the key: 12 KiB of it serve IPv4 with ports, and 36 KiB IPv6.
class Toeplitz {
public:
    /// The key has 40 to 256 bytes. A ConnectX's has 40.
    explicit Toeplitz(std::span<const std::uint8_t> key);

    /// Of bytes in wire order. The key counts as followed by zeros, which matters past its length less four.
    std::uint32_t hash(std::span<const std::uint8_t> input) const noexcept {
        return hash_at(0, input.first(std::min(input.size(), rows_.size())));
    }

    /// Of two Ipv4Addresses or two Ipv6Addresses.
    template <typename Address>
    std::uint32_t hash(const Address& source, const Address& destination) const noexcept {
        return hash_at(0, source.bytes) ^ hash_at(sizeof source, destination.bytes);
    }

    template <typename Address>
    std::uint32_t hash(const Address& source, const Address& destination, std::uint16_t source_port,
                       std::uint16_t destination_port) const noexcept {
        const Row* const row = &rows_[2 * sizeof source];
        return hash(source, destination) ^ row[0][source_port >> 8] ^ row[1][source_port & 0xff] ^
               row[2][destination_port >> 8] ^ row[3][destination_port & 0xff];
    }

    /// Of the addresses in `layers`, and with `use_ports` also of the ports of unfragmented TCP or UDP. 0 without IP.
    std::uint32_t hash_frame(std::span<const std::uint8_t> frame, const Layers& layers,
                             bool use_ports = true) const noexcept;

private:
    using Row = std::array<std::uint32_t, 256>;

    std::uint32_t hash_at(std::size_t position, std::span<const std::uint8_t> input) const noexcept {
        std::uint32_t result = 0;
        const Row* row = &rows_[position];
        for (; input.size() >= 4; input = input.subspan(4), row += 4) {
            result ^= row[0][input[0]] ^ row[1][input[1]] ^ row[2][input[2]] ^ row[3][input[3]];
        }
        for (const std::uint8_t byte : input) result ^= (*row++)[byte];
        return result;
    }

    std::vector<Row> rows_;
};

}  // namespace millrace
#pragma GCC visibility pop
