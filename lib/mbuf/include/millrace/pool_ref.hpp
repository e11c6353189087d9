#pragma once

#include <memory>

#pragma GCC visibility push(default)
namespace millrace {

class PacketPool;

/// Names a pool in a configuration, or none. It knows when the pool has been destroyed.
class PoolRef {
public:
    PoolRef() = default;
    PoolRef(PacketPool& pool) noexcept;
    PoolRef(PacketPool* pool) noexcept : PoolRef{pool != nullptr ? PoolRef{*pool} : PoolRef{}} {}

    /// True also if the pool is gone.
    bool is_given() const noexcept { return pool_ != nullptr; }
    /// Null if there is none, or it is gone.
    operator PacketPool*() const noexcept { return lifetime_.expired() ? nullptr : pool_; }
    /// These throw an Error instead.
    operator PacketPool&() const;
    PacketPool* operator->() const { return &static_cast<PacketPool&>(*this); }

private:
    PacketPool* pool_ = nullptr;
    std::weak_ptr<void> lifetime_;
};

}  // namespace millrace
#pragma GCC visibility pop
