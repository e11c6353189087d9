#pragma once

#include "datapath/tx_ring.hpp"

namespace millrace::mlx5 {

/// The control and Ethernet segments, which start every WQE that sends. They never straddle the ring's end.
inline constexpr unsigned header_segments = 2;

constexpr unsigned segments_for(std::size_t bytes) noexcept {
    return (bytes + prm::segment_bytes - 1) / prm::segment_bytes;
}

/// Appends segments to the WQE at the ring's head. Slots hold old bytes, so each is written whole.
class WqeWriter {
public:
    /// Copying goes by whole segments, and so reads up to this far past the end of what it is given.
    static constexpr unsigned overshoot = prm::segment_bytes - 1;

    /// Writes the Ethernet segment, which takes the first two of any inlined header bytes.
    [[gnu::always_inline]] WqeWriter(const TxRing& ring, std::uint8_t checksums, std::uint16_t mss = 0,
                                     std::span<const std::uint8_t> header = {}) noexcept
        : start_{ring.start()}, end_{ring.end()}, next_{ring.head() + header_segments * prm::segment_bytes} {
        auto& ethernet = reinterpret_cast<prm::EthernetSegment*>(next_)[-1];
        ethernet = {0, checksums, 0, mss, 0, static_cast<std::uint16_t>(header.size()), {}};
        if (header.empty()) return;
        std::memcpy(ethernet.inline_start, header.data(), sizeof ethernet.inline_start);
        copy(header.data() + sizeof ethernet.inline_start, header.data() + header.size());
    }

    [[gnu::always_inline]] void point_at(const void* bytes, std::uint32_t count, be32 key) noexcept {
        *reinterpret_cast<prm::DataSegment*>(take_segment()) = {count, key, reinterpret_cast<std::uintptr_t>(bytes)};
    }

    /// A data segment that carries a whole frame.
    [[gnu::always_inline]] void include(const std::uint8_t* bytes, std::uint32_t count) noexcept {
        constexpr std::size_t in_first = prm::segment_bytes - sizeof(be32);
        std::byte* const first = take_segment();
        reinterpret_cast<prm::DataSegment*>(first)->byte_count = count | prm::DataSegment::inlined;
        std::memcpy(first + sizeof(be32), bytes, in_first);
        copy(bytes + in_first, bytes + count);
    }

private:
    [[gnu::always_inline]] std::byte* take_segment() noexcept {
        if (next_ == end_) [[unlikely]] {
            next_ = start_;
        }
        return std::exchange(next_, next_ + prm::segment_bytes);
    }

    [[gnu::always_inline]] void copy(const std::uint8_t* from, const std::uint8_t* end) noexcept {
        for (; from < end; from += prm::segment_bytes) std::memcpy(take_segment(), from, prm::segment_bytes);
    }

    std::byte* start_;
    std::byte* end_;
    std::byte* next_;
};

}  // namespace millrace::mlx5
