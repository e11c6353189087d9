// Memory keys for external buffers, which lie in no pool.
#include <rte_memory.h>

#include <list>
#include <mutex>

#include "plugin.hpp"

namespace millrace {

namespace {

struct Mapping {
    explicit Mapping(std::span<std::byte> range) : memory{range} {}

    DmaMemory memory;
    unsigned requests = 0;  // by the program, one for each device; none if it was mapped late
};

std::mutex mappings_mutex;
std::list<Mapping>& mappings() { return dpdk::lasting<std::list<Mapping>>(); }

auto asked_for(std::span<std::byte> range) {
    return std::ranges::find_if(mappings(), [&](const Mapping& each) {
        return each.requests != 0 && each.memory.range().data() == range.data() &&
               each.memory.range().size() == range.size();
    });
}

void forget_late_mappings(const void* start, std::size_t length) noexcept {
    const std::lock_guard lock{mappings_mutex};
    mappings().remove_if([&](const Mapping& each) {
        const std::span<std::byte> range = each.memory.range();
        return each.requests == 0 && range.data() < RTE_PTR_ADD(start, length) && start < range.data() + range.size();
    });
}

// Of one unbroken run of DPDK's pages. If it has the bytes in `wanted`, widens that to the pages round them.
int widen_within(const rte_memseg_list* list, const rte_memseg* first, std::size_t length, void* wanted) {
    auto& range = *static_cast<std::span<std::byte>*>(wanted);
    auto* const run = static_cast<std::byte*>(first->addr);
    if (!dpdk::covers({run, length}, range)) return 0;
    const std::size_t window = std::max<std::size_t>(64 << 20, list->page_sz);
    std::byte* const start = std::max(run, RTE_PTR_ALIGN_FLOOR(range.data(), window));
    range = {start, std::min(run + length, RTE_PTR_ALIGN_CEIL(range.data() + range.size(), window))};
    // A key holds on to its pages, and would send their old bytes once DPDK had put new pages in their place.
    for (std::size_t offset = 0; offset < range.size(); offset += list->page_sz)
        rte_mem_virt2memseg(start + offset, list)->flags |= RTE_MEMSEG_FLAG_DO_NOT_FREE;
    return 1;
}

void follow_external_heaps() {
    const auto on_event = [](rte_mem_event event, const void* start, std::size_t length, void* /*unused*/) {
        if (event == RTE_MEM_EVENT_FREE) forget_late_mappings(start, length);
    };
    rte_mem_event_callback_register("millrace", on_event, nullptr);  // refused only with --legacy-mem
}

}  // namespace

// DPDK's programs attach any of its memory to a packet with no word to the driver, so this one send calls the kernel.
bool detail::map_late(const void* bytes, std::size_t count) noexcept {
    static std::once_flag following;
    static std::atomic_flag told;
    try {
        const std::span wanted{static_cast<std::byte*>(const_cast<void*>(bytes)), count};
        std::span<std::byte> range = wanted;
        if (rte_mem_virt2memseg_list(bytes) == nullptr || rte_memseg_contig_walk(widen_within, &range) != 1) {
            if (told.test()) return false;
            throw Error{EFAULT, "a packet lies in memory that DPDK does not know", "give that to rte_dev_dma_map()"};
        }
        std::call_once(following, follow_external_heaps);
        const std::lock_guard lock{mappings_mutex};
        const auto has = [&](const Mapping& each) { return dpdk::covers(each.memory.range(), wanted); };
        if (std::ranges::none_of(mappings(), has)) mappings().emplace_back(range);
        return true;
    } catch (const std::exception& error) {
        if (!told.test_and_set())
            dpdk::dpdk_log.error("{}; such packets count in tx_dropped_unregistered_memory", error.what());
        return false;
    }
}

void dpdk::map_external(std::span<std::byte> range) {
    const std::lock_guard lock{mappings_mutex};
    const auto found = asked_for(range);
    ++(found != mappings().end() ? *found : mappings().emplace_back(range)).requests;
}

void dpdk::unmap_external(std::span<std::byte> range) {
    forget_late_mappings(range.data(), range.size());
    const std::lock_guard lock{mappings_mutex};
    if (const auto found = asked_for(range); found != mappings().end() && --found->requests == 0)
        mappings().erase(found);
}

}  // namespace millrace
