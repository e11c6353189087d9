// Stands in for a GPU's memory: the card reaches it, and the CPU faults at the addresses that Millrace is given.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <millrace/detail/file_descriptor.hpp>

#include "../manual_card.hpp"

class DevicePages {
public:
    explicit DevicePages(std::size_t bytes) : file_{memfd_create("device", MFD_CLOEXEC)} {
        CHECK_EQ(ftruncate(file_.get(), static_cast<off_t>(bytes)), 0);
        forbidden_ = {static_cast<std::byte*>(mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, file_.get(), 0)), bytes};
        inside_ = static_cast<std::uint8_t*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0));
    }
    DevicePages(const DevicePages&) = delete;
    DevicePages& operator=(const DevicePages&) = delete;
    ~DevicePages() {
        munmap(forbidden_.data(), forbidden_.size());
        munmap(inside_, forbidden_.size());
    }

    millrace::DeviceMemory memory(bool as_dma_buf) const {
        return {.range = forbidden_, .dma_buf = as_dma_buf ? file_.get() : -1};
    }
    /// As the device itself sees that address.
    std::uint8_t* inside(const void* address) const {
        return inside_ + (static_cast<const std::byte*>(address) - forbidden_.data());
    }

private:
    millrace::detail::FileDescriptor file_;
    std::span<std::byte> forbidden_;
    std::uint8_t* inside_;
};
