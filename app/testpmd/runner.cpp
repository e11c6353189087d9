#include "runner.hpp"

namespace millrace::testpmd {

void Runner::host(const std::function<void()>& console) {
    if (!eal_.workers().empty()) return console();
    std::exception_ptr failure;
    std::jthread thread = eal_.start_control_thread("console", [&](const std::stop_token& /*unused*/) {
        try {
            console();
        } catch (...) {
            failure = std::current_exception();
        }
        const std::lock_guard lock{mutex_};
        console_ended_ = true;
        changed_.notify_all();
    });
    eal_.run_on_main([this] { serve(); });
    thread.join();
    if (failure) std::rethrow_exception(failure);
}

void Runner::serve() {
    std::unique_lock lock{mutex_};
    for (;;) {
        changed_.wait(lock, [this] { return main_job_ || console_ended_; });
        if (!main_job_) return;
        lock.unlock();
        main_job_();
        lock.lock();
        main_job_ = nullptr;
        changed_.notify_all();
    }
}

void Runner::launch(unsigned lcore, std::function<void()> job) {
    if (lcore != eal_.main_lcore()) return eal_.launch(lcore, std::move(job));
    const std::lock_guard lock{mutex_};
    main_job_ = std::move(job);
    changed_.notify_all();
}

void Runner::wait_all() {
    eal_.wait_all();
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return !main_job_; });
}

}  // namespace millrace::testpmd
