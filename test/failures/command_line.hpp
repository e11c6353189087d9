#pragma once

#include <sched.h>

#include <vector>

#include <millrace/error.hpp>

/// For an EAL with one worker, checked buffers and port 0 of the simulated card.
struct CommandLine {
    explicit CommandLine(const char* device_arguments = "", bool telemetry = false)
        : words{"test",
                millrace::format("--lcores=(0,1)@{}", sched_getcpu()),
                "--no-huge",
                "--check-buffers",
                "--log-level=warning",
                "-a",
                millrace::format("c0de:00:00.0{}", device_arguments)} {
        if (!telemetry) words.emplace_back("--no-telemetry");
        for (std::string& word : words) pointers.push_back(word.data());
    }
    int argc() const { return static_cast<int>(words.size()); }
    // The C interface writes to it.
    char** argv() { return (copy = pointers).data(); }

    std::vector<std::string> words;
    std::vector<char*> pointers, copy;
};
