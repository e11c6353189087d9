// Locks, counters and wake-ups that work between processes, in shared memory.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <ctime>

namespace simcard {

inline constexpr std::int64_t microsecond = 1'000, millisecond = 1'000'000, second = 1'000'000'000;

inline std::int64_t now(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * second + time.tv_nsec;
}

class Counter {
public:
    void add(std::uint64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
    /// Cheaper, for a counter with one writer at a time, as those of a port's receive side have.
    void add_alone(std::uint64_t amount = 1) { value_.store(*this + amount, std::memory_order_relaxed); }
    void subtract() { value_.fetch_sub(1, std::memory_order_relaxed); }
    operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::uint64_t> value_{0};
};

/// Survives the death of its holder.
class SharedMutex {
public:
    SharedMutex() {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&mutex_, &attributes);
    }
    void lock() {
        if (pthread_mutex_lock(&mutex_) == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
    }
    void unlock() { pthread_mutex_unlock(&mutex_); }

private:
    pthread_mutex_t mutex_;
};

/// A sleeper calls listen(), looks for work once more, and then wait(). Ringing is free while nobody listens.
class Bell {
public:
    void listen() { listening_.store(1); }
    void wait(std::int64_t nanoseconds) {
        const timespec time{nanoseconds / second, nanoseconds % second};
        syscall(SYS_futex, &listening_, FUTEX_WAIT, 1, &time, nullptr, 0);
    }
    void ring() {
        if (listening_.load() != 0 && listening_.exchange(0) != 0) {
            syscall(SYS_futex, &listening_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
        }
    }

private:
    std::atomic<std::uint32_t> listening_{0};
};

}  // namespace simcard
