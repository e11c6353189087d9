// Getting pages from the kernel. They have no name, so they all come back however the process ends.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include <millrace/eal.hpp>

#include "host_memory.hpp"

namespace millrace::detail {

struct Unmap {
    std::size_t size;
    void operator()(std::byte* start) const noexcept;
};

/// Zeroed pages.
struct Mapping {
    std::unique_ptr<std::byte, Unmap> start;
    std::size_t page_size = 0;
    unsigned node = 0;
    bool hugetlb = false;
    std::size_t populated = 0;  ///< the bytes from the start that are faulted in

    std::size_t size() const { return start.get_deleter().size; }
};

/// False if the kernel has no page to put there.
bool fault_in_huge_page(std::byte* page);

class PageSource {
public:
    PageSource(const EalConfig& config, HostMemory host);

    /// At least `bytes`, on the first of `nodes` that has them. Beyond those, up to `reach`, there are only addresses.
    Mapping map(std::size_t bytes, std::size_t alignment, std::span<const unsigned> nodes, std::size_t reach = 0);
    /// Puts pages behind the first `bytes`.
    void populate(Mapping& mapping, std::size_t bytes);

private:
    /// The pools to draw on, best first. None means ordinary memory.
    std::vector<HugePool> pools_for(std::size_t bytes) const;
    std::optional<Mapping> map_huge(std::size_t bytes, std::size_t reach, std::size_t alignment, const HugePool& pool,
                                    unsigned node);
    Mapping map_ordinary(std::size_t bytes, std::size_t reach, std::size_t alignment, unsigned node);
    void require_available(std::size_t bytes) const;
    void bind(const Mapping& mapping, int policy);
    Error shortage(std::size_t bytes, const std::vector<HugePool>& pools, unsigned node) const;

    HostMemory host_;
    bool no_huge_;
    std::string huge_dir_;
    std::size_t huge_dir_page_size_ = 0;
    bool told_of_no_pages_ = false;
    bool told_of_no_binding_ = false;
};

}  // namespace millrace::detail
