#pragma once

#include <sched.h>

#include <millrace/eal.hpp>

namespace unit {

/// The test program's one Eal: the calling thread and two workers, on any CPUs that it may use.
inline millrace::Eal& eal() {
    static millrace::Eal instance{[] {
        cpu_set_t allowed;
        sched_getaffinity(0, sizeof allowed, &allowed);
        std::vector<unsigned> cpus;
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
        }
        return millrace::EalConfig{.lcores = {{0, cpus}, {1, cpus}, {2, cpus}}, .no_huge = true, .no_telemetry = true};
    }()};
    return instance;
}

}  // namespace unit
