// Work queue entries (WQEs), as the card reads them: runs of 16-byte segments. A send ring counts in blocks of four.
#pragma once

#include <cstddef>

#include <millrace/endian.hpp>

namespace millrace::prm {

inline constexpr unsigned segment_bytes = 16;
inline constexpr unsigned segments_per_block = 4;
inline constexpr unsigned block_bytes = segment_bytes * segments_per_block;

/// With the modifier in the top byte.
enum class SendOpcode : std::uint32_t {
    nop = 0x00,
    send = 0x0a,
    tso = 0x0e,
    multi_packet = 0x29,
    wait_on_time = 0x0200000f
};

struct ControlSegment {
    // In `flags`: when the card writes a completion.
    static constexpr std::uint32_t complete_on_first_error = 1 << 2, complete_always = 2 << 2;

    static constexpr std::uint32_t opcode_mask = 0xff0000ff;

    be32 index_and_opcode;    // 16-bit block index << 8 | opcode
    be32 queue_and_segments;  // queue number << 8 | segments in the WQE
    be32 flags;
    be32 immediate;
};

struct EthernetSegment {
    // In `checksums`.
    static constexpr std::uint8_t inner_l3 = 0x10, inner_l4 = 0x20, l3 = 0x40, l4 = 0x80;
    // In place of `inline_length`: the card inserts an 802.1Q tag, whose TCI is in `inline_start`.
    static constexpr std::uint16_t insert_vlan = 0x8000;

    be32 parser_offsets;
    std::uint8_t checksums;
    std::uint8_t parser_flags;
    be16 mss;
    be32 metadata;
    be16 inline_length;
    std::uint8_t inline_start[2];  // and on through the following segments
};

struct DataSegment {
    // In `byte_count`: the bytes themselves follow, in place of the key and address.
    static constexpr std::uint32_t inlined = 1U << 31;

    be32 byte_count;  // never 0, which may mean 2 GiB
    be32 key;
    be64 address;
};

/// Holds the queue until the card's clock, within `mask`, has passed `value`. Half of that range lies ahead.
struct WaitSegment {
    static constexpr std::uint32_t cyclic_smaller = 5;

    be32 operation;
    std::uint8_t reserved[12];
    be64 value;
    be64 mask;
};

struct StridingWqe {
    std::uint8_t unused_link[segment_bytes];
    DataSegment data;
};

static_assert(sizeof(ControlSegment) == segment_bytes && sizeof(EthernetSegment) == segment_bytes &&
              sizeof(DataSegment) == segment_bytes);

/// Where a send WQE's inlined header starts.
inline constexpr unsigned inline_offset = segment_bytes + offsetof(EthernetSegment, inline_start);

constexpr unsigned segments_for(std::size_t bytes) noexcept { return (bytes + segment_bytes - 1) / segment_bytes; }

/// Words of a doorbell record. A completion queue has its index in word 0.
inline constexpr unsigned receive_word = 0, send_word = 1, cq_arm_word = 1;
/// Where a completion queue is armed, in a doorbell (UAR) page.
inline constexpr unsigned cq_doorbell_offset = 0x20;

}  // namespace millrace::prm
