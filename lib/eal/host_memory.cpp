#include "host_memory.hpp"

#include <algorithm>
#include <cstdio>
#include <fstream>

#include <millrace/detail/format.hpp>

#include "core_list.hpp"
#include "files.hpp"

namespace millrace::detail {

namespace {

constexpr unsigned max_nodes = 1024;

/// The word after `key` in a file of "key value" lines.
std::string field(const std::string& path, std::string_view key) {
    std::ifstream file{path};
    for (std::string word; file >> word;) {
        if (word == key && file >> word) return word;
    }
    return {};
}

std::size_t less_or_zero(std::size_t amount, std::size_t taken) { return amount - std::min(amount, taken); }

}  // namespace

std::string HugePool::size_name() const {
    if (page_size >= 1024 * megabyte) return format("{}G", page_size >> 30);
    return page_size >= megabyte ? format("{}M", page_size >> 20) : format("{}K", page_size >> 10);
}

std::vector<unsigned> HostMemory::nodes() const {
    auto nodes = parse_ranges(field(root_ + "/proc/self/status", "Mems_allowed_list:"), max_nodes);
    if (!nodes) nodes = parse_ranges(read_line(root_ + "/sys/devices/system/node/has_memory").value_or(""), max_nodes);
    return nodes.value_or(std::vector{0U});
}

int HostMemory::node_of_cpu(unsigned cpu) const {
    for (const std::string& name : list_folder(format("{}/sys/devices/system/cpu/cpu{}", root_, cpu))) {
        if (const auto node = name.starts_with("node") ? to_number(name.substr(4)) : std::nullopt) {
            return static_cast<int>(*node);
        }
    }
    return 0;
}

std::vector<HugePool> HostMemory::huge_pools() const {
    const std::string folder = root_ + "/sys/kernel/mm/hugepages";
    std::vector<HugePool> pools;
    for (const std::string& name : list_folder(folder)) {
        std::size_t kilobytes = 0;
        if (std::sscanf(name.c_str(), "hugepages-%zukB", &kilobytes) != 1) continue;
        const auto count = [&](const char* attribute) {
            return read_number(format("{}/{}/{}", folder, name, attribute)).value_or(0);
        };
        HugePool pool{.page_size = kilobytes << 10,
                      .total = count("nr_hugepages"),
                      .surplus = less_or_zero(count("nr_overcommit_hugepages"), count("surplus_hugepages"))};
        if (pool.offered()) pool.cgroup = hugetlb_limit(pool);
        pools.push_back(pool);
    }
    std::ranges::sort(pools, {}, &HugePool::page_size);
    return pools;
}

std::size_t HostMemory::total_pages(std::size_t page_size, unsigned node) const {
    return node_pages(page_size, node, "nr_hugepages");
}

std::size_t HostMemory::free_pages(std::size_t page_size, unsigned node) const {
    return node_pages(page_size, node, "free_hugepages");
}

std::size_t HostMemory::node_pages(std::size_t page_size, unsigned node, const char* attribute) const {
    const std::string file = format("hugepages/hugepages-{}kB/{}", page_size >> 10, attribute);
    const auto count = read_number(format("{}/sys/devices/system/node/node{}/{}", root_, node, file));
    // A kernel without NUMA has only the totals.
    return count ? *count : read_number(format("{}/sys/kernel/mm/{}", root_, file)).value_or(0);
}

std::size_t HostMemory::available_bytes() const {
    const auto kilobytes = to_number(field(root_ + "/proc/meminfo", "MemAvailable:"));
    std::size_t available = kilobytes ? *kilobytes << 10 : SIZE_MAX;
    for (const std::string& folder : cgroup_folders("memory")) {
        // Cached files count against a cgroup but give way, so only the rest is taken.
        for (const auto& [limit_file, anonymous, shared] :
             {std::tuple{"/memory.max", "anon", "shmem"}, {"/memory.limit_in_bytes", "total_rss", "total_shmem"}}) {
            const auto limit = read_number(folder + limit_file);
            if (!limit) continue;
            const auto used = [&](const char* key) {
                return to_number(field(folder + "/memory.stat", key)).value_or(0);
            };
            available = std::min(available, less_or_zero(*limit, used(anonymous) + used(shared)));
        }
    }
    return available;
}

bool HostMemory::has_transparent_huge_pages() const {
    const auto setting = read_line(root_ + "/sys/kernel/mm/transparent_hugepage/enabled");
    return setting && setting->find("[never]") == std::string::npos;
}

std::vector<std::string> HostMemory::cgroup_folders(const std::string& controller) const {
    std::vector<std::string> folders;
    std::ifstream memberships{root_ + "/proc/self/cgroup"};
    for (std::string line; std::getline(memberships, line);) {
        const auto fields = split(line, ':');  // id:controllers:path, with no controllers in version 2
        if (fields.size() < 3) continue;
        std::vector<std::string> mounts;
        if (fields[1].empty()) mounts = {"", "/unified"};
        if (std::ranges::count(split(fields[1], ','), controller) != 0) mounts = {"/" + controller};
        // In a container the mount may be the cgroup itself, which the walk up to "" reaches too.
        for (std::string path{fields[2].data()};; path.resize(path.rfind('/'))) {
            for (const std::string& mount : mounts)
                folders.push_back(format("{}/sys/fs/cgroup{}{}", root_, mount, path));
            if (path.find('/') == std::string::npos) break;
        }
    }
    return folders;
}

CgroupLimit HostMemory::hugetlb_limit(const HugePool& pool) const {
    CgroupLimit tightest;
    for (const std::string& folder : cgroup_folders("hugetlb")) {
        const std::string stem = format("{}/hugetlb.{}B.", folder, pool.size_name());
        for (const auto& [limit_file, usage_file] : {std::pair{"max", "current"},
                                                     {"rsvd.max", "rsvd.current"},
                                                     {"limit_in_bytes", "usage_in_bytes"},
                                                     {"rsvd.limit_in_bytes", "rsvd.usage_in_bytes"}}) {
            const auto limit = read_number(stem + limit_file);
            if (!limit) continue;
            tightest.limit = std::min(tightest.limit, *limit);
            tightest.room = std::min(tightest.room, less_or_zero(*limit, read_number(stem + usage_file).value_or(0)));
        }
    }
    return tightest;
}

}  // namespace millrace::detail
