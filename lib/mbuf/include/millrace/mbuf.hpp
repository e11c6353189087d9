// The packet header, and the two owners of packets: Packet for one and Burst for many.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>

#include <millrace/ethernet.hpp>
#include <millrace/packet_flags.hpp>
#include <millrace/packet_type.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class PacketPool;
class TxQueue;

/// Shared by the segments that show one piece of the application's memory.
struct ExternalBuffer {
    /// Called on whichever thread frees the last such segment, with that segment's buf_addr.
    void (*free_cb)(void* address, void* opaque);
    void* fcb_opaque;
    /// Start it at 0: attach() counts up.
    std::uint16_t refcnt;
};

/// One segment of a packet; the first stands for the whole. A plain C struct under DPDK's field names.
struct alignas(64) Mbuf {
    static constexpr std::uint16_t default_headroom = 128;
    static constexpr std::uint16_t no_port = 0xffff;

    // Plain receive, send and free touch this cache line only. The order serves their 16-byte loads and stores.
    PacketPool* pool;
    void* buf_addr;
    std::uint16_t data_off;
    std::uint16_t refcnt;
    std::uint16_t nb_segs;
    std::uint16_t port;
    std::uint64_t ol_flags;
    std::uint32_t pkt_len;   ///< of all segments
    std::uint16_t data_len;  ///< of this segment
    std::uint16_t vlan_tci;
    std::uint32_t packet_type;
    union {
        std::uint32_t rss;
        struct {
            std::uint32_t lo;
            std::uint32_t hi;
        } fdir;
    } hash;
    std::uint16_t buf_len;
    std::uint16_t priv_size;
    Mbuf* next;

    // Allocation leaves the second line as it was: set what the flags that you set call for.
    std::uint64_t l2_len : 7;  ///< in a tunnel: from the outer L4 header to the inner L3 header
    std::uint64_t l3_len : 9;
    std::uint64_t l4_len : 8;
    std::uint64_t tso_segsz : 16;
    std::uint64_t outer_l3_len : 9;
    std::uint64_t outer_l2_len : 7;
    union {
        ExternalBuffer* shinfo;  ///< with buffer_flag::external
        Mbuf* direct;            ///< with buffer_flag::indirect: the segment that owns the buffer
    };
    std::uint64_t timestamp;  ///< in ticks of the port's clock
    std::uint32_t dynfield1[10];

    template <typename T = std::uint8_t>
    T* data(std::size_t offset = 0) const noexcept {
        return reinterpret_cast<T*>(static_cast<std::uint8_t*>(buf_addr) + data_off + offset);
    }
    /// This segment's bytes.
    std::span<std::uint8_t> bytes() const noexcept { return {data(), data_len}; }
    EthernetHeader& ethernet() const noexcept { return *data<EthernetHeader>(); }
    /// The pool's private_bytes, which the library never touches.
    void* private_area() noexcept { return this + 1; }

    std::size_t headroom() const noexcept { return data_off; }
    std::size_t tailroom() const noexcept { return buf_len - data_off - data_len; }
    Mbuf& last_segment() noexcept { return next == nullptr ? *this : next->find_last(); }

    /// Grow the packet at one end and return the new bytes; null, with nothing changed, if the segment lacks room.
    [[nodiscard]] std::uint8_t* prepend(std::size_t count) noexcept {
        if (count > headroom()) return nullptr;
        data_off -= count;
        data_len += count;
        pkt_len += count;
        return data();
    }
    [[nodiscard]] std::uint8_t* append(std::size_t count) noexcept {
        Mbuf& last = last_segment();
        if (count > last.tailroom()) return nullptr;
        last.data_len += count;
        pkt_len += count;
        return last.data(last.data_len - count);
    }

    /// Shrink the packet at one end; false, with nothing changed, if that segment is shorter than `count`.
    [[nodiscard]] bool trim_front(std::size_t count) noexcept;
    [[nodiscard]] bool trim_back(std::size_t count) noexcept;

    /// Copies from `offset` on, across segments, until `out` is full or the packet ends. Returns the bytes copied.
    std::size_t copy_to(std::span<std::uint8_t> out, std::size_t offset = 0) const noexcept;

    /// Makes this unshared segment show `memory`, empty and with no headroom, until it is freed. False if the segment
    /// is shared or attached already, `memory` is over 65535 bytes, or `shared` has 65535 users.
    /// To be sent, the memory must lie in a DmaMemory.
    [[nodiscard]] bool attach(std::span<std::byte> memory, ExternalBuffer& shared) noexcept;

private:
    Mbuf& find_last() noexcept;
};

static_assert(std::is_standard_layout_v<Mbuf> && std::is_trivial_v<Mbuf> && sizeof(Mbuf) == 128);
static_assert(offsetof(Mbuf, buf_addr) == 8 && offsetof(Mbuf, data_off) == 16 && offsetof(Mbuf, ol_flags) == 24);
static_assert(offsetof(Mbuf, pkt_len) == 32 && offsetof(Mbuf, hash) == 44 && offsetof(Mbuf, next) == 56);

/// Drops one reference to each segment; a segment's last reference returns it to its pool. Null is ignored.
void free_packet(Mbuf* packet) noexcept;
void free_packets(std::span<Mbuf* const> packets) noexcept;

namespace detail {
struct FreePacket {
    void operator()(Mbuf* packet) const noexcept { free_packet(packet); }
};
using RefusalCount = std::atomic<std::uint64_t>;
/// Gives a segment that shows another buffer its own again.
void detach(Mbuf& segment) noexcept;

// For drivers. The DPDK plug-in compiles one again, with another form of this header and of packet_pool.hpp.
constexpr std::uint64_t timestamp_flag() noexcept { return rx_flag::timestamp; }
constexpr std::uint64_t send_time_flag() noexcept { return tx_flag::at_time; }
inline std::uint64_t timestamp_of(const Mbuf& packet) noexcept { return packet.timestamp; }
inline void set_timestamp(Mbuf& packet, std::uint64_t ticks) noexcept { packet.timestamp = ticks; }
inline void set_buffer(Mbuf& packet, void* address) noexcept { packet.buf_addr = address; }
/// The last chance for bytes that are to be sent, and lie in no DmaMemory. True if they now do.
bool map_late(const void* bytes, std::size_t count) noexcept;

/// Over an array of pointers, it gives the packets.
struct PacketIterator {
    using iterator_category = std::random_access_iterator_tag;
    using value_type = Mbuf;
    using difference_type = std::ptrdiff_t;

    Mbuf& operator*() const noexcept { return **position; }
    Mbuf* operator->() const noexcept { return *position; }
    Mbuf& operator[](std::ptrdiff_t index) const noexcept { return *position[index]; }
    PacketIterator& operator+=(std::ptrdiff_t count) noexcept { return *this = *this + count; }
    PacketIterator& operator-=(std::ptrdiff_t count) noexcept { return *this += -count; }
    PacketIterator& operator++() noexcept { return *this += 1; }
    PacketIterator& operator--() noexcept { return *this -= 1; }
    PacketIterator operator++(int) noexcept { return {position++}; }
    PacketIterator operator--(int) noexcept { return {position--}; }
    PacketIterator operator+(std::ptrdiff_t count) const noexcept { return {position + count}; }
    PacketIterator operator-(std::ptrdiff_t count) const noexcept { return {position - count}; }
    std::ptrdiff_t operator-(PacketIterator other) const noexcept { return position - other.position; }
    friend PacketIterator operator+(std::ptrdiff_t count, PacketIterator from) noexcept { return from + count; }
    auto operator<=>(const PacketIterator&) const = default;  // NOLINT(modernize-use-nullptr): the compiler's own 0
    /// Moving a header would ruin it. Nothing can be assigned from this, so std::ranges::sort and its like are refused.
    friend volatile Mbuf& iter_move(PacketIterator from) noexcept { return *from; }

    Mbuf* const* position = nullptr;
};
}  // namespace detail

using Packet = std::unique_ptr<Mbuf, detail::FreePacket>;

/// A second reference to the same headers and bytes, which neither holder may then change. Empty past 65535.
[[nodiscard]] Packet share(Mbuf& packet) noexcept;

/// Joins `tail` to the end of `head`. False, with `tail` still the caller's, past 65535 segments.
[[nodiscard]] bool chain(Mbuf& head, Packet&& tail) noexcept;

/// Up to N packets. Receive appends, send consumes from the front, and what is left is freed with the burst.
/// Those of them that a send had refused then count as dropped by its queue.
/// It is a range of Mbuf&. To reorder it, reorder packets().
template <unsigned N>
class Burst {
public:
    // Written out so that `Burst<N> burst{}` does not zero the array.
    Burst() noexcept {}
    Burst(const Burst&) = delete;
    Burst& operator=(const Burst&) = delete;
    ~Burst() { clear(); }

    using Iterator = detail::PacketIterator;
    Iterator begin() const noexcept { return {packets_ + first_}; }
    Iterator end() const noexcept { return {packets_ + last_}; }
    Mbuf& operator[](unsigned index) const noexcept { return *packets_[first_ + index]; }
    unsigned size() const noexcept { return last_ - first_; }
    bool empty() const noexcept { return first_ == last_; }

    /// False, with `packet` still the caller's, if the burst is full or `packet` is empty.
    [[nodiscard]] bool push(Packet&& packet) noexcept {
        if (!packet || space().empty()) return false;
        packets_[last_++] = packet.release();
        return true;
    }

    /// Removes one packet for keeping; the others keep their order.
    Packet take(unsigned index = 0) noexcept {
        if (first_ + index >= refused_end_ && refused_end_ > first_) ++refused_end_;  // they all move up by one
        Mbuf** const front = packets_ + first_++;
        Packet packet{front[index]};
        std::copy_backward(front, front + index, front + index + 1);
        return packet;
    }

    /// Frees the packets for which `predicate(Mbuf&)` is true, and returns how many. It must not throw.
    template <typename Predicate>
    unsigned erase_if(Predicate predicate) noexcept {
        Burst erased;
        return partition(predicate, erased);
    }

    /// Moves those packets to the end of another burst instead, for as long as that has room. Both keep their order.
    template <typename Predicate, unsigned M>
    unsigned partition(Predicate predicate, Burst<M>& other) noexcept {
        if (static_cast<void*>(&other) == this) return 0;
        const std::span<Mbuf*> room = other.space();
        unsigned kept = first_, moved = 0, moved_refused = 0;
        for (unsigned place = first_; place != last_; ++place) {
            Mbuf* const packet = packets_[place];
            if (moved < room.size() && predicate(*packet)) {
                room[moved++] = packet;
                moved_refused += place < refused_end_ ? 1 : 0;
            } else {
                packets_[kept++] = packet;
            }
        }
        last_ = kept;
        refused_end_ -= moved_refused;
        other.adopt(moved);
        return moved;
    }

    void clear() noexcept {
        if (!empty()) {
            if (refused_end_ > first_) refusals_->fetch_add(refused_end_ - first_, std::memory_order_relaxed);
            free_packets(packets());
        }
        first_ = last_ = refused_end_ = 0;
    }

    /// For handing packets on, as to a Ring: pass packets() and release() as many as were accepted.
    std::span<Mbuf*> packets() noexcept { return {packets_ + first_, size()}; }
    void release(unsigned count) noexcept { first_ += count; }

    /// For taking packets in: fill the start of space() and adopt() that many.
    std::span<Mbuf*> space() noexcept {
        if (first_ != 0) {
            // A burst of one is empty by now. g++ 16 does not see that, and warns.
            if constexpr (N > 1) std::copy(packets_ + first_, packets_ + last_, packets_);
            refused_end_ -= std::min(refused_end_, first_);
            last_ -= std::exchange(first_, 0);
        }
        return {packets_ + last_, N - last_};
    }
    void adopt(unsigned count) noexcept { last_ += count; }

private:
    friend TxQueue;

    unsigned first_ = 0;
    unsigned last_ = 0;
    unsigned refused_end_ = 0;  // the packets before this place were offered to a queue, which did not take them
    detail::RefusalCount* refusals_ = nullptr;
    Mbuf* packets_[N];
};

}  // namespace millrace
#pragma GCC visibility pop
