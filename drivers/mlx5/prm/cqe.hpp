// Completion queue entries, as the card writes them.
#pragma once

#include <cstddef>

#include <millrace/endian.hpp>

namespace millrace::prm {

enum class CqeOpcode : std::uint8_t { sent = 0, received = 2, send_error = 13, receive_error = 14, invalid = 15 };
enum class Syndrome : std::uint8_t { length = 0x01, bad_descriptor = 0x02, protection = 0x04, flushed = 0x05 };

struct alignas(64) Cqe {
    // In `tunnel`. For a tunnelled packet, `checks` and `headers` speak of the inner one.
    static constexpr unsigned tunnelled = 1, outer_ipv6 = 2;
    // In `checks`. A clear bit means bad, or not checked.
    static constexpr unsigned l3_ok = 2, l4_ok = 4;
    // In `headers`.
    static constexpr unsigned vlan = 1, l3_mask = 3 << 2, l3_ipv6 = 1 << 2, l3_ipv4 = 2 << 2, fragment = 1 << 7;
    static constexpr unsigned l4_mask = 7 << 4, l4_tcp = 1 << 4, l4_udp = 2 << 4, l4_empty_ack = 3 << 4,
                              l4_ack = 4 << 4;
    // In `byte_count` on a striding queue.
    static constexpr std::uint32_t filler = 1U << 31, strides_shift = 16, strides_mask = 0x7fff, length_mask = 0xffff;
    // In `lro_flags`.
    static constexpr unsigned lro_push = 0x40;
    // In `flow_tag`, whose top byte counts drops.
    static constexpr std::uint32_t tag_mask = 0xffffff;
    // In `op_own`, below the opcode.
    static constexpr unsigned owner = 1, solicited = 2, compressed = 3 << 2;
    // What software writes to `op_own` and `lap` of a slot that must not pass for a completion.
    static constexpr std::uint8_t invalid = 0xf1, no_lap = 0xff;

    std::uint8_t tunnel;
    std::uint8_t reserved_1;
    be16 wqe_index;  // on a striding queue
    // Of a packet that LRO has merged, whose headers are still its first segment's.
    std::uint8_t lro_flags;
    std::uint8_t lro_min_ttl;
    be16 lro_tcp_win;
    be32 lro_ack_seq_num;
    be32 hash;
    std::uint8_t hash_type;  // 0 if not hashed
    std::uint8_t reserved_17[3];
    be16 checksum;  // with LRO: the sum of the TCP payload
    std::uint8_t reserved_22[6];
    std::uint8_t checks;
    std::uint8_t headers;
    be16 vlan_tci;
    std::uint8_t lro_num_seg;
    std::uint8_t user_index_high;
    be16 user_index;  // of the RQ
    be32 metadata;    // register B, as the flow tables left it
    std::uint8_t reserved_40[4];
    be32 byte_count;  // in a title of the basic layout: the number of packets
    be64 timestamp;   // in an error: ends with the two syndromes
    be32 flow_tag;
    be16 wqe_counter;
    std::uint8_t lap;  // enhanced layout
    std::uint8_t op_own;

    CqeOpcode opcode() const noexcept { return static_cast<CqeOpcode>(op_own >> 4); }
    bool is_compressed() const noexcept { return (op_own & compressed) == compressed; }
    /// Those on the wire that a good completion stands for.
    unsigned frames() const noexcept { return lro_num_seg > 1 ? lro_num_seg : 1; }
    Syndrome syndrome() const noexcept { return static_cast<Syndrome>(timestamp & 0xff); }
    std::uint8_t vendor_syndrome() const noexcept { return timestamp >> 8 & 0xff; }
};
static_assert(sizeof(Cqe) == 64 && offsetof(Cqe, checks) == 28 && offsetof(Cqe, byte_count) == 44);

/// The real-time format is seconds above nanoseconds, not one count.
constexpr std::uint64_t real_time_nanoseconds(std::uint64_t stamp) noexcept {
    return (stamp >> 32) * 1'000'000'000 + (stamp & 0xffffffff);
}

/// What differs from packet to packet among compressed completions. All else is as in their title.
struct MiniCqe {
    static constexpr unsigned per_slot = 8;

    be32 detail;  // the hash, or as the queue's format has it
    be32 byte_count;
};

}  // namespace millrace::prm
