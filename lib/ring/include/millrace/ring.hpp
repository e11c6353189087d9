// A bounded first-in, first-out queue between threads, without locks.
#pragma once

#include <span>
#include <type_traits>

#include <millrace/detail/ring_core.hpp>

namespace millrace {

/// Whether more than one thread at a time may use that end of a ring.
enum class Producers { single, multi };
enum class Consumers { single, multi };

/// At a `multi` end, calls finish in the order in which they began: a thread that is preempted inside one delays its
/// peers until it runs again. A `single` end never waits.
template <typename T, Producers P = Producers::multi, Consumers C = Consumers::multi>
class Ring {
    static_assert(std::is_trivially_copyable_v<T>, "a ring moves its elements as bytes");

public:
    /// Holds exactly `capacity` elements, from 1 to 2^31.
    explicit Ring(std::size_t capacity) : core_{capacity, sizeof(T)} {}

    /// Keeps the elements in `storage`, such as huge pages, which has storage_bytes(capacity) and outlives the ring.
    Ring(std::size_t capacity, std::span<std::byte> storage) : core_{capacity, sizeof(T), storage} {}
    static std::size_t storage_bytes(std::size_t capacity) {
        return detail::RingCore::storage_bytes(capacity, sizeof(T));
    }

    /// Adds all of `elements` or none, and returns how many.
    [[nodiscard, gnu::always_inline]] std::size_t enqueue_bulk(std::span<const T> elements) noexcept {
        return core_.enqueue(elements.data(), elements.size(), {sizeof(T), P == Producers::multi, true});
    }
    /// Adds as many of `elements` as fit, from the front, and returns how many.
    [[nodiscard, gnu::always_inline]] std::size_t enqueue_burst(std::span<const T> elements) noexcept {
        return core_.enqueue(elements.data(), elements.size(), {sizeof(T), P == Producers::multi, false});
    }
    /// Fills all of `elements` or none, and returns how many.
    [[nodiscard, gnu::always_inline]] std::size_t dequeue_bulk(std::span<T> elements) noexcept {
        return core_.dequeue(elements.data(), elements.size(), {sizeof(T), C == Consumers::multi, true});
    }
    /// Fills as many of `elements` as it can, from the front, and returns how many.
    [[nodiscard, gnu::always_inline]] std::size_t dequeue_burst(std::span<T> elements) noexcept {
        return core_.dequeue(elements.data(), elements.size(), {sizeof(T), C == Consumers::multi, false});
    }

    /// A snapshot, while other threads use the ring.
    std::size_t size() const noexcept { return core_.size(); }
    std::size_t capacity() const noexcept { return core_.capacity(); }

private:
    detail::RingCore core_;
};

}  // namespace millrace
