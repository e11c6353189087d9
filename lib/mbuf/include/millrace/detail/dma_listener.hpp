// How drivers learn of packet memory ahead of time, so that no send has to register any; and ports of a pool's end.
#pragma once

#include <atomic>
#include <functional>

#include <millrace/dma_memory.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// Calls to all listeners are serialised.
class DmaListener {
public:
    /// Called again whenever the range has grown. What the card was given for the shorter range must stay valid.
    virtual void map(const DmaMemory& memory) = 0;
    /// May name memory that was never mapped.
    virtual void unmap(const DmaMemory& memory) noexcept = 0;

protected:
    ~DmaListener() = default;
};

/// What map_late() calls, if a library above has memory that is to be registered only once it is sent.
using LateMapper = bool (*)(const void* bytes, std::size_t count) noexcept;
extern std::atomic<LateMapper> late_mapper;

/// Maps all present memory, or none and throws.
void add_dma_listener(DmaListener& listener);
/// Unmaps all memory.
void remove_dma_listener(DmaListener& listener) noexcept;

/// Those in their Registry are called as a pool is destroyed, while packets can still go back to it.
using PoolWatcher = std::function<void(const PacketPool& ending)>;

}  // namespace millrace::detail
#pragma GCC visibility pop
