// From runs of completions to packet headers, in vector registers. What is unusual is left to the scalar path.
#pragma once

#include "datapath/rx_ring.hpp"

#if defined(__x86_64__)
#include "datapath/rx_avx2.hpp"
#else
#include "datapath/rx_neon.hpp"
#endif

namespace millrace::mlx5::simd {

using prm::Cqe;
using prm::MiniCqe;

/// The headers to fill. A run ends before the completion ring wraps.
struct Run {
    Mbuf* const* packets;
    std::size_t room;
    std::size_t data_distance;  // from a header to its frame
};

MILLRACE_VECTOR_INLINE Vector16 start_with(const RxFields& fields, std::uint64_t flags) noexcept {
    return join(std::bit_cast<std::uint64_t>(fields.start), flags);
}

/// A header takes two stores: the "start" is data_off to ol_flags, and the "lengths" follow it.
/// The frame is not in this core's cache; asking for it now overlaps that wait with all the others.
MILLRACE_VECTOR_INLINE void store_header(Mbuf* packet, std::size_t data_distance, Vector16 start,
                                         Vector16 lengths) noexcept {
    store(&packet->data_off, start);
    store(reinterpret_cast<char*>(packet) + mlx5::lengths::start, lengths);
    __builtin_prefetch(reinterpret_cast<const char*>(packet) + static_cast<std::ptrdiff_t>(data_distance));
}

[[gnu::noinline]] inline void add_tunnels(const Cqe* cqes, Mbuf* const* packets, std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) packets[i]->packet_type = RxFields::packet_type(cqes[i]);
}

[[gnu::noinline]] inline void add_marks(const Cqe* cqes, Mbuf* const* packets, std::size_t count) noexcept {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) RxFields::mark(*packets[i], RxFields::tag(cqes[i]));
}

/// A queue with either has only full completions.
[[gnu::noinline]] inline void add_timestamps_and_extras(const RxRing& ring, const Cqe* cqes, Mbuf* const* packets,
                                                        std::size_t count) noexcept {
    const RxFields own = ring.fields;
    if ((own.flag_mask & RxFields::extras) != 0) ring.add_extras(cqes, packets, count);
    if ((own.flag_mask & detail::timestamp_flag()) == 0) return;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) detail::set_timestamp(*packets[i], own.ticks(cqes[i].timestamp));
}

/// Asked for at once, a run's cache misses overlap. Slots that the card has yet to write are better left alone, so the
/// length of the last run is the guess.
[[gnu::always_inline]] inline void prefetch_run(const Cqe* cqes, std::size_t guess) noexcept {
    for (const Cqe* const end = cqes + guess / 8 * 8; cqes != end; cqes += 8) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; ++i) __builtin_prefetch(cqes + i);
    }
}

/// Takes the good, full completion in front, and those after it whose last byte says that they are the same.
template <bool WithFlags>
MILLRACE_VECTOR_INLINE std::size_t take_full(RxRing& ring, const Cqe* const cqes, Run run,
                                             std::uint64_t& bytes) noexcept {
    prefetch_run(cqes, ring.completions.last_run);
    const RxFields fields = ring.fields;
    const std::uint8_t alike = cqes->op_own;
    const std::uint32_t* const untunnelled_types = rx_tables.packet_types[0];
    const Vector16 start = start_with(fields, 0);
    Vector16 sum{};
    std::uint8_t tunnels = 0;
    std::uint32_t tags = 0;
    std::uint64_t flags_seen = 0;
    Mbuf* const* packet = run.packets;
    const Cqe* cqe = cqes;
    const auto take = [&]() __attribute__((always_inline, MILLRACE_VECTOR_TARGET)) {
        const Vector16 lengths = lengths_of(*cqe, untunnelled_types[cqe->headers]);
        sum = add_words(sum, lengths);
        tunnels |= cqe->tunnel;
        tags |= cqe->flow_tag.raw();
        const std::uint64_t flags = WithFlags ? fields.flags(*cqe) : 0;
        flags_seen |= flags;
        store_header(*packet++, run.data_distance, WithFlags ? with_high(start, flags) : start, lengths);
        ++cqe;
    };
    const auto next_is_alike = [&](std::size_t ahead) { return read_once(cqe[ahead].op_own) == alike; };
    const Cqe* const end = cqes + run.room;
    while (end - cqe >= 4 && next_is_alike(0) && next_is_alike(1) && next_is_alike(2) && next_is_alike(3)) {
        after_ownership();
        take(), take(), take(), take();
    }
    while (cqe != end && next_is_alike(0)) {
        after_ownership();
        take();
    }

    const std::size_t taken = cqe - cqes;
    if ((tunnels & Cqe::tunnelled) != 0) add_tunnels(cqes, run.packets, taken);
    if ((tags & be32{Cqe::tag_mask}.raw()) != 0) add_marks(cqes, run.packets, taken);
    if (WithFlags && (fields.flag_mask & (detail::timestamp_flag() | RxFields::extras)) != 0)
        add_timestamps_and_extras(ring, cqes, run.packets, taken);
    if (ring.completions.enhanced) [[unlikely]] {
        ring.completions.title = cqe[-1];
    }
    if constexpr (WithFlags) ring.fields.flags_seen |= flags_seen;
    ring.completions.ring.index += ring.completions.last_run = taken;
    bytes += pkt_len_in(sum);
    return taken;
}

/// Takes from the open session, whose title is no error. What mini entries lack is worked out once, from the title.
MILLRACE_VECTOR_INLINE std::size_t take_minis(RxRing& ring, Cqe* const slots, Run run, std::uint64_t& bytes) noexcept {
    constexpr std::size_t eight = MiniCqe::per_slot;
    RxCompletions& completions = ring.completions;
    const Cqe& title = completions.title;
    std::uint64_t flags = 0;
    if (ring.fields.flag_mask != 0) {
        flags = ring.fields.flags(title);
        ring.fields.flags_seen |= flags;
    }
    const Vector16 start = start_with(ring.fields, flags);
    std::uint64_t halves[2]{};
    halves[lengths::vlan_tci / 8] = std::uint64_t{title.vlan_tci} << lengths::vlan_tci % 8 * 8;
    halves[lengths::packet_type / 8] |= std::uint64_t{RxFields::packet_type(title)} << lengths::packet_type % 8 * 8;
    const Vector32 shared = twice(join(halves[0], halves[1]));
    Vector32 sum{};
    const std::size_t count = std::min<std::size_t>(run.room, completions.minis_left);
    std::size_t next = completions.next_mini;
    Mbuf* const* packet = run.packets;
    Cqe* slot = slots;
    for (const Cqe* const end = slots + count; slot != end;) {
        if (next % eight == 0 && end - slot >= static_cast<std::ptrdiff_t>(eight)) [[likely]] {
            const MiniCqe* const minis = next == 0 ? completions.minis : reinterpret_cast<MiniCqe*>(slot);
#pragma GCC unroll 4
            for (std::size_t i = 0; i < eight; i += 2) {
                const Vector32 lengths = lengths_of_two(&minis[i], shared);
                sum = add_words(sum, lengths);
                store_header(packet[i], run.data_distance, start, first(lengths));
                store_header(packet[i + 1], run.data_distance, start, second(lengths));
            }
            // Only the basic layout has eight to a slot.
#pragma GCC unroll 8
            for (std::size_t i = 0; i < eight; ++i) slot[i].op_own = Cqe::invalid;
            next = eight;
            slot += eight;
            packet += eight;
            continue;
        }
        if (next == eight) {
            completions.load_minis(*slot);
            next = 0;
        }
        const Vector16 lengths = lengths_of(completions.minis[next++], shared);
        sum = add_words(sum, alone(lengths));
        store_header(*packet++, run.data_distance, start, lengths);
        completions.retire(*slot++);
    }
    completions.next_mini = next;
    completions.minis_left -= count;
    completions.ring.index += count;
    bytes += pkt_len_in(add_words(first(sum), second(sum)));
    if (const std::uint32_t tag = RxFields::tag(title); tag != 0) [[unlikely]] {
        for (std::size_t i = 0; i < count; ++i) RxFields::mark(*run.packets[i], tag);
    }
    return count;
}

/// In the enhanced layout it takes the lap number to tell which slots the card has written.
[[gnu::noinline]] inline std::size_t count_written(const RxCompletions& completions, std::size_t most) noexcept {
    std::size_t count = 1;
    while (count < most && completions.written(completions.ring.index + count)) ++count;
    after_ownership();
    return count;
}

/// Fills headers from the completions in front, of which there is one at least. Zero if that one is an error.
/// Each pkt_len is the completion's byte count as it stands.
MILLRACE_VECTOR_INLINE std::size_t take_run(RxRing& ring, Run run, std::uint64_t& bytes) noexcept {
    RxCompletions& completions = ring.completions;
    Cqe* const front = &completions.ring.at(completions.ring.index);
    run.room = std::min<std::size_t>(run.room, completions.ring.until_wrap());
    if (completions.minis_left == 0) {
        after_ownership();
        if (!front->is_compressed()) {
            if (front->opcode() != prm::CqeOpcode::received) return 0;
            if (completions.enhanced) [[unlikely]] {
                run.room = count_written(completions, run.room);
            }
            if (ring.fields.flag_mask != 0) return take_full<true>(ring, front, run, bytes);
            return take_full<false>(ring, front, run, bytes);
        }
        // The arrays of a long session, before the title has come to say whether it is one.
        for (const std::size_t ahead : {8, 16, 24}) __builtin_prefetch(front + ahead);
        completions.open(*front);
    }
    return completions.title.opcode() == prm::CqeOpcode::received ? take_minis(ring, front, run, bytes) : 0;
}

}  // namespace millrace::mlx5::simd
