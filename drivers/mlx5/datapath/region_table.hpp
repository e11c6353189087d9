// The memory that one card may reach, and the key to each range. Senders read it while the control path changes it.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include <millrace/dma_memory.hpp>
#include <millrace/endian.hpp>

namespace millrace::mlx5 {

/// A region as one reader saw it. An empty one holds nothing.
struct Region {
    std::uintptr_t start;
    std::size_t size;
    PacketPool* pool;
    be32 key;

    bool holds(const void* bytes, std::size_t count) const noexcept {
        const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(bytes) - start;
        return offset < size && count <= size - offset;
    }
};

class RegionTable {
public:
    class Entry {
    public:
        Region read() const noexcept {
            const std::size_t size = size_.load(std::memory_order_acquire);  // released by write()
            return {start_.load(relaxed), size, pool_.load(relaxed), key_.load(relaxed)};
        }
        void write(const Region& region) noexcept {
            start_.store(region.start, relaxed);
            pool_.store(region.pool, relaxed);
            key_.store(region.key, relaxed);
            size_.store(region.size, std::memory_order_release);
        }

    private:
        friend RegionTable;
        static constexpr auto relaxed = std::memory_order_relaxed;
        std::atomic<std::uintptr_t> start_{0};
        std::atomic<std::size_t> size_{0};
        std::atomic<PacketPool*> pool_{nullptr};
        std::atomic<be32> key_{0};
        std::atomic<bool> of_device_{false};
    };

    /// Any entry will do for a reader to start from.
    const Entry& first() const noexcept { return entries_[0]; }

    /// Where regions overlap, a pool's own comes first, as it lasts as long as the pool.
    const Entry* find(const void* bytes, std::size_t count) const noexcept {
        const Entry* found = nullptr;
        for (const Entry& entry : std::span{entries_.get(), used_.load(std::memory_order_relaxed)}) {
            const Region region = entry.read();
            if (!region.holds(bytes, count)) continue;
            found = &entry;
            if (region.pool != nullptr) break;
        }
        return found;
    }

    /// Whether the CPU must keep off any of the regions.
    bool has_device_memory() const noexcept { return of_devices_.load(std::memory_order_relaxed) != 0; }
    bool is_device_memory(const void* byte) const noexcept { return has_device_memory() && lies_in_a_device(byte); }

    /// There is a place for every DmaMemory that can exist.
    Entry& add(const Region& region, bool of_device = false) noexcept {
        std::size_t place = 0;
        while (entries_[place].read().size != 0) ++place;
        entries_[place].of_device_ = of_device;
        of_devices_ += of_device ? 1 : 0;
        entries_[place].write(region);
        if (place == used_) ++used_;
        return entries_[place];
    }

    void remove(Entry& entry) noexcept {
        entry.size_.store(0, std::memory_order_relaxed);
        of_devices_ -= entry.of_device_ ? 1 : 0;
    }

private:
    [[gnu::noinline]] bool lies_in_a_device(const void* byte) const noexcept {
        return std::ranges::any_of(
            std::span{entries_.get(), used_.load(std::memory_order_relaxed)}, [byte](const Entry& entry) {
                return entry.read().holds(byte, 1) && entry.of_device_.load(std::memory_order_relaxed);
            });
    }

    std::atomic<unsigned> of_devices_{0};
    std::unique_ptr<Entry[]> entries_{new Entry[DmaMemory::max_ranges]};
    std::atomic<std::size_t> used_{0};
};

}  // namespace millrace::mlx5
