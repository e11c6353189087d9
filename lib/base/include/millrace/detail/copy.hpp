#pragma once

#include <cstddef>
#include <cstdint>

namespace millrace::detail {

template <std::size_t Bytes>
[[gnu::always_inline]] inline void copy_chunk(std::byte* to, const std::byte* from) noexcept {
    using Chunk [[gnu::vector_size(Bytes), gnu::aligned(1), gnu::may_alias]] = std::uint8_t;
    *reinterpret_cast<Chunk*>(to) = *reinterpret_cast<const Chunk*>(from);
}

/// Copies a burst of pointers in the caller's widest registers. Calling memcpy would cost as much again.
[[gnu::always_inline]] inline void copy_pointers(void* destination, const void* source, std::size_t count) noexcept {
    auto* const to = static_cast<std::byte*>(destination);
    const auto* const from = static_cast<const std::byte*>(source);
    const std::size_t bytes = count * sizeof(void*);
    if (count >= 8) [[likely]] {
        // The last step overlaps the one before it.
        for (std::size_t done = 0; done < bytes - 64; done += 64) {
            copy_chunk<32>(to + done, from + done);
            copy_chunk<32>(to + done + 32, from + done + 32);
        }
        copy_chunk<32>(to + bytes - 64, from + bytes - 64);
        copy_chunk<32>(to + bytes - 32, from + bytes - 32);
    } else {
#pragma GCC unroll 1
        for (std::size_t done = 0; done != bytes; done += 8) {
            copy_chunk<8>(to + done, from + done);
            asm("" : "+r"(done));  // keeps the compiler from making a memcpy of it after all
        }
    }
}

}  // namespace millrace::detail
