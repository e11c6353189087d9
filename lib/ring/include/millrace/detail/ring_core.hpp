// The untyped ring. Element size and sharing are arguments, so they fold away in Ring<T> and can also be chosen at
// run time.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <millrace/detail/cpu.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

class RingCore {
public:
    static constexpr std::size_t max_capacity = std::size_t{1} << 31;

    struct Mode {
        std::size_t element_size;
        bool shared;  ///< several threads use this end at once
        bool whole;   ///< move all of the elements or none
    };

    static std::size_t storage_bytes(std::size_t capacity, std::size_t element_size);

    /// With empty `storage`, the ring takes its own from the heap.
    RingCore(std::size_t capacity, std::size_t element_size, std::span<std::byte> storage = {});
    RingCore(const RingCore&) = delete;
    RingCore& operator=(const RingCore&) = delete;
    ~RingCore();

    [[gnu::always_inline]] std::size_t enqueue(const void* elements, std::size_t count, Mode mode) noexcept {
        const auto* const from = static_cast<const std::byte*>(elements);
        return transfer(
            producers_, consumers_, capacity_, count, mode,
            [from](std::byte* slots, std::size_t offset, std::size_t bytes) { copy(slots, from + offset, bytes); });
    }

    [[gnu::always_inline]] std::size_t dequeue(void* elements, std::size_t count, Mode mode) noexcept {
        auto* const to = static_cast<std::byte*>(elements);
        return transfer(
            consumers_, producers_, 0, count, mode,
            [to](const std::byte* slots, std::size_t offset, std::size_t bytes) { copy(to + offset, slots, bytes); });
    }

    std::size_t size() const noexcept {
        // Acquires the consumers' release of `done`, so the producers' count read next is no older than theirs.
        const std::uint64_t taken = consumers_.done.load(std::memory_order_acquire);
        // Acquires theirs too, so that whoever finds all elements back may destroy the ring.
        return std::min<std::uint64_t>(producers_.done.load(std::memory_order_acquire) - taken, capacity_);
    }

    std::size_t capacity() const noexcept { return capacity_; }

private:
    // Processors fetch cache lines in pairs.
    static constexpr std::size_t apart = 2 * cache_line;

    /// Positions count elements since the start. At 64 bits they never wrap, so a stalled thread is never fooled.
    struct End {
        alignas(apart) std::atomic<std::uint64_t> claimed{0};
        /// How far this end may claim, as last seen. It spares most calls a look at the other end's cache line.
        std::atomic<std::uint64_t> limit{0};
        /// The only word that the other end reads.
        alignas(apart) std::atomic<std::uint64_t> done{0};
    };

    struct Claim {
        std::uint64_t start;
        std::size_t count;
    };

    /// `lead` is how far `own` may run ahead of `other`.
    [[gnu::always_inline]] static Claim claim(End& own, const End& other, std::size_t lead, std::size_t wanted,
                                              Mode mode) noexcept {
        // Acquires a peer's release of `claimed` below: what we then see of the other end is no older than its view.
        std::uint64_t start = own.claimed.load(std::memory_order_acquire);
        for (;;) {
            std::size_t count = wanted;
            // Acquires a peer's release of `limit` below, and through it the other end's work on those slots.
            if (start + wanted > own.limit.load(std::memory_order_acquire)) {
                // Acquires the release of `done` in publish(): the other end has finished with those slots.
                const std::uint64_t limit = other.done.load(std::memory_order_acquire) + lead;
                count = std::min<std::uint64_t>(wanted, limit - start);
                if (count == 0 || (mode.whole && count < wanted)) return {start, 0};
                own.limit.store(limit, std::memory_order_release);
            }
            if (!mode.shared) {
                own.claimed.store(start + count, std::memory_order_relaxed);
                return {start, count};
            }
            if (own.claimed.compare_exchange_weak(start, start + count, std::memory_order_acq_rel,
                                                  std::memory_order_acquire)) {
                return {start, count};
            }
        }
    }

    [[gnu::always_inline]] static void publish(End& own, Claim claim, Mode mode) noexcept {
        // Acquires the previous claimer's release just below, so that ours covers its slots too.
        if (mode.shared && own.done.load(std::memory_order_acquire) != claim.start) [[unlikely]] {
            await_turn(own, claim.start);
        }
        own.done.store(claim.start + claim.count, std::memory_order_release);
    }

    template <typename Move>
    [[gnu::always_inline]] std::size_t transfer(End& own, const End& other, std::size_t lead, std::size_t wanted,
                                                Mode mode, Move move) noexcept {
        const Claim mine = claim(own, other, lead, wanted, mode);
        if (mine.count == 0) return 0;
        const std::size_t size = mode.element_size;
        const std::size_t first = mine.start & mask_;
        if (wanted == 1) {
            move(slots_ + first * size, 0, size);
        } else if (first + mine.count <= mask_ + 1) [[likely]] {
            move(slots_ + first * size, 0, mine.count * size);
        } else {
            const std::size_t before_end = (mask_ + 1 - first) * size;
            move(slots_ + first * size, 0, before_end);
            move(slots_, before_end, mine.count * size - before_end);
        }
        publish(own, mine, mode);
        return mine.count;
    }

    [[gnu::always_inline]] static void copy(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
        // The C library copies with this CPU's widest registers, and inline code with 16 bytes at most. Hiding the
        // size keeps the compiler from inlining a long copy.
        if (!__builtin_constant_p(bytes) || bytes > cache_line) asm("" : "+r"(bytes));
        std::memcpy(to, from, bytes);
    }

    [[gnu::cold]] static void await_turn(const End& own, std::uint64_t start) noexcept;

    std::size_t capacity_;
    std::size_t mask_;
    std::byte* slots_;
    bool owns_slots_;
    End producers_;
    End consumers_;
};

}  // namespace millrace::detail
#pragma GCC visibility pop
