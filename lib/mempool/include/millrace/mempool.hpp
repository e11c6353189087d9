// Equal-sized elements in one contiguous arena.
#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <millrace/detail/copy.hpp>
#include <millrace/lcore.hpp>
#include <millrace/memory.hpp>

#pragma GCC visibility push(default)
namespace millrace {

class Eal;

struct MempoolConfig {
    static constexpr std::size_t max_elements = std::size_t{1} << 28;
    static constexpr std::size_t max_element_bytes = std::size_t{1} << 30;
    static constexpr unsigned max_cache_size = 4096;

    std::size_t elements = 0;
    std::size_t element_bytes = 0;
    /// The most that one lcore keeps to itself. It is lowered so that all caches together hold half the pool at most.
    /// With EalConfig::check_buffers there are no caches.
    unsigned cache_size = 256;
    int socket = any_socket;
    /// For messages.
    std::string name = "pool";
    /// Called once for each element, on zeroed memory, when the pool is made or grows.
    std::function<void(void* element, std::size_t index)> initialise{};
    /// If more than `elements`, the pool doubles whenever half of it is in use, until it has this many. A thread of
    /// its own looks every millisecond, and takes the pages.
    std::size_t grow_to = 0;
    /// Puts elements a whole number of cache lines apart, where otherwise it is an odd number.
    bool packed = false;
};

/// Any thread may get and put. An lcore works on its own cache; other threads use the lock-free shared store.
/// Elements start on a cache line. The pool must outlive every use of them.
class Mempool {
public:
    Mempool(Eal& eal, const MempoolConfig& config);
    Mempool(const Mempool&) = delete;
    Mempool& operator=(const Mempool&) = delete;
    ~Mempool();

    /// Fills all of `elements`, or takes none and returns false.
    template <typename T>
    [[nodiscard]] bool get_bulk(std::span<T*> elements) noexcept {
        return take_cached(elements.data(), elements.size()) || take(elements.data(), elements.size(), true) != 0 ||
               elements.empty();
    }

    /// Takes as many as there are, and returns that number.
    template <typename T>
    [[nodiscard, gnu::always_inline]] std::size_t get_burst(std::span<T*> elements) noexcept {
        if (take_cached(elements.data(), elements.size())) return elements.size();
        return take(elements.data(), elements.size(), false);
    }

    /// Null when the pool is empty.
    [[nodiscard]] void* get() noexcept {
        void* element = nullptr;
        return get_bulk(std::span<void*>{&element, 1}) ? element : nullptr;
    }

    template <typename T>
    [[gnu::always_inline]] void put_bulk(std::span<T* const> elements) noexcept {
        Cache* const cache = own_cache();
        if (cache == nullptr || cache->count + elements.size() > cache_size_) [[unlikely]] {
            return give(elements.data(), elements.size());
        }
        const std::size_t top = cache->count;
        cache->set_count(top + elements.size());
        detail::copy_pointers(cache->elements() + top, elements.data(), elements.size());
    }

    void put(void* element) noexcept { put_bulk(std::span<void* const>{&element, 1}); }

    /// Hands the calling lcore's cache to the others.
    void flush_cache() noexcept;

    /// Free elements, those in caches included. Exact only while no thread gets or puts.
    std::size_t available() const noexcept;
    /// As it is now.
    std::size_t size() const noexcept { return __atomic_load_n(&size_, __ATOMIC_ACQUIRE); }
    std::size_t max_size() const noexcept { return max_size_; }
    /// Takes the next step of growth now. False once the pool has its max_size(). Not for the data path.
    bool grow();
    /// By its place in the arena, whether it is free or not.
    void* element(std::size_t index) const noexcept { return arena_.data() + index * stride_; }
    unsigned cache_size() const noexcept { return cache_size_; }
    const std::string& name() const noexcept { return name_; }
    const Memory& arena() const noexcept { return arena_; }

protected:
    /// `after_growth` runs once the arena is longer, and before the new elements can be had.
    Mempool(Eal& eal, const MempoolConfig& config, std::function<void()> after_growth);
    void stop_growing() noexcept;
    std::size_t pitch() const noexcept { return stride_; }

private:
    // A stack, so that the element freed last, which is warmest, is used first.
    struct alignas(64) Cache {
        std::size_t count;
        // Only its lcore writes the count, but available() reads it on any thread.
        void set_count(std::size_t value) noexcept { __atomic_store_n(&count, value, __ATOMIC_RELAXED); }
        void** elements() noexcept { return reinterpret_cast<void**>(this + 1); }
    };
    struct [[gnu::visibility("hidden")]] Store;

    Cache* cache_at(std::size_t slot) const noexcept {
        return reinterpret_cast<Cache*>(caches_ + slot * cache_stride_);
    }
    Cache* own_cache() const noexcept {
        const unsigned slot = detail::lcore_slot();
        if (slot >= cache_count_) return nullptr;
        Cache* const cache = cache_at(slot);
        if (cache == nullptr) __builtin_unreachable();
        return cache;
    }

    [[gnu::always_inline]] bool take_cached(void* elements, std::size_t count) noexcept {
        Cache* const cache = own_cache();
        if (cache == nullptr || cache->count < count) [[unlikely]] {
            return false;
        }
        const std::size_t left = cache->count - count;
        cache->set_count(left);
        detail::copy_pointers(elements, cache->elements() + left, count);
        return true;
    }

    std::size_t take(void* elements, std::size_t count, bool all_or_none) noexcept;
    void give(const void* elements, std::size_t count) noexcept;
    void fill_to(std::size_t size);

    std::byte* caches_ = nullptr;
    std::size_t cache_stride_ = 0;
    unsigned cache_count_ = 0;
    unsigned cache_size_ = 0;
    std::size_t size_ = 0;
    std::size_t max_size_;
    std::size_t stride_ = 0;
    std::string name_;
    Memory arena_;
    Memory cache_memory_;
    std::unique_ptr<Store> store_;  // last, so that its thread ends first
};

}  // namespace millrace
#pragma GCC visibility pop
