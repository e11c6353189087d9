#include <millrace/packet_pool.hpp>

#include <millrace/detail/dma_listener.hpp>

#include "references.hpp"

namespace millrace {

namespace {

// It cannot see that a vector load of a count of references is as good as an atomic one.
#if defined(__SANITIZE_THREAD__)
constexpr bool under_race_detector = true;
#else
constexpr bool under_race_detector = false;
#endif

// True if that was the last reference, and the segment is now as its pool keeps it.
[[gnu::always_inline]] inline bool let_go(Mbuf& segment) noexcept {
    if (!detail::drop_reference(segment.refcnt, 1)) return false;
    if ((segment.ol_flags & buffer_flag::mask) != 0) detail::detach(segment);
    segment.next = nullptr;
    segment.nb_segs = 1;
    return true;
}

void free_segment(Mbuf& segment) noexcept {
    if (let_go(segment)) segment.pool->put(&segment);
}

constexpr std::size_t at_a_time = 64;

// For up to `at_a_time` packets. Follows their chains side by side, so that the cache misses overlap, and gathers
// segments until one is from another pool.
void free_any(std::span<Mbuf* const> packets) noexcept {
    Mbuf *gathered[at_a_time], *tails[at_a_time];
    while (!packets.empty()) {
        std::size_t count = 0, tail_count = 0;
        PacketPool* pool = nullptr;
        for (Mbuf* segment : packets) {
            if (segment == nullptr) continue;
            tails[tail_count] = segment->next;
            tail_count += segment->next != nullptr ? 1 : 0;
            if (!let_go(*segment)) continue;
            if (segment->pool != pool) [[unlikely]] {
                if (count != 0) pool->put_bulk(std::span<Mbuf* const>{gathered, std::exchange(count, 0)});
                pool = segment->pool;
            }
            gathered[count++] = segment;
        }
        if (count != 0) pool->put_bulk(std::span<Mbuf* const>{gathered, count});
        packets = {tails, tail_count};
    }
}

// First sifts out those that are of the first one's pool and as it keeps them, with no branch on their order.
[[gnu::noinline]] void free_mixed(std::span<Mbuf* const> packets) noexcept {
    Mbuf *plain[at_a_time], *others[at_a_time];
    while (!packets.empty()) {
        const std::span<Mbuf* const> part = packets.first(std::min(packets.size(), at_a_time));
        packets = packets.subspan(part.size());
        if (part[0] == nullptr || part[0]->next != nullptr) {
            free_any(part);
            continue;
        }
        PacketPool* const pool = part[0]->pool;
        std::size_t plain_count = 0, other_count = 0;
        for (Mbuf* packet : part) {
            if (packet == nullptr) continue;
            const std::size_t is_plain =
                ((reinterpret_cast<std::uintptr_t>(packet->pool) ^ reinterpret_cast<std::uintptr_t>(pool)) |
                 reinterpret_cast<std::uintptr_t>(packet->next) | (packet->ol_flags & buffer_flag::mask) |
                 (__atomic_load_n(&packet->refcnt, __ATOMIC_ACQUIRE) - std::size_t{1})) == 0;
            plain[plain_count] = others[other_count] = packet;
            plain_count += is_plain;
            other_count += 1 - is_plain;
        }
        pool->put_bulk(std::span<Mbuf* const>{plain, plain_count});
        free_any({others, other_count});
    }
}

// The pool that all these packets are from, if all are as it keeps them.
[[gnu::always_inline]] inline PacketPool* common_plain_pool(std::span<Mbuf* const> packets) noexcept {
    using Start [[gnu::vector_size(16), gnu::may_alias]] = std::uint16_t;  // data_off to ol_flags
    constexpr unsigned refcnt_word = 1, top_flags_word = 7;
    if (under_race_detector || packets.empty() || packets[0] == nullptr) return nullptr;
    PacketPool* const pool = packets[0]->pool;
    Start starts{};
    std::uintptr_t links = 0;
#pragma GCC unroll 8
    for (const Mbuf* packet : packets) {
        if (packet == nullptr || packet->pool != pool) return nullptr;
        starts |= *reinterpret_cast<const Start*>(&packet->data_off);
        links |= reinterpret_cast<std::uintptr_t>(packet->next);
    }
    if (starts[refcnt_word] != 1 || (starts[top_flags_word] & buffer_flag::mask >> 48) != 0 || links != 0)
        return nullptr;
    // Acquires what earlier holders released in drop_reference.
    if constexpr (!under_race_detector) std::atomic_thread_fence(std::memory_order_acquire);
    return pool;
}

}  // namespace

void detail::detach(Mbuf& segment) noexcept {
    if ((segment.ol_flags & buffer_flag::indirect) != 0) {
        free_segment(*segment.direct);
    } else if (drop_reference(segment.shinfo->refcnt, 0)) {
        segment.shinfo->free_cb(segment.buf_addr, segment.shinfo->fcb_opaque);
    }
    segment.buf_addr =
        reinterpret_cast<std::byte*>(&segment) + static_cast<std::ptrdiff_t>(segment.pool->buffer_offset());
    segment.buf_len = segment.pool->buffer_bytes();
    segment.ol_flags = 0;
}

void free_packet(Mbuf* packet) noexcept {
    while (packet != nullptr) free_segment(*std::exchange(packet, packet->next));
}

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
void free_packets(std::span<Mbuf* const> packets) noexcept {
    if (PacketPool* const pool = common_plain_pool(packets)) return pool->put_bulk(packets);
    free_mixed(packets);
}

std::atomic<detail::LateMapper> detail::late_mapper{nullptr};

bool detail::map_late(const void* bytes, std::size_t count) noexcept {
    const LateMapper mapper = late_mapper;
    return mapper != nullptr && mapper(bytes, count);
}

Packet share(Mbuf& packet) noexcept {
    for (Mbuf* segment = &packet; segment != nullptr; segment = segment->next) {
        if (detail::add_reference(segment->refcnt)) continue;
        for (Mbuf* done = &packet; done != segment; done = done->next) detail::drop_reference(done->refcnt, 1);
        return {};
    }
    return Packet{&packet};
}

bool chain(Mbuf& head, Packet&& tail) noexcept {
    if (!tail || head.nb_segs + tail->nb_segs > UINT16_MAX) return false;
    head.nb_segs += tail->nb_segs;
    head.pkt_len += tail->pkt_len;
    head.last_segment().next = tail.release();
    return true;
}

Mbuf& Mbuf::find_last() noexcept {
    Mbuf* last = this;
    while (last->next != nullptr) last = last->next;
    return *last;
}

bool Mbuf::trim_front(std::size_t count) noexcept {
    if (count > data_len) return false;
    data_off += count;
    data_len -= count;
    pkt_len -= count;
    return true;
}

bool Mbuf::trim_back(std::size_t count) noexcept {
    Mbuf& last = last_segment();
    if (count > last.data_len) return false;
    last.data_len -= count;
    pkt_len -= count;
    return true;
}

std::size_t Mbuf::copy_to(std::span<std::uint8_t> out, std::size_t offset) const noexcept {
    std::size_t copied = 0;
    for (const Mbuf* segment = this; segment != nullptr && copied < out.size(); segment = segment->next) {
        const std::size_t skipped = std::min<std::size_t>(offset, segment->data_len);
        const std::size_t count = std::min(segment->data_len - skipped, out.size() - copied);
        std::memcpy(out.data() + copied, segment->data(skipped), count);
        offset -= skipped;
        copied += count;
    }
    return copied;
}

bool Mbuf::attach(std::span<std::byte> memory, ExternalBuffer& shared) noexcept {
    if (refcnt != 1 || (ol_flags & buffer_flag::mask) != 0 || memory.size() > UINT16_MAX) return false;
    if (!detail::add_reference(shared.refcnt)) return false;
    shinfo = &shared;
    ol_flags |= buffer_flag::external;
    buf_addr = memory.data();
    buf_len = memory.size();
    pkt_len -= data_len;
    data_off = data_len = 0;
    return true;
}

}  // namespace millrace
