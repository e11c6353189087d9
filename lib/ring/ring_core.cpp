#include <millrace/detail/ring_core.hpp>

#include <sched.h>

#include <bit>
#include <cstdlib>

#include <millrace/error.hpp>

namespace millrace::detail {

namespace {

std::byte* slots_in(std::span<std::byte> storage, std::size_t bytes) {
    if (storage.empty()) {
        void* const slots = std::aligned_alloc(cache_line, align_up(bytes, cache_line));
        if (slots != nullptr) return static_cast<std::byte*>(slots);
        throw Error{ENOMEM, format("no memory for a ring of {} bytes", bytes), "lower its capacity"};
    }
    if (storage.size() >= bytes) return storage.data();
    throw Error{EINVAL, format("the ring needs {} bytes of storage and was given {}", bytes, storage.size()),
                "size it with storage_bytes()"};
}

}  // namespace

std::size_t RingCore::storage_bytes(std::size_t capacity, std::size_t element_size) {
    if (capacity == 0 || capacity > max_capacity) {
        throw Error{EINVAL, format("a ring cannot hold {} elements", capacity),
                    format("give a capacity from 1 to {}", max_capacity)};
    }
    return std::bit_ceil(capacity) * element_size;
}

RingCore::RingCore(std::size_t capacity, std::size_t element_size, std::span<std::byte> storage)
    : capacity_{capacity},
      mask_{storage_bytes(capacity, 1) - 1},
      slots_{slots_in(storage, storage_bytes(capacity, element_size))},
      owns_slots_{storage.empty()} {}

RingCore::~RingCore() {
    if (owns_slots_) std::free(slots_);
}

void RingCore::await_turn(const End& own, std::uint64_t start) noexcept {
    // A peer that takes this long has been preempted, perhaps by us: spinning on would waste a whole time slice.
    constexpr unsigned patience = 1024;
    // Acquires the previous claimer's release of `done` in publish().
    for (unsigned spins = 0; own.done.load(std::memory_order_acquire) != start; ++spins) {
        if (spins < patience) {
            cpu_relax();
        } else {
            sched_yield();
        }
    }
}

}  // namespace millrace::detail
