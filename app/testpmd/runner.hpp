// Runs jobs on lcores. With a single lcore the main thread forwards, and the console moves to a thread of its own.
#pragma once

#include <condition_variable>
#include <mutex>

#include <millrace/eal.hpp>

namespace millrace::testpmd {

class Runner {
public:
    explicit Runner(Eal& eal) : eal_{eal} {}

    /// Call on the main lcore. Only `console` may launch and wait, and it must leave no job running.
    void host(const std::function<void()>& console);

    void launch(unsigned lcore, std::function<void()> job);
    void wait_all();

private:
    void serve();

    Eal& eal_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::function<void()> main_job_;
    bool console_ended_ = false;
};

}  // namespace millrace::testpmd
