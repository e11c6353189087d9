// The plain ring's vector path: runs of full completions and compressed sessions. The rest goes to PlainRing::step.
#include <immintrin.h>

#include "datapath/rx_plain.hpp"

namespace millrace::mlx5 {

namespace {

using prm::Cqe;
using prm::MiniCqe;

constexpr char zero = -1;  // in a shuffle

// A header takes two stores: the "start" is data_off to ol_flags, and the "lengths" are pkt_len to hash.rss.
[[gnu::always_inline]] inline void store_header(Mbuf* packet, __m128i start, __m128i lengths) noexcept {
    _mm_store_si128(reinterpret_cast<__m128i*>(&packet->data_off), start);
    _mm_store_si128(reinterpret_cast<__m128i*>(&packet->pkt_len), lengths);
}

[[gnu::always_inline]] inline __m128i load_at(const void* base, unsigned offset) noexcept {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(static_cast<const char*>(base) + offset));
}

[[gnu::always_inline]] inline __m128i start_with(const RxFields& fields, std::uint64_t flags) noexcept {
    return _mm_set_epi64x(static_cast<long long>(flags), std::bit_cast<long long>(fields.start));
}

// Where a run's buffers are and go. It ends before either ring wraps.
struct Run {
    Mbuf* const* buffers;
    Mbuf** packets;
    unsigned room;
};

// A completion's last eight bytes hold its tag, lap and owner, so one load tells if it is ours and ordinary.
struct TailTest {
    std::uint64_t mask;
    std::uint64_t expected;

    TailTest(const RxCompletions& completions, bool untagged) noexcept {
        const std::uint64_t lap = completions.ring.lap(completions.ring.index);
        mask = std::uint64_t{0xff & ~(Cqe::owner | Cqe::solicited)} << 56 | (untagged ? be32{Cqe::tag_mask}.raw() : 0);
        expected = static_cast<std::uint64_t>(prm::CqeOpcode::received) << 60;
        mask |= completions.enhanced ? 0xffULL << 48 : 1ULL << 56;
        expected |= completions.enhanced ? lap << 48 : (lap & 1) << 56;
    }
    bool passes(const Cqe& cqe) const noexcept {
        using Word [[gnu::may_alias]] = const volatile std::uint64_t;
        return (*reinterpret_cast<Word*>(&cqe.flow_tag) & mask) == expected;
    }
};

template <bool WithFlags>
[[gnu::target("avx2"), gnu::always_inline]] inline unsigned take_full(PlainRing& ring, Run run,
                                                                      std::uint64_t& bytes) noexcept {
    RxCompletions& completions = ring.completions;
    const TailTest test{completions, !WithFlags};
    const RxFields fields = ring.fields;
    const Cqe* cqe = &completions.ring.at(completions.ring.index);
    const __m128i start = start_with(fields, 0);
    // From words 0, 1 and 3, which are loaded with the byte count, the hash and the VLAN tag.
    const __m128i to_lengths = _mm_setr_epi8(3, 2, 1, 0, 3, 2, 15, 14, zero, zero, zero, zero, 7, 6, 5, 4);
    __m128i sum = _mm_setzero_si128();
    std::size_t taken = 0;
    for (; taken < run.room && test.passes(*cqe); ++taken, ++cqe) {
        after_ownership();
        __m128i words = load_at(cqe, offsetof(Cqe, checks) - 12);
        words = _mm_blend_epi32(words, load_at(cqe, offsetof(Cqe, byte_count)), 1 << 0);
        words = _mm_blend_epi32(words, load_at(cqe, offsetof(Cqe, hash) - 4), 1 << 1);
        const __m128i lengths =
            _mm_insert_epi32(_mm_shuffle_epi8(words, to_lengths), static_cast<int>(RxFields::packet_type(*cqe)), 2);
        sum = _mm_add_epi32(sum, lengths);
        Mbuf* const packet = run.buffers[taken];
        if constexpr (WithFlags) {
            const std::uint32_t tag = cqe->flow_tag.raw() & be32{Cqe::tag_mask}.raw();
            store_header(packet, _mm_insert_epi64(start, static_cast<long long>(fields.flags(*cqe)), 1), lengths);
            if (tag != 0) RxFields::mark(*packet, RxFields::tag(*cqe));
        } else {
            store_header(packet, start, lengths);
        }
        run.packets[taken] = packet;
    }
    if (completions.enhanced && taken != 0) completions.title = cqe[-1];
    completions.ring.index += taken;
    bytes += static_cast<std::uint32_t>(_mm_cvtsi128_si32(sum));
    return taken;
}

// Turns mini entries into headers. What they lack is worked out once, from the title.
class MiniDecoder {
public:
    [[gnu::target("avx2"), gnu::always_inline]] MiniDecoder(const RxFields& fields, const Cqe& title) noexcept
        : start_{start_with(fields, fields.flag_mask != 0 ? fields.flags(title) : 0)},
          shared_{_mm256_broadcastsi128_si256(_mm_set_epi64x(
              RxFields::packet_type(title), static_cast<long long>(std::uint64_t{title.vlan_tci} << 48)))},
          sum_{_mm256_setzero_si256()} {}

    [[gnu::target("avx2"), gnu::always_inline]] void two(const MiniCqe* minis, Mbuf* const* buffers) noexcept {
        const __m256i both = _mm256_broadcastsi128_si256(load_at(minis, 0));
        const __m256i lengths = _mm256_or_si256(_mm256_shuffle_epi8(both, to_lengths()), shared_);
        sum_ = _mm256_add_epi32(sum_, lengths);
        store_header(buffers[0], start_, _mm256_castsi256_si128(lengths));
        store_header(buffers[1], start_, _mm256_extracti128_si256(lengths, 1));
    }

    [[gnu::target("avx2"), gnu::always_inline]] void one(const MiniCqe* mini, Mbuf* buffer) noexcept {
        const __m128i entry = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(mini));
        const __m128i lengths = _mm_or_si128(_mm_shuffle_epi8(entry, _mm256_castsi256_si128(to_lengths())),
                                             _mm256_castsi256_si128(shared_));
        sum_ = _mm256_add_epi32(sum_, _mm256_zextsi128_si256(lengths));
        store_header(buffer, start_, lengths);
    }

    [[gnu::target("avx2"), gnu::always_inline]] std::uint32_t bytes() const noexcept {
        return _mm_cvtsi128_si32(_mm_add_epi32(_mm256_castsi256_si128(sum_), _mm256_extracti128_si256(sum_, 1)));
    }

private:
    // The low half takes the first entry, and the high half the second.
    [[gnu::target("avx2"), gnu::always_inline]] static __m256i to_lengths() noexcept {
        return _mm256_setr_epi8(7, 6, 5, 4, 7, 6, zero, zero, zero, zero, zero, zero, 3, 2, 1, 0,  //
                                15, 14, 13, 12, 15, 14, zero, zero, zero, zero, zero, zero, 11, 10, 9, 8);
    }

    __m128i start_;
    __m256i shared_;
    __m256i sum_;
};

// Takes from the open session, whose title is no error.
[[gnu::target("avx2"), gnu::always_inline]] inline unsigned take_minis(PlainRing& ring, Run run,
                                                                       std::uint64_t& bytes) noexcept {
    constexpr unsigned eight = MiniCqe::per_slot;
    RxCompletions& completions = ring.completions;
    MiniDecoder decoder{ring.fields, completions.title};
    Cqe* const slots = &completions.ring.at(completions.ring.index);
    const std::size_t count = std::min(run.room, completions.minis_left);
    std::size_t next = completions.next_mini;
    const MiniCqe* minis = completions.minis;
    for (std::size_t taken = 0; taken < count;) {
        if (next == eight) {
            minis = reinterpret_cast<const MiniCqe*>(&slots[taken]);
            next = 0;
        }
        if (next == 0 && count - taken >= eight) {
#pragma GCC unroll 4
            for (unsigned i = 0; i < eight; i += 2) decoder.two(&minis[i], &run.buffers[taken + i]);
            std::memcpy(&run.packets[taken], &run.buffers[taken], eight * sizeof(Mbuf*));
            next = eight;
            taken += eight;
            continue;
        }
        if (minis != completions.minis) std::memcpy(completions.minis, minis, sizeof completions.minis);
        for (; next < eight && taken < count; ++next, ++taken) {
            decoder.one(&minis[next], run.packets[taken] = run.buffers[taken]);
        }
    }
    completions.retire(slots, count);
    completions.next_mini = next;
    completions.minis_left -= count;
    completions.ring.index += count;
    bytes += decoder.bytes();
    if (const std::uint32_t tag = RxFields::tag(completions.title); tag != 0) {
        for (unsigned i = 0; i < count; ++i) RxFields::mark(*run.packets[i], tag);
    }
    return count;
}

[[gnu::target("avx2")]] inline void write_wqes(const PlainRing& ring, prm::DataSegment* wqes, Mbuf* const* buffers,
                                               unsigned count) noexcept {
    const __m256i distance = _mm256_set1_epi64x(static_cast<long long>(ring.data_distance));
    const __m256i length_and_key = _mm256_broadcastq_epi64(load_at(ring.wqes, 0));
    const __m256i swap =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8));
    std::size_t i = 0;
#pragma GCC unroll 2
    for (; i + 4 <= count; i += 4) {
        // In the order 0, 2, 1, 3, as the unpacking works within halves.
        const __m256i four =
            _mm256_permute4x64_epi64(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(&buffers[i])), 0xd8);
        const __m256i addresses = _mm256_shuffle_epi8(_mm256_add_epi64(four, distance), swap);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[i]), _mm256_unpacklo_epi64(length_and_key, addresses));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&wqes[i + 2]), _mm256_unpackhi_epi64(length_and_key, addresses));
    }
    if (i != count) PlainRing::write_wqes(ring, &wqes[i], &buffers[i], count - i);
}

// Zero if the completion in front, which is ours, is for the scalar path.
[[gnu::target("avx2"), gnu::always_inline]] inline unsigned take_run(PlainRing& ring, Run run,
                                                                     std::uint64_t& bytes) noexcept {
    RxCompletions& completions = ring.completions;
    if (completions.minis_left == 0) {
        after_ownership();
        const Cqe& front = completions.ring.at(completions.ring.index);
        if (!front.is_compressed()) {
            if (ring.fields.flag_mask != 0 || ring.tags_seen) return take_full<true>(ring, run, bytes);
            return take_full<false>(ring, run, bytes);
        }
        completions.open(front);
    }
    return completions.title.opcode() == prm::CqeOpcode::received ? take_minis(ring, run, bytes) : 0;
}

[[gnu::noinline]] PlainRing::Step take_unusual(PlainRing& ring, QueueSlot& slot, Mbuf*& packet) noexcept {
    const auto step = ring.step(slot, packet);
    // Only a tag keeps a good packet from the vector path.
    if (step == PlainRing::Step::delivered) ring.tags_seen = true;
    return step;
}

[[gnu::target("avx2"), gnu::noinline]] unsigned receive_ready(QueueSlot& slot, Mbuf** packets,
                                                              unsigned count) noexcept {
    auto& ring = RxRing::of<PlainRing>(slot);
    unsigned received = 0;
    std::uint64_t bytes = 0;
    bool failed = false;
    while (received < count && !failed && ring.completions.ready()) {
        const std::uint32_t first = ring.consumed & ring.wqe_mask;
        const unsigned room =
            std::min({count - received, ring.wqe_mask + 1 - first, ring.completions.ring.until_wrap()});
        const unsigned taken = take_run(ring, {&ring.buffers[first], packets + received, room}, bytes);
        ring.consumed += taken;
        received += taken;
        if (taken == 0) [[unlikely]] {
            const auto step = take_unusual(ring, slot, packets[received]);
            if (step == PlainRing::Step::delivered) bytes += packets[received++]->pkt_len;
            failed = step == PlainRing::Step::failed;
        }
    }
    ring.finish(slot, received, bytes);
    ring.refill<write_wqes>(slot);
    if (failed) ring.health.set_failed(true);
    return received;
}

}  // namespace

// Kept apart from the work, so that an empty poll saves no registers.
unsigned receive_avx2(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    const auto& ring = RxRing::of<PlainRing>(slot);
    if (ring.health.failed() || (!ring.completions.ready() && !ring.wants_refill())) return 0;
    return receive_ready(slot, packets, count);
}

}  // namespace millrace::mlx5
