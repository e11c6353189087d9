// In the plug-in, this takes the place of our own packet header: it is DPDK's. packets.cpp checks each field's place.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include <millrace/ethernet.hpp>
#include <millrace/packet_flags.hpp>
#include <millrace/packet_type.hpp>

namespace millrace {

class PacketPool;
template <unsigned N>
class Burst;

struct ExternalBuffer {
    void (*free_cb)(void* address, void* opaque);
    void* fcb_opaque;
    std::uint16_t refcnt;
};

struct alignas(64) Mbuf {
    static constexpr std::uint16_t default_headroom = RTE_PKTMBUF_HEADROOM;

    void* buf_addr;
    std::uint64_t buf_iova;
    std::uint16_t data_off, refcnt, nb_segs, port;
    std::uint64_t ol_flags;
    std::uint32_t packet_type, pkt_len;
    std::uint16_t data_len, vlan_tci;
    union {
        std::uint32_t rss;
        struct {
            std::uint32_t lo, hi;
        } fdir;
    } hash;
    std::uint16_t vlan_tci_outer, buf_len;
    PacketPool* pool;

    Mbuf* next;
    std::uint64_t l2_len : 7, l3_len : 9, l4_len : 8, tso_segsz : 16, outer_l3_len : 9, outer_l2_len : 7;
    ExternalBuffer* shinfo;

    template <typename T = std::uint8_t>
    T* data(std::size_t offset = 0) const noexcept {
        return reinterpret_cast<T*>(static_cast<std::uint8_t*>(buf_addr) + data_off + offset);
    }
    std::span<std::uint8_t> bytes() const noexcept { return {data(), data_len}; }
    std::size_t copy_to(std::span<std::uint8_t> out) const noexcept;
};

void free_packet(Mbuf* packet) noexcept;
void free_packets(std::span<Mbuf* const> packets) noexcept;

namespace detail {
struct FreePacket {
    void operator()(Mbuf* packet) const noexcept { free_packet(packet); }
};
using RefusalCount = std::atomic<std::uint64_t>;

/// DPDK chooses these while the program runs. Until a queue has asked for it, there is no such flag.
struct TimestampField {
    int offset;
    std::uint64_t flag, send_flag;
};
inline TimestampField timestamp_field{};
inline std::uint64_t timestamp_flag() noexcept { return timestamp_field.flag; }
inline std::uint64_t send_time_flag() noexcept { return timestamp_field.send_flag; }
inline std::uint64_t timestamp_of(const Mbuf& packet) noexcept {
    std::uint64_t ticks = 0;
    std::memcpy(&ticks, reinterpret_cast<const std::byte*>(&packet) + timestamp_field.offset, sizeof ticks);
    return ticks;
}
inline void set_timestamp(Mbuf& packet, std::uint64_t ticks) noexcept {
    std::memcpy(reinterpret_cast<std::byte*>(&packet) + timestamp_field.offset, &ticks, sizeof ticks);
}

void set_buffer(Mbuf& packet, void* address) noexcept;
bool map_late(const void* bytes, std::size_t count) noexcept;
}  // namespace detail

using Packet = std::unique_ptr<Mbuf, detail::FreePacket>;
[[nodiscard]] bool chain(Mbuf& head, Packet&& tail) noexcept;

}  // namespace millrace
