#include "ledger.hpp"

#include <cstdlib>

#include <millrace/detail/registry.hpp>

namespace millrace::detail {

namespace {

// Huge for an address below the arena.
std::size_t offset_in(const Mempool& pool, const void* address) noexcept {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(pool.arena().data());
}

// No --log-level may leave an abort unexplained.
template <std::size_t N, typename... Arguments>
[[noreturn]] void abort_with(const char (&pattern)[N], const Arguments&... arguments) noexcept {
    mempool_log.write(log::Level::emergency, format(pattern, arguments...));
    std::abort();
}

}  // namespace

void Ledger::note_taken(std::span<void* const> elements) noexcept {
    for (const void* element : elements) in_use_[offset_in(pool_, element) / stride_] = true;
}

void Ledger::note_given(std::span<void* const> elements) noexcept {
    for (const void* element : elements) {
        const std::size_t offset = offset_in(pool_, element);
        const std::size_t index = offset / stride_;
        if (index >= in_use_.size() || offset % stride_ != 0) refuse_foreign(element);
        if (in_use_[index].exchange(false)) continue;
        abort_with(
            "double free of buffer {} ({}) of '{}'; free it once, and not after a send has taken it; to keep a packet "
            "that is sent, share or clone it first",
            index, element, pool_.name());
    }
}

void Ledger::refuse_foreign(const void* element) const noexcept {
    if (const std::size_t offset = offset_in(pool_, element); offset / stride_ < in_use_.size()) {
        abort_with(
            "{} was freed to '{}', and lies {} bytes into its buffer {}; free the address that the pool gave, {}",
            element, pool_.name(), offset % stride_, offset / stride_, pool_.element(offset / stride_));
    }
    Registry<Mempool>::instance().visit([&](const Mempool& other) {
        if (&other == &pool_ || offset_in(other, element) >= other.arena().size()) return;
        abort_with("{} was freed to '{}', and belongs to '{}'; free it to that pool, and never change a packet's pool",
                   element, pool_.name(), other.name());
    });
    abort_with("{} was freed to '{}', and belongs to no pool; free only what a pool gave, never a copy of it", element,
               pool_.name());
}

}  // namespace millrace::detail
