// Follows DPDK's pools, so that each has its memory keys before a packet of it is sent, and loses them as it ends.
#include <list>
#include <map>
#include <mutex>

#include <millrace/detail/dma_listener.hpp>
#include <millrace/detail/registry.hpp>

#include "plugin.hpp"

namespace millrace {

namespace {

using Ranges = std::vector<std::span<std::byte>>;

// Joins those that have no whole page between them. DPDK cuts a pool up wherever its physical addresses jump.
Ranges joined(Ranges pieces) {
    constexpr std::size_t least_page = 4096;
    std::ranges::sort(pieces, {}, &std::span<std::byte>::data);
    Ranges whole;
    for (const std::span<std::byte> piece : pieces) {
        const auto page_of = [](const std::byte* byte) { return reinterpret_cast<std::uintptr_t>(byte) / least_page; };
        if (whole.empty() || page_of(piece.data()) > page_of(&whole.back().back()) + 1) {
            whole.push_back(piece);
        } else {
            whole.back() = {whole.back().data(), std::max(&whole.back().back(), &piece.back()) + 1};
        }
    }
    return whole;
}

// A pool is announced before it says what it holds.
bool may_hold_packets(const rte_mempool& pool) noexcept {
    return pool.elt_size >= sizeof(rte_mbuf) && pool.private_data_size >= sizeof(rte_pktmbuf_pool_private);
}

}  // namespace

struct PacketPool::Record {
    /// Freeing DPDK's memory calls back into the plug-in, so nothing is destroyed under this.
    static inline std::mutex mutex;
    static std::map<const rte_mempool*, Record>& all() { return dpdk::lasting<std::map<const rte_mempool*, Record>>(); }
    static Record& of(const PacketPool& pool) noexcept {
        const std::lock_guard lock{mutex};
        return all().find(&pool)->second;
    }

    static Record& mapped(PacketPool& pool) {
        Record& record = all()[&pool];
        Ranges chunks;
        const rte_mempool_memhdr* chunk = nullptr;
        STAILQ_FOREACH(chunk, &pool.mem_list, next)
        chunks.emplace_back(static_cast<std::byte*>(chunk->addr), chunk->len);
        record.map(pool, std::move(chunks));
        return record;
    }

    void map(PacketPool& pool, Ranges pieces) {
        for (const std::span<std::byte> range : joined(std::move(pieces))) {
            const auto has = [&](const auto& each) { return dpdk::covers(each->range(), range); };
            if (std::ranges::none_of(memory, has)) memory.emplace_back(new DmaMemory{DeviceMemory::at(range), &pool});
        }
    }

    // A packet that is out may show another's buffer for the moment, and says so.
    void inspect(PacketPool& pool) {
        Ranges apart;
        const rte_mempool_objhdr* header = nullptr;
        STAILQ_FOREACH(header, &pool.elt_list, next) {
            const auto& packet = *reinterpret_cast<const Mbuf*>(header + 1);
            auto* const buffer = static_cast<std::byte*>(packet.buf_addr);
            if ((packet.ol_flags & buffer_flag::mask & ~pool.buffer_flags()) == 0 && buffer != nullptr &&
                buffer != reinterpret_cast<const std::byte*>(&packet) + pool.buffer_offset())
                apart.emplace_back(buffer, std::max<std::size_t>(pool.buffer_bytes(), 1));
        }
        const bool none_apart = apart.empty();
        map(pool, std::move(apart));
        regular = none_apart;
    }

    static void on_ready(rte_mempool* pool, void* /*unused*/) {
        if (!may_hold_packets(*pool) || pool->populated_size < pool->size) return;
        const std::lock_guard lock{mutex};
        dpdk::or_errno([&] { mapped(static_cast<PacketPool&>(*pool)); });
    }

    static void on_end(const PacketPool& pool) {
        if (!may_hold_packets(pool)) return;
        detail::Registry<detail::PoolWatcher>::instance().visit([&](const auto& watcher) { watcher(pool); });
        std::unique_lock lock{mutex};
        const auto ended = all().extract(&pool);
        lock.unlock();
    }

    std::vector<std::unique_ptr<DmaMemory>> memory;
    std::optional<bool> regular;  // once a receive queue has it
    std::list<std::function<bool()>> kept;
    std::shared_ptr<void> lifetime = std::make_shared<char>();
};

void PacketPool::follow_all() {
    const auto on_event = [](rte_mempool_event event, rte_mempool* pool, void* /*unused*/) {
        event == RTE_MEMPOOL_EVENT_READY ? Record::on_ready(pool, nullptr)
                                         : Record::on_end(static_cast<PacketPool&>(*pool));
    };
    const int result = rte_mempool_event_callback_register(on_event, nullptr);
    if (result != 0 && result != -EEXIST) throw Error::from_errno(-result, "following DPDK's pools");
    rte_mempool_walk(Record::on_ready, nullptr);
}

PacketPool& PacketPool::adopt(rte_mempool& pool) {
    auto& own = static_cast<PacketPool&>(pool);
    const std::lock_guard lock{Record::mutex};
    if (Record& record = Record::mapped(own); !record.regular) record.inspect(own);
    return own;
}

std::weak_ptr<void> PacketPool::lifetime() const noexcept { return Record::of(*this).lifetime; }
bool PacketPool::has_regular_buffers() const noexcept { return Record::of(*this).regular == true; }

bool PacketPool::in_device_memory() const noexcept {
    return !std::ranges::all_of(Record::of(*this).memory,
                                [](const auto& each) { return each->memory().cpu_may_touch; });
}

std::span<const std::byte> PacketPool::regular_range() const noexcept {
    const Record& record = Record::of(*this);
    const bool is_whole = record.memory.size() == 1 && populated_size == rte_mempool::size;
    return is_whole && record.regular == true ? record.memory[0]->range() : std::span<std::byte>{};
}

void PacketPool::keep_until(std::function<bool()> all_returned) const {
    Record& record = Record::of(*this);
    const std::lock_guard lock{Record::mutex};
    record.kept.push_back(std::move(all_returned));
}

void PacketPool::release_kept() const noexcept {
    std::list<std::function<bool()>> returned;
    auto& kept = Record::of(*this).kept;
    const std::lock_guard lock{Record::mutex};
    for (auto next = kept.begin(); next != kept.end();) {
        if (const auto each = next++; (*each)()) returned.splice(returned.end(), kept, each);
    }
}

}  // namespace millrace
