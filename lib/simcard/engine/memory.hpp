// The host's memory as the card may reach it: lists of pages, and the keys that name them.
#pragma once

#include <optional>

#include "engine/bus.hpp"
#include "engine/object.hpp"
#include "packet/headers.hpp"

namespace simcard {

/// Pages of one size, which follow each other for the card wherever they lie on the bus.
struct PageList {
    /// The low bits of an entry (MTT), which only a umem's list has to set.
    static constexpr std::uint64_t readable = 1, writable = 2, flag_bits = 7;

    /// `entries` are big-endian.
    void set(std::size_t first, Bytes entries);
    std::uint64_t bytes() const { return std::uint64_t{pages.size()} << log_page_size; }
    /// The bus address of a position within bytes(), and how much of its page is left from there.
    std::pair<std::uint64_t, std::uint64_t> find(std::uint64_t position) const {
        const std::uint64_t size = std::uint64_t{1} << log_page_size, within = position & (size - 1);
        return {(pages[position >> log_page_size] & ~flag_bits) + within, size - within};
    }

    unsigned log_page_size = prm::log_adapter_page;
    std::vector<std::uint64_t> pages;
};

/// A ring or a doorbell record. Its pages are looked up once, and no entry lies across two.
class Region {
public:
    Region(Bus& bus, const char* what, const PageList& list, std::uint64_t start, std::size_t length,
           std::size_t alignment);

    std::uint8_t* at(std::size_t offset) const {
        const std::uint64_t position = lead_ + offset;
        return reinterpret_cast<std::uint8_t*>(pages_[position >> log_page_size_] +
                                               (position & ((std::uint64_t{1} << log_page_size_) - 1)));
    }
    /// Word `index` of a doorbell record.
    std::uint32_t word(unsigned index) const {
        return __builtin_bswap32(__atomic_load_n(reinterpret_cast<std::uint32_t*>(at(0)) + index, __ATOMIC_ACQUIRE));
    }
    bool is_mapped() const;

    std::size_t size;
    bool writable = true;
    /// The umem that it lies in, if any.
    std::shared_ptr<Object> source;

private:
    Bus* bus_;
    unsigned log_page_size_;
    std::uint64_t lead_;
    std::vector<std::uintptr_t> pages_;
    std::vector<std::pair<std::uint64_t, std::size_t>> on_bus_;
};

/// Pages that a program may name by offset.
struct Umem : ObjectOf<Kind::umem> {
    using ObjectOf::ObjectOf;
    /// Refuses a range that is not all in it.
    void require_within(const char* what, std::uint64_t offset, std::uint64_t size) const;
    Region region(const char* what, std::uint64_t offset, std::uint64_t size, std::size_t alignment);

    PageList list;
    std::uint64_t lead = 0;  // from the start of its first page
    bool writable = false;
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

    prm::MkeyAccess mode = prm::MkeyAccess::pages;
    std::shared_ptr<ProtectionDomain> pd;
    std::uint8_t variant = 0;
    bool usable = true, readable = true, writable = false, takes_umr = false;
    std::uint64_t start = 0, length = 0;

    // A direct key has pages of its own, or lies in a umem.
    PageList list;
    std::size_t most_pages = 0;
    std::shared_ptr<Umem> umem;
    std::uint64_t umem_offset = 0;

    // Of an indirect key.
    std::vector<Entry> entries;
    std::uint64_t block_bytes = 0;
    unsigned depth = 0;
};

/// One data segment, with the protection domain of its queue, which may have none.
struct Access {
    const Function& function;
    const ProtectionDomain* pd;
    std::uint32_t key;
    std::uint64_t address;
};

/// With --evict, takes bytes that the card has just written out of the CPU's caches.
void evict(const void* bytes, std::size_t length);

/// Each returns why the card would raise a protection error, or nothing after a transfer.
std::optional<std::string> dma_read(const Access& access, std::span<std::uint8_t> into);
std::optional<std::string> dma_write(const Access& access, Bytes from);

}  // namespace simcard
