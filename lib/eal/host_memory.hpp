// What memory the host and the process's cgroups have to give. Nothing is cached: other processes come and go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace millrace::detail {

inline constexpr std::size_t megabyte = std::size_t{1} << 20;

constexpr std::size_t megabytes_up(std::size_t bytes) { return bytes / megabyte + (bytes % megabyte != 0 ? 1 : 0); }

struct CgroupLimit {
    std::size_t limit = SIZE_MAX;
    std::size_t room = SIZE_MAX;  ///< what is left of it
};

/// The huge pages of one size.
struct HugePool {
    std::size_t page_size = 0;
    std::size_t total = 0;    ///< pages set aside on all nodes
    std::size_t surplus = 0;  ///< pages that the kernel may still add on demand
    CgroupLimit cgroup;

    /// Whether anyone meant this process to have such pages.
    bool offered() const { return total + surplus > 0 && cgroup.limit >= page_size; }
    /// "2M" or "1G"
    std::string size_name() const;
};

class HostMemory {
public:
    /// `root` is what holds sys and proc.
    explicit HostMemory(std::string root = {}) : root_{std::move(root)} {}

    /// The NUMA nodes with memory that the process may use; never empty.
    std::vector<unsigned> nodes() const;
    int node_of_cpu(unsigned cpu) const;

    /// In order of page size.
    std::vector<HugePool> huge_pools() const;
    std::size_t total_pages(std::size_t page_size, unsigned node) const;
    std::size_t free_pages(std::size_t page_size, unsigned node) const;

    /// Ordinary memory that can be touched without waking the out-of-memory killer.
    std::size_t available_bytes() const;
    bool has_transparent_huge_pages() const;

private:
    std::size_t node_pages(std::size_t page_size, unsigned node, const char* attribute) const;
    /// The folders of the process's cgroup and of its ancestors, in both cgroup versions.
    std::vector<std::string> cgroup_folders(const std::string& controller) const;
    CgroupLimit hugetlb_limit(const HugePool& pool) const;

    std::string root_;
};

}  // namespace millrace::detail
