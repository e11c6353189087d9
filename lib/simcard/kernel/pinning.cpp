#include "kernel/pinning.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "packet/headers.hpp"

namespace simcard {
namespace {

struct Slots {
    std::vector<DmaMapping*> all{nullptr};  // so that no bus address is 0
    std::vector<std::uint32_t> vacant;
};

// Never destroyed, because a program may unmap memory after its static destructors have run.
Slots& slots() {
    static auto* const only = new Slots;
    return *only;
}
std::uint64_t locked_bytes = 0;

bool overlap(const std::uint8_t* a, std::size_t a_length, const std::uint8_t* b, std::size_t b_length) {
    return a < b + b_length && b < a + a_length;
}

// Asking for the map, where pinning would fault the pages in, lets a test register more than the machine has.
bool process_has_mapped(std::uint64_t address, std::uint64_t end, std::string_view wanted) {
    const std::unique_ptr<FILE, int (*)(FILE*)> maps{std::fopen("/proc/self/maps", "re"), std::fclose};
    if (!maps) return wanted.starts_with('r');
    std::uint64_t from = 0, to = 0;
    char rights[5];
    while (address < end && std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &from, &to, rights) == 3) {
        if (from <= address && address < to && std::string_view{rights}.starts_with(wanted)) address = to;
    }
    return address >= end;
}

}  // namespace

DmaMapping::DmaMapping(std::uint64_t address, std::uint64_t length, std::uint64_t lead)
    : start_{reinterpret_cast<std::uint8_t*>(address)}, size_{length}, lead_{lead} {
    auto& [all, vacant] = slots();
    if (vacant.empty()) {
        vacant.push_back(all.size());
        all.push_back(nullptr);
    }
    slot_ = vacant.back();
    vacant.pop_back();
    all[slot_] = this;
}

DmaMapping::~DmaMapping() {
    slots().all[slot_] = nullptr;
    slots().vacant.push_back(slot_);
}

std::size_t DmaMapping::page_count(unsigned log_page_size) const {
    return ((lead_ + size_ - 1) >> log_page_size) - (lead_ >> log_page_size) + 1;
}

void DmaMapping::list_pages(std::span<std::uint8_t> into, unsigned log_page_size, std::uint64_t flags) const {
    for (std::size_t index = 0; index < page_count(log_page_size); ++index)
        store64(&into[8 * index], ((bus_address() >> log_page_size) + index) << log_page_size | flags);
}

std::uint8_t* DmaMapping::resolve(std::uint64_t bus_address, std::size_t length) {
    const std::vector<DmaMapping*>& all = slots().all;
    const DmaMapping* const range =
        bus_address >> log_slot_size < all.size() ? all[bus_address >> log_slot_size] : nullptr;
    if (range == nullptr) return nullptr;
    const std::uint64_t offset = bus_address - range->bus_address();
    if (offset > range->size_ || length > range->size_ - offset) return nullptr;
    for (const Bytes hole : range->holes_) {
        if (overlap(hole.data(), hole.size(), range->start_ + offset, length)) return nullptr;
    }
    return range->start_ + offset;
}

bool DmaMapping::note_unmapped(const std::uint8_t* from, std::size_t length) {
    bool any = false;
    for (DmaMapping* range : slots().all) {
        if (range == nullptr || !overlap(range->start_, range->size_, from, length)) continue;
        range->holes_.emplace_back(from, length);
        any = true;
    }
    return any;
}

// These are system calls, as the card's own hooks take the place of the C library's.
std::shared_ptr<DeviceWindow> DeviceWindow::of_dma_buf(int file, std::uint64_t offset, std::uint64_t length) {
    const off_t size = lseek(file, 0, SEEK_END);
    kernel_requires(size >= 0, errno == EBADF ? EBADF : EINVAL, "descriptor {} is no dma-buf", file);
    kernel_requires(offset <= static_cast<std::uint64_t>(size) && length <= size - offset, EINVAL,
                    "{} bytes at {} do not lie within the dma-buf", length, offset);
    const std::size_t lead = offset % page_size();
    const long pages = syscall(SYS_mmap, nullptr, lead + length, PROT_NONE, MAP_SHARED, file, offset - lead);
    kernel_requires(pages != -1, EINVAL, "descriptor {} is no dma-buf", file);
    return std::make_shared<DeviceWindow>(reinterpret_cast<void*>(pages), lead, length);
}

std::shared_ptr<DeviceWindow> DeviceWindow::at(std::uint64_t address, std::uint64_t length) {
    if (length == 0 || address + length < address || !process_has_mapped(address, address + length, "---s"))
        return nullptr;
    const std::size_t lead = address % page_size();
    const long pages = syscall(SYS_mremap, address - lead, 0, lead + length, MREMAP_MAYMOVE);
    return pages != -1 ? std::make_shared<DeviceWindow>(reinterpret_cast<void*>(pages), lead, length) : nullptr;
}

DeviceWindow::DeviceWindow(void* pages, std::size_t lead, std::size_t length)
    : pages_{pages}, lead_{lead}, length_{length} {
    mprotect(pages, lead + length, PROT_READ | PROT_WRITE);
}

DeviceWindow::~DeviceWindow() { syscall(SYS_munmap, pages_, lead_ + length_); }

Pinned::Pinned(const Port& port, std::uint64_t address, std::uint64_t length, bool writable, std::uint64_t lead)
    : DmaMapping{address, length, lead},
      locked_{(address % page_size() + length + page_size() - 1) / page_size() * page_size()} {
    kernel_requires(length != 0 && address + length > address, EINVAL, "cannot pin {} bytes at {:#x}", length, address);
    kernel_requires(settings().memlock != 0, EPERM, "the locked-memory limit is 0");
    kernel_requires(locked_ <= settings().memlock - locked_bytes, ENOMEM,
                    "pinning {} more bytes passes the locked-memory limit of {}", length, settings().memlock);
    kernel_requires(process_has_mapped(address, address + length, writable ? "rw" : "r"), EFAULT,
                    "the {} bytes at {:#x} are not all mapped for {}", length, address,
                    writable ? "writing" : "reading");
    kernel_requires((lead + length) >> log_slot_size == 0, ENOMEM, "no host can pin {} bytes", length);
    kernel_requires(!board().faults.strikes(Fault::registration, port.index), ENOMEM, "a registration fault struck");
    locked_bytes += locked_;
}

Pinned::~Pinned() { locked_bytes -= locked_; }

}  // namespace simcard
