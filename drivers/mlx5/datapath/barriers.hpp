// Ordering between the CPU and the card. x86 keeps ordinary loads and stores in order, so most stop only the compiler.
#pragma once

#include <cstring>

#include <millrace/endian.hpp>

namespace millrace::mlx5 {

#if defined(__x86_64__)
#define MILLRACE_BARRIER(x86, arm) asm volatile(x86 ::: "memory")
#elif defined(__aarch64__)
#define MILLRACE_BARRIER(x86, arm) asm volatile(arm ::: "memory")
#else
#error "the mlx5 driver has barriers for x86-64 and arm64 only"
#endif

/// Between seeing that a completion is ours and reading the rest of it, or its packet.
inline void after_ownership() noexcept { MILLRACE_BARRIER("", "dmb oshld"); }
/// Between writing descriptors and the doorbell record that posts them.
inline void before_posting() noexcept { MILLRACE_BARRIER("", "dmb oshst"); }
/// Between reading or writing memory and the doorbell record that gives it back to the card.
inline void before_giving_back() noexcept { MILLRACE_BARRIER("", "dmb osh"); }
/// Between a doorbell record and a store to a doorbell register. On arm64 all observers see stores in one order, so
/// that the record is ordered first is enough, and nothing need wait for it to complete.
inline void before_doorbell() noexcept { MILLRACE_BARRIER("sfence", "dmb oshst"); }
/// After that store, if it may linger in a combining buffer. The hint is DGH, which closes that buffer.
inline void after_combined_doorbell() noexcept { MILLRACE_BARRIER("sfence", "hint #6; dmb oshst"); }

#undef MILLRACE_BARRIER

/// One load of memory that the card writes.
template <typename T>
T read_once(const T& value) noexcept {
    return *static_cast<const volatile T*>(&value);
}

inline void write_doorbell_record(be32* word, std::uint32_t value) noexcept {
    *reinterpret_cast<volatile std::uint32_t*>(word) = be32{value}.raw();
}

/// The card takes a doorbell as one aligned 64-bit store.
inline void write_doorbell(void* doorbell, const void* eight_bytes) noexcept {
    std::uint64_t value = 0;
    std::memcpy(&value, eight_bytes, sizeof value);
    *static_cast<volatile std::uint64_t*>(doorbell) = value;
}

}  // namespace millrace::mlx5
