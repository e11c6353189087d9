#pragma once

#include <rte_eal.h>
#include <sched.h>

#include <vector>

#include "support/unit.hpp"

/// Starts the EAL on first use, with the lcores 0, 2 and 5.
inline void start_eal(std::vector<std::string> words = {"--no-pci"}) {
    static const bool started = [&] {
        words.insert(words.begin(), {"test", millrace::format("--lcores=(0,2,5)@{}", sched_getcpu()), "--no-huge", "-m",
                                     "128", "--no-shconf", "--no-telemetry"});
        words.insert(words.end(), {"--", "-x"});
        static std::vector<std::string> lasting = words;  // as a program's arguments do
        std::vector<char*> argv(words.size());
        for (std::size_t i = 0; i < argv.size(); ++i) argv[i] = lasting[i].data();
        const int taken = rte_eal_init(static_cast<int>(argv.size()), argv.data());
        return taken + 2U == argv.size() && argv[taken] == words[0] && argv[taken + 1] == words.back();
    }();
    CHECK(started);
}

/// The call returns null, and sets rte_errno.
#define CHECK_FAILS(call, number) (rte_errno = 0, CHECK((call) == nullptr), CHECK_EQ(rte_errno, number))
