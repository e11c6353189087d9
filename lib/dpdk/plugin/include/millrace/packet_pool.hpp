// In the plug-in, this takes the place of our own pool: it is DPDK's, with the calls that a driver makes.
#pragma once

#include <rte_mbuf.h>

#include <functional>
#include <string>
#include <vector>

#include <millrace/detail/copy.hpp>
#include <millrace/dma_memory.hpp>
#include <millrace/mbuf.hpp>
#include <millrace/memory.hpp>
#include <millrace/pool_ref.hpp>

// Or a shared object would call the dynamic linker for it in each burst.
extern "C" __thread unsigned per_lcore__lcore_id __attribute__((tls_model("initial-exec")));  // NOLINT

namespace millrace {

/// It adds no data, so that every rte_mempool of packets is one. pools.cpp keeps what else is known of each.
class PacketPool : public rte_mempool {
public:
    /// For a receive queue: looks at where its buffers lie, and lets every adapter reach them.
    static PacketPool& adopt(rte_mempool& pool);
    /// From now on, every adapter can reach every pool.
    static void follow_all();

    [[nodiscard]] bool get_bulk(std::span<Mbuf*> packets) noexcept {
        return take_cached(packets) || take(packets, true) == packets.size();
    }
    [[nodiscard, gnu::always_inline]] std::size_t get_burst(std::span<Mbuf*> packets) noexcept {
        return take_cached(packets) ? packets.size() : take(packets, false);
    }
    [[nodiscard]] void* get() noexcept {
        Mbuf* packet = nullptr;
        return get_bulk({&packet, 1}) ? packet : nullptr;
    }
    [[gnu::always_inline]] void put_bulk(std::span<Mbuf* const> packets) noexcept {
        rte_mempool_cache* const cache = own_cache();
        if (cache == nullptr || cache->len + packets.size() > room_in(*cache)) [[unlikely]] {
            return give(packets);
        }
        const std::size_t top = std::exchange(cache->len, cache->len + packets.size());
        detail::copy_pointers(cache->objs + top, packets.data(), packets.size());
    }
    void put(Mbuf* packet) noexcept { put_bulk({&packet, 1}); }
    [[nodiscard]] Packet copy(std::span<const std::uint8_t> bytes) noexcept;

    std::string name() const { return rte_mempool::name; }
    std::size_t size() const noexcept { return populated_size; }
    unsigned cache_size() const noexcept { return rte_mempool::cache_size; }
    std::size_t available() const noexcept { return rte_mempool_avail_count(this); }
    static bool grow() noexcept { return false; }
    std::uint16_t buffer_bytes() const noexcept { return layout().mbuf_data_room_size; }
    std::uint16_t headroom() const noexcept { return std::min(Mbuf::default_headroom, buffer_bytes()); }
    std::size_t buffer_offset() const noexcept { return sizeof(rte_mbuf) + layout().mbuf_priv_size; }

    static constexpr bool always_regular = false;
    bool has_regular_buffers() const noexcept;
    bool in_device_memory() const noexcept;
    std::span<const std::byte> regular_range() const noexcept;
    std::uint64_t buffer_flags() const noexcept {
        return (layout().flags & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF) != 0 ? buffer_flag::external : 0;
    }
    bool has_part_of(const Mbuf& packet) const noexcept;
    void keep_until(std::function<bool()> all_returned) const;
    void release_kept() const noexcept;

private:
    friend PoolRef;
    std::weak_ptr<void> lifetime() const noexcept;
    struct Record;

    const rte_pktmbuf_pool_private& layout() const noexcept {
        return *static_cast<rte_pktmbuf_pool_private*>(rte_mempool_get_priv(const_cast<PacketPool*>(this)));
    }
    rte_mempool_cache* own_cache() const noexcept {
#ifdef RTE_LIBRTE_MEMPOOL_DEBUG
        return nullptr;  // DPDK has a cookie to set in each element
#endif
        const unsigned lcore = per_lcore__lcore_id;
        if (lcore >= RTE_MAX_LCORE || cache_size() == 0) return nullptr;
        if (local_cache == nullptr) __builtin_unreachable();
        return local_cache + lcore;
    }
    static std::size_t room_in(const rte_mempool_cache& cache) noexcept {
        return RTE_VER_YEAR * 100 + RTE_VER_MONTH < 2607 ? cache.flushthresh : cache.size;
    }
    [[gnu::always_inline]] bool take_cached(std::span<Mbuf*> packets) noexcept {
        rte_mempool_cache* const cache = own_cache();
        if (cache == nullptr || cache->len < packets.size()) [[unlikely]] {
            return false;
        }
        cache->len -= packets.size();
        detail::copy_pointers(packets.data(), cache->objs + cache->len, packets.size());
        return true;
    }
    std::size_t take(std::span<Mbuf*> packets, bool all_or_none) noexcept;
    void give(std::span<Mbuf* const> packets) noexcept;
};

}  // namespace millrace
