#include "lcores.hpp"

#include <semaphore.h>

#include <utility>

#include "eal_log.hpp"

extern "C" {
__thread unsigned millrace_lcore_id = millrace::no_lcore;
__thread unsigned millrace_lcore_slot = millrace::no_lcore;
}

namespace millrace::detail {

namespace {

/// A new thread inherits the signal mask, so blocking around its start leaves no moment at which it could take one.
class SignalsBlocked {
public:
    SignalsBlocked() noexcept {
        sigset_t blocked;
        sigfillset(&blocked);
        // These concern the thread itself: crash handlers and profilers need them.
        for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF}) {
            sigdelset(&blocked, own);
        }
        pthread_sigmask(SIG_BLOCK, &blocked, &before_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

// A handler may post a semaphore, but may not run the callbacks of a stop request.
sem_t signalled;

}  // namespace

std::jthread start_thread(const std::string& name, const CpuSet& cpus, std::function<void(std::stop_token)> body) {
    const auto run = [name](const std::stop_token& stop, const std::function<void(std::stop_token)>& work) {
        constexpr std::size_t longest_name = 15;
        pthread_setname_np(pthread_self(), name.substr(0, longest_name).c_str());
        try {
            work(stop);
        } catch (const std::exception& error) {
            eal_log.error("the thread {} has ended: {}", name, error.what());
        }
    };
    const SignalsBlocked blocked;
    // The affinity is inherited too, so the thread touches its stack on the right node from the start.
    const ScopedAffinity there{cpus};
    try {
        return std::jthread{run, std::move(body)};
    } catch (const std::system_error& error) {
        throw Error::from_errno(error.code().value(), format("start the thread {}", name),
                                "use fewer lcores, or raise the limit on processes (ulimit -u)");
    }
}

LcoreIdentity::LcoreIdentity(unsigned id, unsigned slot) noexcept {
    millrace_lcore_id = id;
    millrace_lcore_slot = slot;
}

LcoreIdentity::~LcoreIdentity() { millrace_lcore_id = millrace_lcore_slot = no_lcore; }

Worker::Worker(const LcoreConfig& lcore, unsigned slot)
    : id_{lcore.id},
      thread_{start_thread(format("lcore-{}", id_), lcore.cpus, [this, slot](const std::stop_token& stop) {
          const LcoreIdentity identity{id_, slot};
          serve(stop);
      })} {}

void Worker::launch(std::function<void()> job) {
    const std::lock_guard lock{mutex_};
    if (phase_ != Phase::idle) throw Error{EBUSY, format("lcore {} has a job already", id_), "wait for it first"};
    job_ = std::move(job);
    phase_ = Phase::running;
    changed_.notify_all();
}

std::exception_ptr Worker::wait() {
    if (lcore_id() == id_) throw Error{EDEADLK, format("lcore {} cannot wait for itself", id_)};
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return phase_ != Phase::running; });
    phase_ = Phase::idle;
    return std::exchange(failure_, nullptr);
}

void Worker::serve(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (changed_.wait(lock, stop, [this] { return phase_ == Phase::running; })) {
        lock.unlock();
        try {
            std::exchange(job_, nullptr)();
        } catch (...) {
            failure_ = std::current_exception();
        }
        lock.lock();
        phase_ = Phase::finished;
        changed_.notify_all();
    }
}

StopOnSignal::StopOnSignal(std::stop_source source, const CpuSet& cpus) {
    sem_init(&signalled, 0, 0);
    relay_ = start_thread("signal-relay", cpus, [source = std::move(source)](const std::stop_token&) mutable {
        while (sem_wait(&signalled) != 0) {
        }
        source.request_stop();
    });
    struct sigaction action {};
    action.sa_handler = [](int) { sem_post(&signalled); };
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, &interrupt_before_);
    sigaction(SIGTERM, &action, &terminate_before_);
}

StopOnSignal::~StopOnSignal() {
    sigaction(SIGINT, &interrupt_before_, nullptr);
    sigaction(SIGTERM, &terminate_before_, nullptr);
    sem_post(&signalled);
}

}  // namespace millrace::detail
