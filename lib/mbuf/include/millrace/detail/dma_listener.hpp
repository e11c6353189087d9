// How drivers learn of packet memory ahead of time, so that no send has to register any.
#pragma once

#include <millrace/dma_memory.hpp>

namespace millrace::detail {

/// Calls to all listeners are serialised.
class DmaListener {
public:
    virtual void map(const DmaMemory& memory) = 0;
    /// May name memory that was never mapped.
    virtual void unmap(const DmaMemory& memory) noexcept = 0;

protected:
    ~DmaListener() = default;
};

/// Maps all present memory, or none and throws.
void add_dma_listener(DmaListener& listener);
/// Unmaps all memory.
void remove_dma_listener(DmaListener& listener) noexcept;

}  // namespace millrace::detail
