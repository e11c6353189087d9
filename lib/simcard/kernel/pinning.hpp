// The program's memory, as the card gets to see it. Like an IOMMU, this gives each range an unbroken run of bus
// addresses of its own.
#pragma once

#include <memory>
#include <vector>

#include "kernel/refusal.hpp"

namespace simcard {

/// The host's, which on arm64 may be 16 or 64 KiB. A UAR takes a whole one, as on a card without `uar_4k`.
inline std::uint32_t page_size() { return getpagesize(); }

/// Real pinned pages outlive their mapping, so a program that unmaps them gets no fault: the card just goes on using
/// pages that the program can no longer see. Here the card finds nothing there.
class DmaMapping {
public:
    /// The largest page in which the card is given one.
    static constexpr unsigned log_largest_page = 30;

    /// It starts `lead` bytes into such a page.
    DmaMapping(std::uint64_t address, std::uint64_t length, std::uint64_t lead);
    DmaMapping(const DmaMapping&) = delete;
    DmaMapping& operator=(const DmaMapping&) = delete;
    ~DmaMapping();

    std::uint64_t bus_address() const { return std::uint64_t{slot_} << log_slot_size | lead_; }
    std::size_t page_count(unsigned log_page_size) const;
    /// Writes its pages as a command lists them.
    void list_pages(std::span<std::uint8_t> into, unsigned log_page_size, std::uint64_t flags = 0) const;

    /// Null unless those bytes are all of one range, and still mapped.
    static std::uint8_t* resolve(std::uint64_t bus_address, std::size_t length);
    /// True if it overlaps any range.
    static bool note_unmapped(const std::uint8_t* from, std::size_t length);

protected:
    static constexpr unsigned log_slot_size = 42;

private:
    std::uint8_t* const start_;
    const std::uint64_t size_, lead_;
    std::uint32_t slot_;
    std::vector<Bytes> holes_;
};

/// A second mapping of memory that the program may be unable to touch: what a GPU's driver hands to the card's.
class DeviceWindow {
public:
    /// Any file that can be mapped stands for a dma-buf.
    static std::shared_ptr<DeviceWindow> of_dma_buf(int file, std::uint64_t offset, std::uint64_t length);
    /// A shared mapping with no rights stands for a device's addresses. Null for any other.
    static std::shared_ptr<DeviceWindow> at(std::uint64_t address, std::uint64_t length);

    DeviceWindow(void* pages, std::size_t lead, std::size_t length);
    DeviceWindow(const DeviceWindow&) = delete;
    DeviceWindow& operator=(const DeviceWindow&) = delete;
    ~DeviceWindow();

    std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(pages_) + lead_; }

private:
    void* const pages_;
    const std::size_t lead_, length_;
};

/// Of a program's memory, within its locked-memory limit.
class Pinned : public DmaMapping {
public:
    Pinned(const Port& port, std::uint64_t address, std::uint64_t length, bool writable, std::uint64_t lead);
    ~Pinned();

private:
    const std::uint64_t locked_;
};

}  // namespace simcard
