// UDP frames of many flows. The headers of each flow are worked out beforehand, and a pool's buffers keep what all have
// in common. So a frame is made with one short copy.
#pragma once

#include <millrace/packet_pool.hpp>

#include "common/address_range.hpp"

namespace millrace::gen {

struct Addresses {
    static constexpr std::uint64_t most_flows = 1 << 24;

    unsigned header_bytes() const noexcept;
    /// Flows differ in their addresses first, and then in their source port.
    std::uint64_t address_pairs() const noexcept;
    MacAddress destination_mac_at(std::uint64_t index) const noexcept;

    app::AddressRange source, destination;
    std::uint16_t source_port = 1024, destination_port = 9;
    std::optional<std::uint16_t> vlan{};
    MacAddress source_mac{};
    /// Without one, each multicast group has its own.
    std::optional<MacAddress> destination_mac{};
    std::uint64_t flows = 1;
};

class Frames {
public:
    static constexpr unsigned most_at_once = 64;

    /// The frames go round the `sizes`, and round the flows. Their checksums are those of a payload of zeros.
    Frames(const Addresses& addresses, std::vector<unsigned> sizes, std::uint64_t tx_flags = 0);

    /// Before the first fill() from a pool, while all its packets are free.
    void prepare(PacketPool& pool) const noexcept;
    /// For packets straight from Mempool::get_bulk(). `number` is the first one's.
    void fill(std::span<Mbuf* const> packets, std::uint64_t number) const noexcept;

    /// The sizes of the frames before that number, added up.
    std::uint64_t bytes_before(std::uint64_t number) const noexcept;
    double mean_size() const noexcept { return static_cast<double>(bytes_before(sizes_.size())) / sizes_.size(); }
    std::uint64_t flows() const noexcept { return flows_; }

private:
    template <unsigned Pitch>
    void fill_with(std::span<Mbuf* const> packets, std::uint64_t number) const noexcept;

    const std::vector<unsigned> sizes_;
    const std::uint64_t flows_, tx_flags_;
    /// What differs between frames is the last `pitch_` bytes of their headers.
    const unsigned header_bytes_, pitch_;
    std::vector<std::uint8_t> first_headers_;
    /// For each distinct size, every flow and then most_at_once more, so that a fill never wraps.
    std::vector<std::uint8_t> tables_;
    std::vector<std::size_t> table_of_size_;
};

}  // namespace millrace::gen
