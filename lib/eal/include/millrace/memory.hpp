// Memory fit for a card and a polling core: on huge pages, on a chosen NUMA node, and never faulting.
#pragma once

#include <cstddef>
#include <memory>

#pragma GCC visibility push(default)
namespace millrace {

/// In place of a NUMA node ("socket", as DPDK calls it): no preference, or not known.
inline constexpr int any_socket = -1;

namespace detail {
class [[gnu::visibility("hidden")]] Heap;

class MemorySource {
public:
    virtual void release(std::byte* data, std::size_t bytes) noexcept = 0;

protected:
    ~MemorySource() = default;
};
}  // namespace detail

/// One virtually contiguous region from Eal::allocate(), zeroed and faulted in. It is given back on destruction,
/// which may come after the Eal's. A child made by fork() does not inherit it.
class Memory {
public:
    Memory() = default;
    Memory(std::shared_ptr<detail::MemorySource> source, std::byte* data, std::size_t size, int socket) noexcept
        : source_{std::move(source)}, data_{data}, size_{size}, socket_{socket} {}
    Memory(Memory&& other) noexcept { swap(other); }
    Memory& operator=(Memory other) noexcept {
        swap(other);
        return *this;
    }
    ~Memory() {
        if (source_) source_->release(data_, size_);
    }

    std::byte* data() const noexcept { return data_; }
    std::size_t size() const noexcept { return __atomic_load_n(&size_, __ATOMIC_RELAXED); }
    int socket() const noexcept { return socket_; }

    /// For memory from Eal::allocate_growing(): lengthens it in place to `bytes`. Other threads may be using it.
    void grow(std::size_t bytes);

private:
    friend class detail::Heap;

    void swap(Memory& other) noexcept {
        source_.swap(other.source_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(socket_, other.socket_);
    }

    std::shared_ptr<detail::MemorySource> source_;
    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
    int socket_ = any_socket;
};

}  // namespace millrace
#pragma GCC visibility pop
