#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <random>

#include <millrace/detail/file_descriptor.hpp>

#include "eal/heap.hpp"
#include "scratch.hpp"
#include "support/unit.hpp"

using namespace millrace;
using detail::megabyte;

namespace {

const EalConfig plain{.no_huge = true, .no_pci = true};

std::uintptr_t address(const Memory& memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

bool holds_only(const Memory& memory, std::byte value) {
    return memory.data()[0] == value && std::memcmp(memory.data(), memory.data() + 1, memory.size() - 1) == 0;
}

/// A host with two nodes, as far as the heap can tell by reading.
struct Host : unit::Tree {
    Host() {
        write("/proc/self/status", "Mems_allowed_list:\t0-1");
        write("/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never");
        write("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "0");
    }

    void set_pages(unsigned total_each, std::array<unsigned, 2> free) const {
        write("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", format("{}", 2 * total_each));
        for (const unsigned node : {0, 1}) {
            const std::string folder = format("/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/", node);
            write(folder + "nr_hugepages", format("{}", total_each));
            write(folder + "free_hugepages", format("{}", free.at(node)));
        }
    }

    std::shared_ptr<detail::Heap> heap(const EalConfig& config = {}, int home = 0) const {
        return std::make_shared<detail::Heap>(config, home, detail::HostMemory{root});
    }
};

/// Random allocations and releases. True if every block came zeroed and aligned, and nobody else wrote to it.
bool churn(Eal& eal, unsigned seed) {
    std::mt19937 random{seed};
    std::array<Memory, 24> blocks;
    const auto mark = [&](std::size_t slot) { return static_cast<std::byte>(1 + seed * blocks.size() + slot); };
    for (int step = 0; step < 600; ++step) {
        const std::size_t slot = random() % blocks.size();
        Memory& block = blocks[slot];
        if (block.data() != nullptr && !holds_only(block, mark(slot))) return false;
        const std::size_t bytes = 1 + random() % (step % 100 == 0 ? 3 * megabyte : 100'000);
        const std::size_t alignment = std::size_t{1} << random() % 18;
        block = eal.allocate(bytes, alignment);
        if (block.size() != bytes || address(block) % alignment != 0 || !holds_only(block, {})) return false;
        std::memset(block.data(), static_cast<int>(mark(slot)), bytes);
    }
    return true;
}

}  // namespace

TEST(blocks_are_zeroed_aligned_and_apart_on_any_thread) {
    Eal eal{plain};
    bool other_passed = false;
    std::thread other{[&] { other_passed = churn(eal, 1); }};
    const bool passed = churn(eal, 2);
    other.join();
    CHECK(passed && other_passed);
    CHECK_EQ(eal.memory_in_use(), 0U);
}

TEST(small_blocks_share_a_page_and_gaps_join_up) {
    Eal eal{plain};
    const Memory anchor = eal.allocate(4096);
    std::vector<Memory> blocks(100);
    for (Memory& block : blocks) block = eal.allocate(16384);
    CHECK_EQ(address(blocks.back()) / (2 * megabyte), address(anchor) / (2 * megabyte));
    std::shuffle(blocks.begin(), blocks.end(), std::mt19937{1});
    blocks.clear();
    CHECK_EQ(eal.allocate(2 * megabyte - 4096).data(), anchor.data() + 4096);
}

TEST(memory_is_faulted_in_and_may_outlive_the_eal) {
    const Memory memory = Eal{plain}.allocate(5 * megabyte, 16 * megabyte);
    CHECK_EQ(address(memory) % (16 * megabyte), 0U);
    std::vector<unsigned char> resident(memory.size() / getpagesize());
    CHECK_EQ(mincore(memory.data(), memory.size(), resident.data()), 0);
    CHECK(std::ranges::all_of(resident, [](unsigned char flags) { return (flags & 1) != 0; }));
}

TEST(a_zone_is_found_by_name_while_it_lives) {
    Eal eal{plain};
    Memory zone = eal.allocate_zone("table", 100);
    CHECK(eal.find_zone("table").data() == zone.data() && eal.find_zone("table").size() == 100);
    CHECK_ERROR(eal.allocate_zone("table", 1), "'table' exists");
    CHECK_ERROR(eal.allocate_zone("", 1), "needs a name");
    zone = {};
    CHECK(eal.find_zone("table").empty());
}

TEST(impossible_requests_are_refused_at_once) {
    Eal eal{plain};
    CHECK_ERROR(eal.allocate(0), "0 bytes");
    CHECK_ERROR(eal.allocate(SIZE_MAX), "64 TB");
    CHECK_ERROR(eal.allocate(1, 48), "power of two");
    CHECK_ERROR(eal.allocate(1, 64, -2), "no NUMA node -2");
    CHECK_ERROR(eal.allocate(std::size_t{1} << 46), "67108864 MB of memory are needed", "MB are available");
}

TEST(the_limit_counts_what_is_in_use) {
    Eal eal{EalConfig{.memory_limit = 8 * megabyte, .no_huge = true}};
    Memory first = eal.allocate(5 * megabyte);
    CHECK_ERROR(eal.allocate(4 * megabyte), "4 MB of memory are needed and 3 MB are available", "raise -m to 9");
    first = {};
    CHECK_EQ(eal.allocate(8 * megabyte).size(), 8 * megabyte);
}

TEST(memory_goes_to_the_node_asked_for_or_given_memory) {
    const Host host;
    unit::captured_stderr([&] {  // the real kernel may know no node 1
        CHECK_EQ(host.heap(plain, 1)->allocate("", 1, 1, any_socket).socket(), 1);
        CHECK_EQ(host.heap(plain, 1)->allocate("", 1, 1, 0).socket(), 0);
        CHECK_EQ(host.heap(plain, 1)->allocate("", 1, 1, 7).socket(), 1);
        const auto heap = host.heap({.socket_limits = {0, 2 * megabyte}, .no_huge = true});
        CHECK_EQ(heap->allocate("", 1, 1, any_socket).socket(), 1);
        CHECK_EQ(heap->allocate("", 1, 1, 0).socket(), 0);
        CHECK_ERROR(heap->allocate("", 3 * megabyte, 1, any_socket), "3 MB", "on node 1", "--socket-mem");
    });
    CHECK_ERROR(host.heap({.socket_limits = {0, 0, megabyte}}), "--socket-mem", "node 0-1");
}

TEST(memory_near_a_node_comes_from_another_if_it_must_and_says_so_once) {
    const Host host;
    const auto heap = host.heap({.socket_limits = {16 * megabyte, megabyte}, .no_huge = true});
    const std::string said = unit::captured_stderr([&] {
        const Memory fits = heap->allocate_near(megabyte, 64, 1);
        CHECK_EQ(fits.socket(), 1);
        for (int round = 0; round < 2; ++round) CHECK_EQ(heap->allocate_near(4096, 64, 1).socket(), 0);
        CHECK_ERROR(heap->allocate_near(32 * megabyte, 64, 1), "32 MB of memory are needed");
    });
    const std::string_view warning = "memory for node 1 comes from node 0";
    CHECK(said.find(warning) != said.npos && said.find(warning) == said.rfind(warning));
}

TEST(with_no_pages_reserved_one_line_says_what_is_used) {
    const Host host;
    const auto notices = [&] {
        return unit::captured_stderr([&] {
            const auto heap = host.heap();
            for (int round = 0; round < 2; ++round) heap->allocate("", 1, 1, 0);
        });
    };
    const std::string line = "EAL: no huge pages are reserved for this process, so it uses transparent huge pages\n";
    CHECK_EQ(notices(), line);

    host.set_pages(100, {100, 100});  // a pod that asked for none of the host's pages
    host.write("/proc/self/cgroup", "0::/");
    host.write("/sys/fs/cgroup/hugetlb.2MB.max", "0");
    CHECK_EQ(notices(), line);

    host.write("/sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]");
    CHECK(notices().find("small pages") != std::string::npos);
}

TEST(too_few_pages_gives_needed_and_free_per_node) {
    const Host host;
    host.set_pages(50, {40, 3});
    CHECK_ERROR(host.heap()->allocate("", 19 * megabyte, 1, 1),
                "20 MB of huge pages are needed on node 1, and free are 80 MB in 2M pages on node 0, 6 MB in 2M pages "
                "on node 1; run millrace-hugepages -p 2M -n 1 -r 114M");
}

TEST(the_tightest_hugetlb_cgroup_is_respected_in_both_versions) {
    for (const auto& [membership, mount, limit, usage] :
         {std::tuple{"0::/pod/app", "", "max", "current"},
          {"4:cpu:/\n3:hugetlb:/pod/app", "/hugetlb", "limit_in_bytes", "usage_in_bytes"}}) {
        const Host host;
        host.set_pages(50, {50, 50});
        host.write("/proc/self/cgroup", membership);
        host.write(format("/sys/fs/cgroup{}/pod/app/hugetlb.2MB.{}", mount, limit), "max");
        host.write(format("/sys/fs/cgroup{}/pod/hugetlb.2MB.{}", mount, limit), format("{}", 16 * megabyte));
        host.write(format("/sys/fs/cgroup{}/pod/hugetlb.2MB.{}", mount, usage), format("{}", 10 * megabyte));
        CHECK_ERROR(host.heap()->allocate("", 8 * megabyte, 1, 0), "8 MB", "cgroup allows 6 MB more of its 16 MB",
                    "hugepages-2Mi");
    }
}

TEST(ordinary_memory_stops_short_of_the_out_of_memory_killer) {
    const Host host;
    host.write("/proc/meminfo", "MemTotal: 999999 kB\nMemAvailable: 102400 kB");
    CHECK_ERROR(host.heap(plain)->allocate("", 101 * megabyte, 1, 0), "101 MB", "100 MB are available");
    host.write("/proc/self/cgroup", "0::/pod");
    host.write("/sys/fs/cgroup/pod/memory.max", format("{}", 64 * megabyte));
    host.write("/sys/fs/cgroup/pod/memory.stat", format("anon {}\nfile {}", 4 * megabyte, 50 * megabyte));
    CHECK_ERROR(host.heap(plain)->allocate("", 61 * megabyte, 1, 0), "61 MB", "60 MB are available");
}

TEST(a_page_that_would_raise_sigbus_is_merely_refused) {
    // Past the end of a file is the one such page that can be had on any machine.
    const detail::FileDescriptor file{memfd_create("short", 0)};
    const std::size_t page = getpagesize();
    CHECK_EQ(ftruncate(file.get(), page), 0);
    const std::unique_ptr<std::byte, detail::Unmap> pages{
        static_cast<std::byte*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)),
        {2 * page}};
    CHECK(detail::fault_in_huge_page(pages.get()));
    CHECK(!detail::fault_in_huge_page(pages.get() + page));
}
