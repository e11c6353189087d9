// Which CPUs a thread runs on, and which it should.
#pragma once

#include <pthread.h>

#include <span>
#include <vector>

#include <millrace/eal.hpp>

namespace millrace::detail {

/// CPU numbers, sorted and distinct.
using CpuSet = std::vector<unsigned>;

CpuSet current_affinity();

/// The CPUs that the process could move to: its cpuset, which may be wider than its affinity mask.
CpuSet permitted_cpus();

/// Moves the calling thread, and on destruction moves it back.
class ScopedAffinity {
public:
    explicit ScopedAffinity(const CpuSet& cpus);
    ScopedAffinity(const ScopedAffinity&) = delete;
    ScopedAffinity& operator=(const ScopedAffinity&) = delete;
    ~ScopedAffinity();

private:
    pthread_t thread_ = pthread_self();
    CpuSet before_ = current_affinity();
};

void set_affinity(pthread_t thread, const CpuSet& cpus);

/// Where every thread goes.
struct Placement {
    std::vector<LcoreConfig> lcores;  ///< in order of id, each with its CPUs
    unsigned main_slot = 0;
    CpuSet application;  ///< for the main thread while it does not poll, and so for the threads that it starts
    CpuSet control;

    /// Fills in the defaults of `config` and checks it.
    static Placement plan(const EalConfig& config, const CpuSet& affinity, const CpuSet& permitted);
};

}  // namespace millrace::detail
