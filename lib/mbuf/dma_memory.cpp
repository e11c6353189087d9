#include <millrace/detail/dma_listener.hpp>

#include <sys/uio.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include <millrace/error.hpp>

namespace millrace {

namespace {

struct DmaRegistry {
    std::mutex mutex;
    std::vector<const DmaMemory*> ranges;
    std::vector<detail::DmaListener*> listeners;

    void forget(const DmaMemory& memory) noexcept {
        for (detail::DmaListener* listener : listeners) listener->unmap(memory);
        std::erase(ranges, &memory);
    }
    void forget(detail::DmaListener& listener) noexcept {
        for (const DmaMemory* memory : ranges) listener.unmap(*memory);
        std::erase(listeners, &listener);
    }
};

// Never destroyed: a static pool may go after it.
DmaRegistry& registry() {
    static auto* const instance = new DmaRegistry;
    return *instance;
}

}  // namespace

// The kernel tries the read, so that a fault is only an error number.
DeviceMemory DeviceMemory::at(std::span<std::byte> range) noexcept {
    std::byte copy{};
    const iovec to{&copy, 1}, from{range.data(), 1};
    return {.range = range, .cpu_may_touch = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT};
}

DmaMemory::DmaMemory(const DeviceMemory& memory, PacketPool* pool) : memory_{memory}, pool_{pool} {
    if (range().empty()) throw Error{EINVAL, "an empty range cannot be registered for DMA", "give at least one byte"};
    const std::lock_guard lock{registry().mutex};
    if (registry().ranges.size() == max_ranges) {
        throw Error{ENOSPC, format("{} memory ranges are registered for DMA already", max_ranges),
                    "register one large range and divide it"};
    }
    registry().ranges.push_back(this);
    try {
        for (detail::DmaListener* listener : registry().listeners) listener->map(*this);
    } catch (...) {
        registry().forget(*this);
        throw;
    }
}

void DmaMemory::grow(std::size_t bytes) {
    const std::lock_guard lock{registry().mutex};
    memory_.range = {range().data(), bytes};
    for (detail::DmaListener* listener : registry().listeners) listener->map(*this);
}

DmaMemory::~DmaMemory() {
    const std::lock_guard lock{registry().mutex};
    registry().forget(*this);
}

void detail::add_dma_listener(DmaListener& listener) {
    const std::lock_guard lock{registry().mutex};
    registry().listeners.push_back(&listener);
    try {
        for (const DmaMemory* memory : registry().ranges) listener.map(*memory);
    } catch (...) {
        registry().forget(listener);
        throw;
    }
}

void detail::remove_dma_listener(DmaListener& listener) noexcept {
    const std::lock_guard lock{registry().mutex};
    registry().forget(listener);
}

}  // namespace millrace
