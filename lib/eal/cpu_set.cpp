#include "cpu_set.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core_list.hpp"

namespace millrace::detail {

namespace {

using Mask = std::array<cpu_set_t, max_cpus / CPU_SETSIZE>;

int try_set_affinity(pthread_t thread, const CpuSet& cpus) noexcept {
    Mask mask{};
    for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
    return pthread_setaffinity_np(thread, sizeof mask, mask.data());
}

void normalise(CpuSet& cpus) {
    std::ranges::sort(cpus);
    cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
}

std::vector<LcoreConfig> one_lcore_per_cpu(const CpuSet& cpus) {
    // An lcore takes its CPU's number, unless some of those are too high to be ids.
    const bool renumber = cpus.back() >= max_lcores;
    std::vector<LcoreConfig> lcores;
    for (unsigned i = 0; i < std::min<std::size_t>(cpus.size(), max_lcores); ++i) {
        lcores.push_back({renumber ? i : cpus[i], {cpus[i]}});
    }
    return lcores;
}

std::vector<LcoreConfig> checked_lcores(std::vector<LcoreConfig> lcores, const CpuSet& permitted) {
    std::ranges::sort(lcores, {}, &LcoreConfig::id);
    const auto twice = std::ranges::adjacent_find(lcores, {}, &LcoreConfig::id);
    if (twice != lcores.end()) throw Error{EINVAL, format("lcore {} is given twice", twice->id), "give it once"};
    if (lcores.back().id >= max_lcores) {
        throw Error{EINVAL, format("there can be no lcore {}", lcores.back().id),
                    format("use ids up to {}", max_lcores - 1)};
    }
    CpuSet missing;
    for (LcoreConfig& lcore : lcores) {
        if (lcore.cpus.empty()) lcore.cpus = {lcore.id};
        normalise(lcore.cpus);
        std::ranges::set_difference(lcore.cpus, permitted, std::back_inserter(missing));
    }
    if (missing.empty()) return lcores;
    normalise(missing);
    throw Error{
        EINVAL,
        format("this process cannot run on CPU {}, only on {}", format_ranges(missing), format_ranges(permitted)),
        format("choose from those with -l, or share them with --lcores '(0-{})@({})'",
               std::max<std::size_t>(lcores.size() - 1, 1), format_ranges(permitted))};
}

unsigned slot_of_main(const std::vector<LcoreConfig>& lcores, unsigned id) {
    const auto found = std::ranges::find(lcores, id, &LcoreConfig::id);
    if (found != lcores.end()) return found - lcores.begin();
    std::vector<unsigned> ids(lcores.size());
    std::ranges::transform(lcores, ids.begin(), &LcoreConfig::id);
    throw Error{EINVAL, format("the main lcore {} is not among the lcores", id),
                format("give --main-lcore one of {}, or add it to -l", format_ranges(ids))};
}

}  // namespace

CpuSet current_affinity() {
    Mask mask{};
    if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) throw Error::from_errno(errno, "read the CPU affinity");
    CpuSet cpus;
    for (unsigned cpu = 0; cpu < max_cpus; ++cpu) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
    }
    return cpus;
}

CpuSet permitted_cpus() {
    // The kernel cuts any request down to the cpuset, whichever way that was set.
    CpuSet all(max_cpus);
    std::iota(all.begin(), all.end(), 0);
    const ScopedAffinity everywhere{all};
    return current_affinity();
}

void set_affinity(pthread_t thread, const CpuSet& cpus) {
    if (const int error = try_set_affinity(thread, cpus)) {
        throw Error::from_errno(error, format("move a thread to CPU {}", format_ranges(cpus)));
    }
}

ScopedAffinity::ScopedAffinity(const CpuSet& cpus) { set_affinity(thread_, cpus); }

// This fails only if the cpuset has lost all those CPUs meanwhile, and then the kernel has moved the thread already.
ScopedAffinity::~ScopedAffinity() { try_set_affinity(thread_, before_); }

Placement Placement::plan(const EalConfig& config, const CpuSet& affinity, const CpuSet& permitted) {
    Placement plan;
    plan.lcores = config.lcores.empty() ? one_lcore_per_cpu(affinity) : checked_lcores(config.lcores, permitted);
    plan.main_slot = config.main_lcore ? slot_of_main(plan.lcores, *config.main_lcore) : 0;

    CpuSet spare = affinity;
    for (const LcoreConfig& lcore : plan.lcores) {
        std::erase_if(spare, [&](unsigned cpu) { return std::ranges::binary_search(lcore.cpus, cpu); });
    }
    const CpuSet& main_cpus = plan.lcores[plan.main_slot].cpus;
    plan.control = spare.empty() ? main_cpus : spare;
    std::ranges::set_union(spare.empty() ? affinity : spare, main_cpus, std::back_inserter(plan.application));
    return plan;
}

}  // namespace millrace::detail
