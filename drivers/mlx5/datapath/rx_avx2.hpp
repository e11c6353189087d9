// From runs of completions to packet headers, with AVX2. What is unusual is left to the scalar path.
#pragma once

#include "datapath/avx2.hpp"
#include "datapath/rx_ring.hpp"

namespace millrace::mlx5::avx2 {

using prm::Cqe;
using prm::MiniCqe;

/// The headers to fill. A run ends before the completion ring wraps.
struct Run {
    Mbuf* const* packets;
    std::size_t room;
    std::size_t data_distance;  // from a header to its frame
};

MILLRACE_AVX2 __m128i load_at(const void* base, std::size_t offset) noexcept {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(static_cast<const char*>(base) + offset));
}

MILLRACE_AVX2 __m128i start_with(const RxFields& fields, std::uint64_t flags) noexcept {
    return _mm_set_epi64x(static_cast<long long>(flags), std::bit_cast<long long>(fields.start));
}

/// A header takes two stores: the "start" is data_off to ol_flags, and the "lengths" are pkt_len to hash.rss.
/// The frame is not in this core's cache; asking for it now overlaps that wait with all the others.
MILLRACE_AVX2 void store_header(Mbuf* packet, std::size_t data_distance, __m128i start, __m128i lengths) noexcept {
    _mm_store_si128(reinterpret_cast<__m128i*>(&packet->data_off), start);
    _mm_store_si128(reinterpret_cast<__m128i*>(&packet->pkt_len), lengths);
    __builtin_prefetch(reinterpret_cast<const char*>(packet) + data_distance);
}

[[gnu::noinline]] inline void add_tunnels_and_marks(const Cqe* cqes, Mbuf* const* packets, std::size_t count) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
        packets[i]->packet_type = RxFields::packet_type(cqes[i]);
        if (const std::uint32_t tag = RxFields::tag(cqes[i]); tag != 0) RxFields::mark(*packets[i], tag);
    }
}

/// Takes the good, full completion in front, and those after it whose last byte says that they are the same.
template <bool WithFlags>
MILLRACE_AVX2 std::size_t take_full(RxRing& ring, const Cqe* const cqes, Run run, std::uint64_t& bytes) noexcept {
    constexpr std::size_t look_ahead = 8;
    const RxFields fields = ring.fields;
    const std::uint8_t alike = cqes->op_own;
    const std::uint32_t* const untunnelled_types = rx_tables.packet_types[0];
    const __m128i start = start_with(fields, 0);
    // From words 1, 2 and 3, which are loaded with the VLAN tag, the byte count and the hash.
    const __m128i to_lengths = _mm_setr_epi8(11, 10, 9, 8, 11, 10, 7, 6, zero, zero, zero, zero, 15, 14, 13, 12);
    __m128i sum = _mm_setzero_si128();
    std::uint8_t tunnels = 0;
    std::uint32_t tags = 0;
    Mbuf* const* packet = run.packets;
    const Cqe* cqe = cqes;
    const auto take = [&]() __attribute__((target("avx2"), always_inline)) {
        after_ownership();
        __builtin_prefetch(cqe + look_ahead);
        __m128i words = load_at(cqe, 0);
        words = _mm_blend_epi32(words, load_at(cqe, offsetof(Cqe, checks) - 4), 1 << 1);
        words = _mm_blend_epi32(words, load_at(cqe, offsetof(Cqe, byte_count) - 8), 1 << 2);
        const auto type = static_cast<int>(untunnelled_types[cqe->headers]);
        const __m128i lengths = _mm_insert_epi32(_mm_shuffle_epi8(words, to_lengths), type, 2);
        sum = _mm_add_epi32(sum, lengths);
        tunnels |= cqe->tunnel;
        tags |= cqe->flow_tag.raw();
        store_header(*packet++, run.data_distance,
                     WithFlags ? _mm_insert_epi64(start, static_cast<long long>(fields.flags(*cqe)), 1) : start,
                     lengths);
        ++cqe;
    };
    const auto next_is_alike = [&](std::size_t ahead) { return read_once(cqe[ahead].op_own) == alike; };
    const Cqe* const end = cqes + run.room;
    while (end - cqe >= 4 && next_is_alike(0) && next_is_alike(1) && next_is_alike(2) && next_is_alike(3)) {
        take(), take(), take(), take();
    }
    while (cqe != end && next_is_alike(0)) take();

    const std::size_t taken = cqe - cqes;
    if ((tunnels & Cqe::tunnelled) != 0 || (tags & be32{Cqe::tag_mask}.raw()) != 0) [[unlikely]] {
        add_tunnels_and_marks(cqes, run.packets, taken);
    }
    if (ring.completions.enhanced) [[unlikely]] {
        ring.completions.title = cqe[-1];
    }
    ring.completions.ring.index += taken;
    bytes += static_cast<std::uint32_t>(_mm_cvtsi128_si32(sum));
    return taken;
}

/// Takes from the open session, whose title is no error. What mini entries lack is worked out once, from the title.
MILLRACE_AVX2 std::size_t take_minis(RxRing& ring, Cqe* const slots, Run run, std::uint64_t& bytes) noexcept {
    constexpr std::size_t eight = MiniCqe::per_slot;
    RxCompletions& completions = ring.completions;
    const Cqe& title = completions.title;
    const __m128i start = start_with(ring.fields, ring.fields.flag_mask != 0 ? ring.fields.flags(title) : 0);
    const std::uint64_t vlan = std::uint64_t{title.vlan_tci} << 48;
    const __m256i shared =
        _mm256_broadcastsi128_si256(_mm_set_epi64x(RxFields::packet_type(title), static_cast<long long>(vlan)));
    // Of two entries, the low half takes the first and the high half the second.
    const __m256i to_lengths =
        _mm256_setr_epi8(7, 6, 5, 4, 7, 6, zero, zero, zero, zero, zero, zero, 3, 2, 1, 0,  //
                         15, 14, 13, 12, 15, 14, zero, zero, zero, zero, zero, zero, 11, 10, 9, 8);
    __m256i sum = _mm256_setzero_si256();
    const std::size_t count = std::min<std::size_t>(run.room, completions.minis_left);
    std::size_t next = completions.next_mini;
    Mbuf* const* packet = run.packets;
    Cqe* slot = slots;
    for (const Cqe* const end = slots + count; slot != end;) {
        if (next % eight == 0 && end - slot >= static_cast<std::ptrdiff_t>(eight)) [[likely]] {
            const void* const minis = next == 0 ? static_cast<void*>(completions.minis) : slot;
#pragma GCC unroll 4
            for (std::size_t i = 0; i < eight; i += 2) {
                const __m256i two = _mm256_broadcastsi128_si256(load_at(minis, i * sizeof(MiniCqe)));
                const __m256i lengths = _mm256_or_si256(_mm256_shuffle_epi8(two, to_lengths), shared);
                sum = _mm256_add_epi32(sum, lengths);
                store_header(packet[i], run.data_distance, start, _mm256_castsi256_si128(lengths));
                store_header(packet[i + 1], run.data_distance, start, _mm256_extracti128_si256(lengths, 1));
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
        const __m128i one = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(&completions.minis[next++]));
        const __m128i lengths =
            _mm_or_si128(_mm_shuffle_epi8(one, _mm256_castsi256_si128(to_lengths)), _mm256_castsi256_si128(shared));
        sum = _mm256_add_epi32(sum, _mm256_zextsi128_si256(lengths));
        store_header(*packet++, run.data_distance, start, lengths);
        completions.retire(*slot++);
    }
    completions.next_mini = next;
    completions.minis_left -= count;
    completions.ring.index += count;
    bytes += static_cast<std::uint32_t>(
        _mm_cvtsi128_si32(_mm_add_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1))));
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
MILLRACE_AVX2 std::size_t take_run(RxRing& ring, Run run, std::uint64_t& bytes) noexcept {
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
        completions.open(*front);
    }
    return completions.title.opcode() == prm::CqeOpcode::received ? take_minis(ring, front, run, bytes) : 0;
}

}  // namespace millrace::mlx5::avx2
