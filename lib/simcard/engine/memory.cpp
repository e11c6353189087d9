#include "engine/memory.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <set>

#include "engine/function.hpp"

namespace simcard {
namespace {

// Never destroyed, because a program may unmap memory after its static destructors have run.
std::set<Pinned*>& all_pinned() {
    static auto* const all = new std::set<Pinned*>;
    return *all;
}
std::uint64_t locked_bytes = 0;

std::uint64_t whole_pages(const Pinned& range) {
    const std::uint64_t lead = reinterpret_cast<std::uintptr_t>(range.start) % page_size();
    return (lead + range.size + page_size() - 1) / page_size() * page_size();
}

bool overlap(const std::uint8_t* a, std::size_t a_length, const std::uint8_t* b, std::size_t b_length) {
    return a < b + b_length && b < a + a_length;
}

// Asking for the map, where pinning would fault the pages in, lets a test register more than the machine has.
bool process_has_mapped(std::uint64_t address, std::uint64_t end, bool writable) {
    const std::unique_ptr<FILE, int (*)(FILE*)> maps{std::fopen("/proc/self/maps", "re"), std::fclose};
    if (!maps) return true;
    std::uint64_t from = 0, to = 0;
    char rights[5];
    while (address < end && std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &from, &to, rights) == 3) {
        if (from <= address && address < to && rights[0] == 'r' && (!writable || rights[1] == 'w')) address = to;
    }
    return address >= end;
}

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
        const Access part{access.pd, entry.key, entry.address + repetition * entry.step + within - entry.offset};
        if (auto problem = transfer(part, {data.buffer, count, data.write})) return problem;
        offset += count;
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
    const Mkey* key = access.pd.function.mkey(access.key);
    if (key == nullptr || !key->usable) return format("lkey {:#x} names no memory key", access.key);
    if (key->pd.get() != &access.pd) return format("lkey {:#x} belongs to another protection domain", access.key);
    if (!(data.write ? key->writable : key->readable)) {
        return format("lkey {:#x} lacks local {} access", access.key, data.write ? "write" : "read");
    }
    const std::uint64_t offset = access.address - key->start;
    if (offset > key->length || data.length > key->length - offset) {
        return format("{} bytes at {:#x} lie outside lkey {:#x}, which covers {} bytes from {:#x}", data.length,
                      access.address, access.key, key->length, key->start);
    }
    if (!key->entries.empty()) return transfer_indirect(*key, access, data);

    std::uint8_t* memory = key->memory.start + offset;
    if (!key->memory.pinned->is_mapped(memory, data.length)) {
        report_violation(key->port(), format("a posted buffer at {:#x} (lkey {:#x}) was unmapped; stop the queue and "
                                             "deregister the memory first",
                                             access.address, access.key));
        return "the buffer was unmapped";
    }
    std::memcpy(data.write ? memory : data.buffer, data.write ? data.buffer : memory, data.length);
    if (data.write) evict(memory, data.length);
    return std::nullopt;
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

Pinned::Pinned(Function& function, std::uint64_t address, std::uint64_t length, bool for_writing)
    : start{reinterpret_cast<std::uint8_t*>(address)}, size{length}, writable{for_writing} {
    kernel_requires(length != 0 && address + length > address, EINVAL, "cannot pin {} bytes at {:#x}", length, address);
    kernel_requires(settings().memlock != 0, EPERM, "the locked-memory limit is 0");
    kernel_requires(whole_pages(*this) <= settings().memlock - locked_bytes, ENOMEM,
                    "pinning {} more bytes passes the locked-memory limit of {}", length, settings().memlock);
    kernel_requires(process_has_mapped(address, address + length, writable), EFAULT,
                    "the {} bytes at {:#x} are not all mapped for {}", length, address,
                    writable ? "writing" : "reading");
    kernel_requires(!board().faults.strikes(Fault::registration, function.port.index), ENOMEM,
                    "a registration fault struck");
    locked_bytes += whole_pages(*this);
    all_pinned().insert(this);
}

Pinned::~Pinned() {
    locked_bytes -= whole_pages(*this);
    all_pinned().erase(this);
}

bool Pinned::is_mapped(const std::uint8_t* from, std::size_t length) const {
    return holes_.empty() ||
           std::ranges::none_of(holes_, [&](Bytes hole) { return overlap(hole.data(), hole.size(), from, length); });
}

bool Pinned::note_unmapped(const std::uint8_t* from, std::size_t length) {
    bool any = false;
    for (Pinned* range : all_pinned()) {
        if (!overlap(range->start, range->size, from, length)) continue;
        range->holes_.emplace_back(from, length);
        any = true;
    }
    return any;
}

Region Region::pin(Function& function, std::uint64_t address, std::size_t size, bool for_writing) {
    const auto pinned = std::make_shared<Pinned>(function, address, size, for_writing);
    return {pinned, pinned->start, size};
}

Region Umem::region(const char* what, std::uint64_t offset, std::uint64_t size, std::size_t alignment) {
    check_parameter(offset <= memory.size && size <= memory.size - offset,
                    "the {} ({} bytes at offset {:#x}) does not lie within its umem of {} bytes", what, size, offset,
                    memory.size);
    std::uint8_t* start = memory.start + offset;
    check_parameter(reinterpret_cast<std::uintptr_t>(start) % alignment == 0, "the {} is not aligned to {} bytes", what,
                    alignment);
    return {{shared_from_this(), &memory}, start, size};
}

std::optional<std::string> dma_read(const Access& access, std::span<std::uint8_t> into) {
    return transfer(access, {into.data(), into.size(), false});
}

std::optional<std::string> dma_write(const Access& access, Bytes from) {
    return transfer(access, {const_cast<std::uint8_t*>(from.data()), from.size(), true});
}

}  // namespace simcard
