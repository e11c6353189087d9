// The threads of the EAL.
#pragma once

#include <condition_variable>
#include <csignal>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "cpu_set.hpp"

namespace millrace::detail {

/// Starts a named thread on `cpus`. It leaves the signals sent to the process to the application's threads.
std::jthread start_thread(const std::string& name, const CpuSet& cpus, std::function<void(std::stop_token)> body);

/// Makes the calling thread an lcore for as long as it lives.
class LcoreIdentity {
public:
    LcoreIdentity(unsigned id, unsigned slot) noexcept;
    LcoreIdentity(const LcoreIdentity&) = delete;
    LcoreIdentity& operator=(const LcoreIdentity&) = delete;
    ~LcoreIdentity();
};

/// A worker lcore. Its thread lasts from job to job, and so do its thread-local variables.
class Worker {
public:
    Worker(const LcoreConfig& lcore, unsigned slot);

    void launch(std::function<void()> job);
    /// Returns what the job threw, if anything.
    std::exception_ptr wait();

private:
    enum class Phase { idle, running, finished };

    void serve(const std::stop_token& stop);

    unsigned id_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    Phase phase_ = Phase::idle;
    std::function<void()> job_;
    std::exception_ptr failure_;
    std::jthread thread_;
};

/// For as long as it lives, SIGINT and SIGTERM request a stop of `source`.
class StopOnSignal {
public:
    StopOnSignal(std::stop_source source, const CpuSet& cpus);
    StopOnSignal(const StopOnSignal&) = delete;
    StopOnSignal& operator=(const StopOnSignal&) = delete;
    ~StopOnSignal();

private:
    struct sigaction interrupt_before_ {};
    struct sigaction terminate_before_ {};
    std::jthread relay_;
};

}  // namespace millrace::detail
