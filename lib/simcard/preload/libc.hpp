// Reaching the functions that this library stands in front of.
#pragma once

#include <dlfcn.h>

#include <atomic>

/// Marks a definition that takes the place of libc's. exports.map lists them all.
#define SIMCARD_EXPORT extern "C" [[gnu::visibility("default")]]

/// The next definition of `function`. It takes no lock, since some hooks run in signal handlers.
#define NEXT(function)                                                    \
    ([] {                                                                 \
        static constinit std::atomic<void*> found{nullptr};               \
        if (found.load() == nullptr) found = dlsym(RTLD_NEXT, #function); \
        return reinterpret_cast<decltype(&::function)>(found.load());     \
    }())
