// The program's memory as the card may reach it: pinned ranges, and the keys that name them.
#pragma once

#include <unistd.h>

#include <optional>

#include "engine/object.hpp"

namespace simcard {

/// The host's, which on arm64 may be 16 or 64 KiB. A UAR takes a whole one, as on a card without `uar_4k`.
inline std::uint32_t page_size() { return getpagesize(); }

/// A range that the kernel has pinned. Real pinned pages outlive their mapping, so a program that unmaps them gets
/// no fault: the card just goes on using pages that the program can no longer see.
class Pinned {
public:
    Pinned(Function& function, std::uint64_t address, std::uint64_t length, bool for_writing);
    Pinned(const Pinned&) = delete;
    Pinned& operator=(const Pinned&) = delete;
    ~Pinned();

    bool is_mapped(const std::uint8_t* from, std::size_t length) const;
    /// True if it overlaps any pinned range.
    static bool note_unmapped(const std::uint8_t* from, std::size_t length);

    std::uint8_t* const start;
    const std::uint64_t size;
    const bool writable;

private:
    std::vector<Bytes> holes_;
};

/// Part of a pinned range: a ring or a doorbell record.
struct Region {
    std::shared_ptr<const Pinned> pinned;
    std::uint8_t* start = nullptr;
    std::size_t size = 0;

    static Region pin(Function& function, std::uint64_t address, std::size_t size, bool for_writing);
    bool is_mapped() const { return pinned->is_mapped(start, size); }
    /// Word `index` of a doorbell record.
    std::uint32_t word(unsigned index) const {
        return __builtin_bswap32(__atomic_load_n(reinterpret_cast<std::uint32_t*>(start) + index, __ATOMIC_ACQUIRE));
    }
};

struct Umem : ObjectOf<Kind::umem> {
    Umem(Owner owner, std::uint64_t address, std::uint64_t length, bool writable)
        : ObjectOf{owner}, memory{owner.function, address, length, writable} {}
    /// The region keeps the umem in use.
    Region region(const char* what, std::uint64_t offset, std::uint64_t size, std::size_t alignment);

    Pinned memory;
};

/// The key of ibv_alloc_null_mr: reads give zeros and writes vanish.
inline constexpr std::uint32_t null_key = 0x700;

struct Mkey : ObjectOf<Kind::mkey> {
    /// `bytes` of another key, which move on by `step` with each repetition of the list.
    struct Entry {
        std::uint32_t key;
        std::uint64_t address, bytes, step;
        std::uint64_t offset = 0;  // within one repetition
    };

    using ObjectOf::ObjectOf;
    std::uint32_t key() const { return number << 8 | variant; }

    std::shared_ptr<ProtectionDomain> pd;
    std::uint8_t variant = 0;
    bool usable = true, readable = true, writable = false;
    std::uint64_t start = 0, length = 0;
    Region memory;               // of a direct key
    std::vector<Entry> entries;  // of an indirect key
    std::uint64_t block_bytes = 0;
    unsigned depth = 0;
};

/// One data segment, with the protection domain of its queue.
struct Access {
    const ProtectionDomain& pd;
    std::uint32_t key;
    std::uint64_t address;
};

/// With --evict, takes bytes that the card has just written out of the CPU's caches.
void evict(const void* bytes, std::size_t length);

/// Each returns why the card would raise a protection error, or nothing after a transfer.
std::optional<std::string> dma_read(const Access& access, std::span<std::uint8_t> into);
std::optional<std::string> dma_write(const Access& access, Bytes from);

}  // namespace simcard
