// Counting the users of a segment or an external buffer, from any thread.
#pragma once

#include <atomic>
#include <cstdint>

namespace millrace::detail {

/// False if the count is at its limit.
inline bool add_reference(std::uint16_t& references) noexcept {
    const std::atomic_ref count{references};
    std::uint16_t seen = count.load(std::memory_order_relaxed);
    while (seen != UINT16_MAX) {
        if (count.compare_exchange_weak(seen, seen + 1, std::memory_order_relaxed)) return true;
    }
    return false;
}

/// True for the last user, who acquires what the others released here. A sole user needs no locked instruction.
inline bool drop_reference(std::uint16_t& references, std::uint16_t value_at_rest) noexcept {
    const std::atomic_ref count{references};
    if (count.load(std::memory_order_acquire) != 1 && count.fetch_sub(1, std::memory_order_acq_rel) != 1) return false;
    count.store(value_at_rest, std::memory_order_relaxed);
    return true;
}

}  // namespace millrace::detail
