#include "pages.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include <millrace/detail/cpu.hpp>
#include <millrace/detail/file_descriptor.hpp>

#include "eal_log.hpp"

namespace millrace::detail {

namespace {

constexpr std::size_t transparent_page_size = 2 * megabyte;

std::size_t page_size_of_mount(const std::string& folder) {
    const char* const remedy =
        "leave --huge-dir out, since no mount is needed, or mount one with millrace-hugepages -m";
    struct statfs status {};
    if (statfs(folder.c_str(), &status) != 0) throw Error::from_errno(errno, format("--huge-dir {}", folder), remedy);
    if (status.f_type == HUGETLBFS_MAGIC) return status.f_bsize;
    throw Error{EINVAL, format("--huge-dir {} is not a hugetlbfs mount", folder), remedy};
}

FileDescriptor nameless_file(const std::string& folder) {
    FileDescriptor file{open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    if (!file && errno == EOPNOTSUPP) {  // an older kernel
        std::string path = folder + "/millrace-XXXXXX";
        file = FileDescriptor{mkostemp(path.data(), O_CLOEXEC)};
        if (file) unlink(path.c_str());
    }
    if (file) return file;
    throw Error::from_errno(errno, format("make a file in --huge-dir {}", folder),
                            "let this user write there, or leave --huge-dir out, since no mount is needed");
}

/// An aligned address at which `size` bytes were free a moment ago.
std::byte* find_addresses(std::size_t size, std::size_t alignment) {
    void* const wide = mmap(nullptr, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED) {
        throw Error::from_errno(errno, format("find addresses for {} MB", megabytes_up(size)),
                                "ask for less, or raise the limit on address space (ulimit -v)");
    }
    munmap(wide, size + alignment);
    return reinterpret_cast<std::byte*>(align_up(reinterpret_cast<std::uintptr_t>(wide), alignment));
}

/// Pages not yet faulted in; nothing, with errno set, if the kernel refuses them.
std::optional<Mapping> map_pages(std::size_t bytes, std::size_t alignment, std::size_t page_size, unsigned node,
                                 int flags, int file) {
    const std::size_t size = align_up(bytes, page_size);
    // Mapping over addresses that we held would, on failure, leave it unknown whether we still hold them.
    for (;;) {
        std::byte* const start = find_addresses(size, std::max(alignment, page_size));
        void* const got = mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE | flags, file, 0);
        if (got == start) return Mapping{{start, Unmap{size}}, page_size, node};
        if (got == MAP_FAILED && errno != EEXIST) return std::nullopt;
        if (got != MAP_FAILED) munmap(got, size);  // before Linux 4.17, the address is only a hint
    }
}

// A range that may never be filled must not claim its pages beforehand.
int reservation_flag(std::size_t bytes, std::size_t reach) { return reach > bytes ? MAP_NORESERVE : 0; }

/// False if the kernel ran out of huge pages on the way.
bool fault_in(Mapping& mapping, std::size_t bytes) {
    const std::size_t end = std::max(align_up(bytes, mapping.page_size), mapping.populated);
    std::byte* const start = mapping.start.get();
    for (; mapping.hugetlb && mapping.populated < end; mapping.populated += mapping.page_size) {
        if (!fault_in_huge_page(start + mapping.populated)) return false;
    }
    const std::size_t from = std::exchange(mapping.populated, end);
    if (from != end && madvise(start + from, end - from, MADV_POPULATE_WRITE) != 0)
        std::memset(start + from, 0, end - from);  // before Linux 5.14
    return true;
}

}  // namespace

// A huge page that a node or a cgroup cannot give kills with SIGBUS the process that touches it. When the kernel
// does the touching, for any call that stores a result, that call merely fails.
bool fault_in_huge_page(std::byte* page) {
    if (syscall(SYS_getcpu, page, nullptr, nullptr) != 0) return false;
    std::memset(page, 0, sizeof(unsigned));
    return true;
}

void Unmap::operator()(std::byte* start) const noexcept { munmap(start, size); }

PageSource::PageSource(const EalConfig& config, HostMemory host)
    : host_{std::move(host)}, no_huge_{config.no_huge}, huge_dir_{config.huge_dir} {
    if (huge_dir_.empty()) return;
    if (no_huge_) throw Error{EINVAL, "--no-huge and --huge-dir contradict each other", "leave one out"};
    huge_dir_page_size_ = page_size_of_mount(huge_dir_);
}

Mapping PageSource::map(std::size_t bytes, std::size_t alignment, std::span<const unsigned> nodes, std::size_t reach) {
    reach = std::max(reach, bytes);
    const std::vector<HugePool> pools = pools_for(bytes);
    if (pools.empty()) return map_ordinary(bytes, reach, alignment, nodes.front());
    for (const unsigned node : nodes) {
        for (const HugePool& pool : pools) {
            if (auto mapping = map_huge(bytes, reach, alignment, pool, node)) return std::move(*mapping);
        }
    }
    throw shortage(bytes, pools, nodes.front());
}

void PageSource::populate(Mapping& mapping, std::size_t bytes) {
    const auto missing = [&] { return bytes - std::min(bytes, mapping.populated); };
    if (!mapping.hugetlb) require_available(missing());
    if (fault_in(mapping, bytes)) return;
    std::vector<HugePool> pools = host_.huge_pools();
    std::erase_if(pools, [&](const HugePool& pool) { return pool.page_size != mapping.page_size; });
    throw shortage(missing(), pools.empty() ? std::vector{HugePool{mapping.page_size}} : pools, mapping.node);
}

std::vector<HugePool> PageSource::pools_for(std::size_t bytes) const {
    if (no_huge_) return {};
    std::vector<HugePool> pools = host_.huge_pools();
    std::erase_if(pools, [this](const HugePool& pool) {
        return huge_dir_.empty() ? !pool.offered() : pool.page_size != huge_dir_page_size_;
    });
    // The largest pages that the request fills, then the smallest that it does not: a small run stays small.
    std::reverse(pools.begin(),
                 std::ranges::find_if(pools, [bytes](const HugePool& pool) { return pool.page_size > bytes; }));
    return pools;
}

std::optional<Mapping> PageSource::map_huge(std::size_t bytes, std::size_t reach, std::size_t alignment,
                                            const HugePool& pool, unsigned node) {
    const std::size_t pages = align_up(bytes, pool.page_size) / pool.page_size;
    if (pages > host_.free_pages(pool.page_size, node) + pool.surplus) return std::nullopt;
    if (pages > pool.cgroup.room / pool.page_size) return std::nullopt;

    const FileDescriptor file = huge_dir_.empty() ? FileDescriptor{} : nameless_file(huge_dir_);
    const int source = file ? 0 : MAP_ANONYMOUS | MAP_HUGETLB | std::countr_zero(pool.page_size) << MAP_HUGE_SHIFT;
    auto mapping =
        map_pages(reach, alignment, pool.page_size, node, source | reservation_flag(bytes, reach), file.get());
    if (!mapping) return std::nullopt;
    mapping->hugetlb = true;
    bind(*mapping, MPOL_BIND);
    if (!fault_in(*mapping, bytes)) return std::nullopt;
    eal_log.debug("took {} huge pages of {} on node {}", pages, pool.size_name(), node);
    return mapping;
}

void PageSource::require_available(std::size_t bytes) const {
    if (const std::size_t available = host_.available_bytes(); bytes > available) {
        throw Error{
            ENOMEM,
            format("{} MB of memory are needed and {} MB are available", megabytes_up(bytes), available / megabyte),
            "ask for less, or give the host or the container more"};
    }
}

Mapping PageSource::map_ordinary(std::size_t bytes, std::size_t reach, std::size_t alignment, unsigned node) {
    require_available(bytes);
    if (!no_huge_ && !std::exchange(told_of_no_pages_, true)) {
        eal_log.notice("no huge pages are reserved for this process, so it uses {}",
                       host_.has_transparent_huge_pages()
                           ? "transparent huge pages"
                           : "small pages, which are slower; reserve some with millrace-hugepages --setup 1G");
    }
    auto mapping =
        map_pages(reach, alignment, transparent_page_size, node, MAP_ANONYMOUS | reservation_flag(bytes, reach), -1);
    if (!mapping) throw Error::from_errno(errno, format("take {} MB of memory", megabytes_up(bytes)), "ask for less");
    madvise(mapping->start.get(), mapping->size(), MADV_HUGEPAGE);
    // Binding strictly would call the out-of-memory killer on a full node, while others have room.
    bind(*mapping, MPOL_PREFERRED);
    fault_in(*mapping, bytes);
    return std::move(*mapping);
}

void PageSource::bind(const Mapping& mapping, int policy) {
    // After a fork, copy-on-write could give us new pages while the card goes on writing to the old ones.
    madvise(mapping.start.get(), mapping.size(), MADV_DONTFORK);

    constexpr unsigned word_bits = 64;
    std::vector<std::uint64_t> mask(mapping.node / word_bits + 1);
    mask.back() = std::uint64_t{1} << mapping.node % word_bits;
    if (syscall(SYS_mbind, mapping.start.get(), mapping.size(), policy, mask.data(), mask.size() * word_bits + 1, 0) ==
        0) {
        return;
    }
    const Error error = Error::from_errno(errno, format("memory may lie off node {}: mbind", mapping.node),
                                          "in a container, add the capability SYS_NICE");
    if (host_.nodes().size() > 1 && !std::exchange(told_of_no_binding_, true)) eal_log.warning("{}", error.what());
}

Error PageSource::shortage(std::size_t bytes, const std::vector<HugePool>& pools, unsigned node) const {
    const auto pool = std::ranges::min(pools, {}, &HugePool::page_size);
    const std::size_t size = align_up(bytes, pool.page_size);
    std::string cause = format("{} MB of huge pages are needed on node {}, and free are", megabytes_up(size), node);
    const char* separator = " ";
    for (const HugePool& each : pools) {
        for (const unsigned other : host_.nodes()) {
            cause +=
                format("{}{} MB in {} pages on node {}", std::exchange(separator, ", "),
                       host_.free_pages(each.page_size, other) * each.page_size / megabyte, each.size_name(), other);
        }
    }
    if (pool.cgroup.room < size) {
        return {ENOMEM,
                format("{}, but the cgroup allows {} MB more of its {} MB", cause, pool.cgroup.room / megabyte,
                       pool.cgroup.limit / megabyte),
                format("raise its hugetlb limit (hugepages-{}i in a pod), or pass --no-huge", pool.size_name())};
    }
    const std::size_t free = host_.free_pages(pool.page_size, node) * pool.page_size;
    if (free >= size) {
        return {
            ENOMEM, cause + ", but the kernel refused them",
            "check the cgroup's hugetlb limit, the size of the mount and other programs' claims, or pass --no-huge"};
    }
    const std::size_t wanted = host_.total_pages(pool.page_size, node) * pool.page_size + size - free;
    return {ENOMEM, cause,
            format("run millrace-hugepages -p {} -n {} -r {}M or more, or pass --no-huge", pool.size_name(), node,
                   megabytes_up(wanted))};
}

}  // namespace millrace::detail
