// Refuses this process one request of a chosen kind, and counts what it holds.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace refusals {

enum class Kind : std::uint8_t { command, registration, eal_memory, heap, kernel };

struct Plan {
    Kind kind;
    /// Counted from 1. Of the last three kinds, only the calling thread's requests count.
    unsigned request;
    /// All later ones are refused too.
    bool lasting;
};

struct Outcome {
    /// The request that was refused first, or 0. The simulated card's own are passed over, so it may be a later one.
    unsigned request = 0;
    /// Zero if Millrace was not the one to ask, and so may have been given another reason.
    int error = 0;
};

void begin(const Plan& plan);
Outcome end();
/// The calls that led to the last refusal, for addr2line.
std::string last_calls();

/// In any unit.
std::int64_t heap_in_use();
/// Card objects by kind, "descriptors" and "mapped bytes".
std::map<std::string, std::int64_t> holdings();

}  // namespace refusals
