// Typed access to the big-endian bit fields of firmware commands. A layout is a struct of field constants and a size
// in bytes; offsets count bits from the layout's start, as the programmer's reference manual (PRM) does.
#pragma once

#include <concepts>
#include <cstring>
#include <span>
#include <vector>

#include <millrace/endian.hpp>
#include <millrace/error.hpp>

namespace millrace::prm {

/// Up to 32 bits within one word.
template <typename Layout, typename T = std::uint32_t>
struct Field {
    consteval Field(unsigned bit_offset, unsigned bit_width) : offset{bit_offset}, width{bit_width} {
        if (width == 0 || offset % 32 + width > 32) throw std::logic_error{"a field cannot cross a 32-bit word"};
    }
    /// Some of its bits, counted from its highest.
    constexpr Field part(unsigned first, unsigned bits) const {
        Field smaller = *this;
        smaller.offset += first;
        smaller.width = bits;
        return smaller;
    }
    constexpr unsigned byte() const { return offset / 32 * 4; }
    constexpr unsigned shift() const { return 32 - offset % 32 - width; }
    constexpr std::uint32_t max() const { return ~std::uint32_t{0} >> (32 - width); }

    unsigned offset;
    unsigned width;
};

template <typename Layout>
using Flag = Field<Layout, bool>;

/// 64 bits.
template <typename Layout>
struct Wide {
    unsigned offset;
};

/// Bytes in wire order, such as an address or a key.
template <typename Layout>
struct Bytes {
    unsigned offset;
    unsigned count;
};

template <typename Layout, typename Inner>
struct Nested {
    unsigned offset;
};

/// Entries that follow the fixed part of a layout.
template <typename Layout, typename Entry>
struct List {
    unsigned offset;
};

/// Reads, and unless `Byte` is const writes, a layout that lies elsewhere. A layout has the fields of its bases.
template <typename Layout, typename Byte = std::uint8_t>
class View {
public:
    explicit View(std::span<Byte> bytes) : bytes_{bytes} {}

    template <typename Owner, typename T>
    T get(Field<Owner, T> field) const {
        return static_cast<T>(load<be32, Owner>(field.byte()) >> field.shift() & field.max());
    }

    template <typename Owner, typename T>
    void set(Field<Owner, T> field, std::type_identity_t<T> value) const {
        const auto number = static_cast<std::uint32_t>(value);
        if (number > field.max()) {
            throw Error{ERANGE, format("{} does not fit the card's {}-bit field at bit {:#x}", number, field.width,
                                       field.offset)};
        }
        const std::uint32_t others = load<be32, Owner>(field.byte()) & ~(field.max() << field.shift());
        store<Owner>(field.byte(), be32{others | number << field.shift()});
    }

    template <typename Owner>
    std::uint64_t get(Wide<Owner> field) const {
        return load<be64, Owner>(field.offset / 8);
    }

    template <typename Owner>
    void set(Wide<Owner> field, std::uint64_t value) const {
        store<Owner>(field.offset / 8, be64{value});
    }

    template <typename Owner>
    std::span<Byte> at(Bytes<Owner> field) const {
        return slice<Owner>(field.offset / 8, field.count);
    }

    template <typename Owner, typename Inner>
    View<Inner, Byte> at(Nested<Owner, Inner> field) const {
        const std::size_t start = field.offset / 8;
        return View<Inner, Byte>{slice<Owner>(start, start < bytes_.size() ? bytes_.size() - start : 1)};
    }

    template <typename Owner, typename Entry>
    View<Entry, Byte> at(List<Owner, Entry> list, std::size_t index) const {
        return View<Entry, Byte>{slice<Owner>(list.offset / 8 + index * Entry::size, Entry::size)};
    }

    /// From the layout's start to the end of the buffer that holds it.
    std::span<Byte> bytes() const { return bytes_; }

private:
    template <typename Owner>
    std::span<Byte> slice(std::size_t start, std::size_t count) const {
        static_assert(std::derived_from<Layout, Owner>, "the field belongs to another layout");
        if (start + count > bytes_.size()) {
            throw Error{EOVERFLOW, format("byte {} lies outside a {}-byte command", start + count - 1, bytes_.size())};
        }
        return bytes_.subspan(start, count);
    }

    template <typename Word, typename Owner>
    Word load(std::size_t start) const {
        Word word;
        std::memcpy(&word, slice<Owner>(start, sizeof word).data(), sizeof word);
        return word;
    }

    template <typename Owner, typename Word>
    void store(std::size_t start, Word word) const {
        std::memcpy(slice<Owner>(start, sizeof word).data(), &word, sizeof word);
    }

    std::span<Byte> bytes_;
};

template <typename Layout>
using ConstView = View<Layout, const std::uint8_t>;

namespace detail {
struct Storage {
    std::vector<std::uint8_t> storage;
};
}  // namespace detail

/// A zeroed layout with its own memory, and `extra` bytes behind it for a list.
template <typename Layout>
class Buffer : private detail::Storage, public View<Layout> {
public:
    explicit Buffer(std::size_t extra = 0)
        : Storage{std::vector<std::uint8_t>(Layout::size + extra)}, View<Layout>{storage} {}
    Buffer(Buffer&&) noexcept = default;  // a moved vector keeps its bytes where the view points
};

}  // namespace millrace::prm
