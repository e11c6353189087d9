// Which elements of a pool are in use, for --check-buffers.
#pragma once

#include <atomic>
#include <vector>

#include <millrace/log.hpp>
#include <millrace/mempool.hpp>

namespace millrace::detail {

inline constexpr log::Component mempool_log{"lib.mempool", "mempool"};

/// Kept outside the arena, where no stray write of the application or the card can reach it.
class Ledger {
public:
    Ledger(const Mempool& pool, std::size_t stride) : pool_{pool}, stride_{stride}, in_use_(pool.max_size()) {}

    void note_taken(std::span<void* const> elements) noexcept;
    /// Aborts at one that is free already, or is not the pool's.
    void note_given(std::span<void* const> elements) noexcept;

private:
    [[noreturn]] void refuse_foreign(const void* element) const noexcept;

    const Mempool& pool_;
    std::size_t stride_;
    std::vector<std::atomic<bool>> in_use_;
};

}  // namespace millrace::detail
