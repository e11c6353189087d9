#include "heap.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include <millrace/detail/cpu.hpp>

#include "core_list.hpp"
#include "eal_log.hpp"

namespace millrace {

void Memory::grow(std::size_t bytes) {
    auto* const heap = dynamic_cast<detail::Heap*>(source_.get());
    if (heap == nullptr) throw Error{EINVAL, "empty memory cannot grow", "take it from Eal::allocate_growing()"};
    heap->grow(*this, bytes);
}

}  // namespace millrace

namespace millrace::detail {

namespace {

constexpr std::size_t max_bytes = std::size_t{1} << 46;
constexpr std::size_t max_alignment = std::size_t{1} << 30;

void check_request(std::size_t bytes, std::size_t alignment) {
    if (bytes == 0 || bytes > max_bytes) {
        throw Error{bytes == 0 ? EINVAL : ENOMEM, format("{} bytes cannot be allocated", bytes),
                    "ask for 1 byte to 64 TB"};
    }
    if (!std::has_single_bit(alignment) || alignment > max_alignment) {
        throw Error{EINVAL, format("memory cannot be aligned to {} bytes", alignment),
                    "give a power of two up to 1 GB"};
    }
}

Error over_limit(std::size_t bytes, std::size_t used, std::size_t limit, const std::string& where, const char* option) {
    return {ENOMEM,
            format("{} MB of memory are needed{} and {} MB are available within the limit of {} MB",
                   megabytes_up(bytes), where, (limit - used) / megabyte, limit / megabyte),
            format("raise {} to {} or more, or leave it out", option, megabytes_up(used + bytes))};
}

}  // namespace

std::byte* Heap::Chunk::carve(std::size_t bytes, std::size_t alignment) {
    std::byte* const base = mapping.start.get();
    const auto address = reinterpret_cast<std::uintptr_t>(base);
    for (const auto& gap : gaps) {
        const auto [gap_start, gap_end] = gap;
        const std::size_t start = align_up(address + gap_start, alignment) - address;
        const std::size_t end = start + bytes;
        if (end > gap_end) continue;
        blocks[start] = end;
        if (end < gap_end) gaps[end] = gap_end;
        if (start > gap_start) {
            gaps[gap_start] = start;
        } else {
            gaps.erase(gap_start);
        }
        if (start < untouched) std::memset(base + start, 0, std::min(end, untouched) - start);
        untouched = std::max(untouched, end);
        return base + start;
    }
    return nullptr;
}

void Heap::Chunk::give_back(std::size_t start) noexcept {
    const auto gap = gaps.insert(blocks.extract(start)).position;
    if (const auto next = gaps.extract(gap->second)) gap->second = next.mapped();
    if (gap == gaps.begin() || std::prev(gap)->second != start) return;
    std::prev(gap)->second = gap->second;
    gaps.erase(gap);
}

// A small block in the tail of a large one would keep all its pages from going back. But the tail of a gigabyte page
// is too much to waste.
bool Heap::Chunk::is_shared() const {
    return reach == 0 && (mapping.size() == mapping.page_size || mapping.page_size > 2 * megabyte);
}

Heap::Heap(const EalConfig& config, int home, const HostMemory& host)
    : pages_{config, host},
      nodes_{host.nodes()},
      limit_{config.memory_limit},
      node_limits_{config.socket_limits},
      used_on_node_(nodes_.back() + 1) {
    const auto given_memory = [this](unsigned node) { return limit_on(node) != 0; };
    if (std::ranges::any_of(node_limits_, std::identity{}) && std::ranges::none_of(nodes_, given_memory)) {
        throw Error{EINVAL, "--socket-mem gives memory only to NUMA nodes that this process cannot use",
                    format("give some to node {}", format_ranges(nodes_))};
    }
    std::ranges::stable_sort(nodes_, std::greater{}, [&](unsigned node) {
        return std::pair{given_memory(node), static_cast<int>(node) == home};
    });
}

Memory Heap::allocate(const std::string& name, std::size_t bytes, std::size_t alignment, int socket,
                      std::size_t reach) {
    check_request(bytes, alignment);
    if (reach != 0) check_request(reach, alignment);
    // Whole cache lines, so that two blocks never share one.
    const std::size_t rounded = align_up(bytes, cache_line);

    Memory memory;  // outlives the lock, which its destructor takes
    const std::lock_guard lock{mutex_};
    if (zones_.contains(name)) throw Error{EEXIST, format("a zone named '{}' exists", name), "choose another name"};
    const auto [data, node] = place(rounded, alignment, within_limits(nodes_for(socket), rounded), reach);
    used_ += rounded;
    used_on_node_[node] += rounded;
    memory.source_ = shared_from_this();
    memory.data_ = data;
    memory.size_ = bytes;
    memory.socket_ = static_cast<int>(node);
    if (!name.empty()) zones_[name] = {data, bytes};
    return memory;
}

Memory Heap::allocate_near(std::size_t bytes, std::size_t alignment, int socket) {
    try {
        return allocate({}, bytes, alignment, socket);
    } catch (const Error& shortage) {
        if (shortage.code().value() != ENOMEM) throw;
        Memory memory = allocate({}, bytes, alignment, any_socket);
        std::call_once(told_of_other_node_, [&] {
            eal_log.warning("memory for node {} comes from node {}, which is slower: {}", socket, memory.socket(),
                            shortage.what());
        });
        return memory;
    }
}

void Heap::grow(Memory& memory, std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    if (bytes <= memory.size()) return;
    Chunk& chunk = std::prev(chunks_.upper_bound(memory.data()))->second;
    if (bytes > chunk.reach) {
        throw Error{ENOMEM, format("memory of {} bytes cannot grow to {}", memory.size(), bytes),
                    "give that many to Eal::allocate_growing() as its most"};
    }
    const std::size_t more = align_up(bytes, cache_line) - align_up(memory.size(), cache_line);
    within_limits({chunk.mapping.node}, more);
    pages_.populate(chunk.mapping, bytes);
    used_ += more;
    used_on_node_[chunk.mapping.node] += more;
    __atomic_store_n(&memory.size_, bytes, __ATOMIC_RELAXED);
}

void Heap::release(std::byte* data, std::size_t bytes) noexcept {
    const std::size_t rounded = align_up(bytes, cache_line);
    const std::lock_guard lock{mutex_};
    std::erase_if(zones_, [data](const auto& zone) { return zone.second.data() == data; });
    const auto owner = std::prev(chunks_.upper_bound(data));
    Chunk& chunk = owner->second;
    used_ -= rounded;
    used_on_node_[chunk.mapping.node] -= rounded;
    chunk.give_back(data - owner->first);
    if (chunk.blocks.empty()) chunks_.erase(owner);
}

std::span<std::byte> Heap::find(const std::string& name) const {
    const std::lock_guard lock{mutex_};
    const auto zone = zones_.find(name);
    return zone != zones_.end() ? zone->second : std::span<std::byte>{};
}

std::size_t Heap::in_use() const {
    const std::lock_guard lock{mutex_};
    return used_;
}

std::vector<MemoryZone> Heap::zones() const {
    const std::lock_guard lock{mutex_};
    std::map<const std::byte*, std::string> names;
    for (const auto& [name, range] : zones_) names[range.data()] = name;
    std::vector<MemoryZone> all;
    for (const auto& [first_page, chunk] : chunks_) {
        const Mapping& pages = chunk.mapping;
        MemoryZone rest{{},
                        first_page,
                        0,
                        static_cast<int>(pages.node),
                        first_page,
                        pages.page_size,
                        align_up(pages.populated, pages.page_size) / pages.page_size};
        for (const auto& [start, end] : chunk.blocks) {
            if (const auto name = names.find(first_page + start); name != names.end()) {
                MemoryZone& zone = all.emplace_back(rest);
                std::tie(zone.start, zone.name) = *name;
                zone.bytes = end - start;
            } else {
                rest.bytes += end - start;
            }
        }
        if (rest.bytes != 0) all.push_back(rest);
    }
    return all;
}

std::vector<unsigned> Heap::nodes_for(int socket) const {
    if (socket < any_socket) {
        throw Error{EINVAL, format("there is no NUMA node {}", socket), "give a node's number or any_socket"};
    }
    const auto node = static_cast<unsigned>(socket);
    if (std::ranges::count(nodes_, node) != 0) return {node};
    // Cards and CPUs do sit on nodes that have no memory, or none that the cpuset allows.
    std::vector<unsigned> nodes = nodes_;
    if (limit_on(nodes.front()) != 0) std::erase_if(nodes, [this](unsigned each) { return limit_on(each) == 0; });
    return nodes;
}

std::vector<unsigned> Heap::within_limits(std::vector<unsigned> nodes, std::size_t bytes) const {
    if (limit_ != 0 && used_ + bytes > limit_) throw over_limit(bytes, used_, limit_, "", "-m");
    const unsigned first = nodes.front();
    std::erase_if(nodes,
                  [&](unsigned node) { return limit_on(node) != 0 && used_on_node_[node] + bytes > limit_on(node); });
    if (!nodes.empty()) return nodes;
    throw over_limit(bytes, used_on_node_[first], limit_on(first), format(" on node {}", first),
                     "its --socket-mem or --socket-limit");
}

std::pair<std::byte*, unsigned> Heap::place(std::size_t bytes, std::size_t alignment, std::span<const unsigned> nodes,
                                            std::size_t reach) {
    const auto share_on = [&](unsigned node) -> std::byte* {
        for (auto& [start, chunk] : chunks_) {
            if (reach != 0 || chunk.mapping.node != node || !chunk.is_shared()) continue;
            if (std::byte* const data = chunk.carve(bytes, alignment)) return data;
        }
        return nullptr;
    };
    if (std::byte* const data = share_on(nodes.front())) return {data, nodes.front()};
    Mapping mapping = pages_.map(bytes, alignment, nodes, reach);
    const unsigned node = mapping.node;
    // The first choice has no pages. Where the fresh ones came from there may be room without them.
    if (std::byte* const data = node != nodes.front() ? share_on(node) : nullptr) return {data, node};
    Chunk chunk{.mapping = std::move(mapping), .reach = reach};
    chunk.gaps[0] = chunk.mapping.size();
    std::byte* const data = chunk.carve(bytes, alignment);
    const std::byte* const start = chunk.mapping.start.get();
    chunks_.emplace(start, std::move(chunk));
    return {data, node};
}

}  // namespace millrace::detail
