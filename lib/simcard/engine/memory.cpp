#include "engine/memory.hpp"

#include <algorithm>

#include "engine/function.hpp"

namespace simcard {
namespace {

struct Transfer {
    std::uint8_t* buffer;
    std::size_t length;
    bool write;
};

std::optional<std::string> transfer(const Access& access, Transfer data);

std::optional<std::string> transfer_indirect(const Mkey& key, const Access& access, Transfer data) {
    for (std::uint64_t offset = access.address - key.start; data.length != 0;) {
        const std::uint64_t repetition = offset / key.block_bytes, within = offset % key.block_bytes;
        const Mkey::Entry& entry = *std::prev(std::ranges::upper_bound(key.entries, within, {}, &Mkey::Entry::offset));
        const std::size_t count = std::min<std::uint64_t>(data.length, entry.offset + entry.bytes - within);
        const Access part{access.function, access.pd, entry.key,
                          entry.address + repetition * entry.step + within - entry.offset};
        if (auto problem = transfer(part, {data.buffer, count, data.write})) return problem;
        offset += count;
        data.buffer += count;
        data.length -= count;
    }
    return std::nullopt;
}

std::optional<std::string> copy(const Access& access, std::uint64_t bus_address, Transfer data) {
    std::uint8_t* const memory = access.function.bus.memory(bus_address, data.length);
    if (memory == nullptr) {
        report_violation(access.function.port,
                         format("a posted buffer at {:#x} (lkey {:#x}) was unmapped; stop the queue and deregister the "
                                "memory first",
                                access.address, access.key));
        return "the buffer was unmapped";
    }
    std::memcpy(data.write ? memory : data.buffer, data.write ? data.buffer : memory, data.length);
    if (data.write) evict(memory, data.length);
    return std::nullopt;
}

std::optional<std::string> transfer_direct(const Mkey& key, const Access& access, Transfer data) {
    const PageList& list = key.umem ? key.umem->list : key.list;
    const std::uint64_t lead =
        key.umem ? key.umem->lead + key.umem_offset : key.start & ((std::uint64_t{1} << list.log_page_size) - 1);
    for (std::uint64_t position = lead + access.address - key.start; data.length != 0;) {
        if (position >= list.bytes() || list.pages[position >> list.log_page_size] == 0)
            return format("lkey {:#x} has no page for {:#x}", access.key, access.address);
        const auto [bus_address, left] = list.find(position);
        const std::size_t count = std::min<std::uint64_t>(data.length, left);
        if (auto problem = copy(access, bus_address, {data.buffer, count, data.write})) return problem;
        position += count;
        data.buffer += count;
        data.length -= count;
    }
    return std::nullopt;
}

std::optional<std::string> transfer(const Access& access, Transfer data) {
    if (access.key == null_key) {
        if (!data.write) std::memset(data.buffer, 0, data.length);
        return std::nullopt;
    }
    const Mkey* key = access.function.mkey(access.key);
    if (key == nullptr || !key->usable) return format("lkey {:#x} names no memory key", access.key);
    if (key->pd.get() != access.pd) return format("lkey {:#x} belongs to another protection domain", access.key);
    if (!(data.write ? key->writable : key->readable)) {
        return format("lkey {:#x} lacks local {} access", access.key, data.write ? "write" : "read");
    }
    const std::uint64_t offset = access.address - key->start;
    if (offset > key->length || data.length > key->length - offset) {
        return format("{} bytes at {:#x} lie outside lkey {:#x}, which covers {} bytes from {:#x}", data.length,
                      access.address, access.key, key->length, key->start);
    }
    if (key->mode == prm::MkeyAccess::pages) return transfer_direct(*key, access, data);
    if (key->mode == prm::MkeyAccess::physical) return copy(access, access.address, data);
    return transfer_indirect(*key, access, data);
}

}  // namespace

void evict(const void* bytes, std::size_t length) {
    if (!settings().evict_writes) return;
    const auto start = reinterpret_cast<std::uintptr_t>(bytes);
    for (std::uintptr_t line = start / 64 * 64; line < start + length; line += 64) {
#if defined(__x86_64__)
        asm volatile("clflush (%0)" ::"r"(line) : "memory");
#else
        asm volatile("dc civac, %0" ::"r"(line) : "memory");
#endif
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

void PageList::set(std::size_t first, Bytes entries) {
    const std::size_t count = entries.size() / 8;
    pages.resize(std::max(pages.size(), first + count));
    for (std::size_t index = 0; index < count; ++index) pages[first + index] = load64(&entries[8 * index]);
}

Region::Region(Bus& bus, const char* what, const PageList& list, std::uint64_t start, std::size_t length,
               std::size_t alignment)
    : size{length},
      bus_{&bus},
      log_page_size_{list.log_page_size},
      lead_{start & ((std::uint64_t{1} << log_page_size_) - 1)} {
    check_parameter(start <= list.bytes() && length <= list.bytes() - start,
                    "the {} of {} bytes does not lie within its {} pages", what, length, list.pages.size());
    check_parameter(list.find(start).first % alignment == 0, "the {} is not aligned to {} bytes", what, alignment);
    for (std::uint64_t done = 0; done < length;) {
        const auto [address, left] = list.find(start + done);
        const std::size_t count = std::min(length - done, left);
        const std::uint8_t* const memory = bus.memory(address, count);
        check_parameter(memory != nullptr, "the {} has bytes at {:#x}, where there is no memory", what, address);
        pages_.push_back(reinterpret_cast<std::uintptr_t>(memory) - (done == 0 ? lead_ : 0));
        on_bus_.emplace_back(address, count);
        done += count;
    }
}

bool Region::is_mapped() const {
    return std::ranges::all_of(on_bus_, [&](const auto& part) { return bus_->memory(part.first, part.second); });
}

void Umem::require_within(const char* what, std::uint64_t offset, std::uint64_t size) const {
    const std::uint64_t room = list.bytes() - lead;
    check_parameter(offset <= room && size <= room - offset &&
                        (size == 0 || function.bus.memory(list.find(lead + offset + size - 1).first, 1) != nullptr),
                    "the {} ({} bytes at offset {:#x}) does not lie within its umem", what, size, offset);
}

Region Umem::region(const char* what, std::uint64_t offset, std::uint64_t size, std::size_t alignment) {
    require_within(what, offset, size);
    Region part{function.bus, what, list, lead + offset, size, alignment};
    part.writable = writable;
    part.source = shared_from_this();
    return part;
}

std::optional<std::string> dma_read(const Access& access, std::span<std::uint8_t> into) {
    return transfer(access, {into.data(), into.size(), false});
}

std::optional<std::string> dma_write(const Access& access, Bytes from) {
    return transfer(access, {const_cast<std::uint8_t*>(from.data()), from.size(), true});
}

}  // namespace simcard
