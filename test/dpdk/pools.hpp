// DPDK pools of each kind that the plug-in must cope with.
#pragma once

#include <rte_mbuf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

enum class PoolKind { plain, with_private_area, with_holes, pinned };

/// All but a plain pool's buffers lie in memory of which DPDK knows nothing, with an unusable page after each stretch.
class TestPool {
public:
    TestPool(const char* name, PoolKind kind, unsigned count, std::uint16_t room = 2176, unsigned cache = 0) {
        if (kind == PoolKind::pinned) {
            std::vector<rte_pktmbuf_extmem> stretches(count / (stretch_bytes / room) + 1);
            for (auto& each : stretches) each = {map_stretch(), RTE_BAD_IOVA, stretch_bytes, room};
            pool_ = rte_pktmbuf_pool_create_extbuf(name, count, cache, 0, room, SOCKET_ID_ANY, stretches.data(),
                                                   stretches.size());
        } else if (kind == PoolKind::with_holes) {
            pool_ =
                rte_mempool_create_empty(name, count, sizeof(rte_mbuf) + room, cache, sizeof(rte_pktmbuf_pool_private),
                                         SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
            while (pool_->populated_size < count)
                rte_mempool_populate_iova(pool_, map_stretch(), RTE_BAD_IOVA, stretch_bytes, nullptr, nullptr);
            rte_pktmbuf_pool_init(pool_, nullptr);
            rte_mempool_obj_iter(pool_, rte_pktmbuf_init, nullptr);
        } else {
            pool_ = rte_pktmbuf_pool_create(name, count, cache, kind == PoolKind::plain ? 0 : 584, room, SOCKET_ID_ANY);
        }
    }
    TestPool(const TestPool&) = delete;
    TestPool& operator=(const TestPool&) = delete;
    ~TestPool() {
        rte_mempool_free(pool_);
        for (void* stretch : stretches_) munmap(stretch, stretch_bytes + gap_bytes);
    }

    operator rte_mempool*() const noexcept { return pool_; }

    /// Chained if need be. Null if the pool runs out.
    rte_mbuf* copy(std::span<const std::uint8_t> bytes) const {
        rte_mbuf* head = nullptr;
        while (!bytes.empty()) {
            rte_mbuf* const piece = rte_pktmbuf_alloc(pool_);
            if (piece == nullptr) return rte_pktmbuf_free(head), nullptr;
            const std::size_t length = std::min<std::size_t>(bytes.size(), rte_pktmbuf_tailroom(piece));
            std::copy_n(bytes.data(), length, rte_pktmbuf_append(piece, length));
            bytes = bytes.subspan(length);
            head == nullptr ? void(head = piece) : void(rte_pktmbuf_chain(head, piece));
        }
        return head;
    }

private:
    static constexpr std::size_t stretch_bytes = 1 << 20, gap_bytes = 1 << 16;

    char* map_stretch() {
        void* const start = mmap(nullptr, stretch_bytes + gap_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(start, stretch_bytes, PROT_READ | PROT_WRITE);
        return static_cast<char*>(stretches_.emplace_back(start));
    }

    rte_mempool* pool_;
    std::vector<void*> stretches_;
};

/// A packet of `pool` that shows `memory`, which must be long enough for those bytes and DPDK's count of users.
inline rte_mbuf* attach(rte_mempool* pool, std::span<std::uint8_t> memory, std::span<const std::uint8_t> bytes,
                        rte_mbuf_extbuf_free_callback_t when_freed) {
    rte_mbuf* const packet = rte_pktmbuf_alloc(pool);
    if (packet == nullptr) return when_freed(memory.data(), nullptr), nullptr;
    auto room = static_cast<std::uint16_t>(memory.size());
    auto* const users = rte_pktmbuf_ext_shinfo_init_helper(memory.data(), &room, when_freed, nullptr);
    rte_pktmbuf_attach_extbuf(packet, memory.data(), RTE_BAD_IOVA, room, users);
    std::ranges::copy(bytes, rte_pktmbuf_append(packet, bytes.size()));
    return packet;
}
