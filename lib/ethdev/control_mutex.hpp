#pragma once

#include <atomic>
#include <mutex>

namespace millrace {

/// Serialises the calls of a port's driver. A start or a stop can hold it for long, so readers may pass it by.
class ControlMutex {
public:
    void lock() { mutex_.lock(); }
    void unlock() noexcept { mutex_.unlock(); }

    class LongLock {
    public:
        explicit LongLock(ControlMutex& control) : control_{control} {
            {
                const std::lock_guard gate{control.gate_};
                ++control.long_locks_;
            }
            control.lock();
        }
        LongLock(const LongLock&) = delete;
        LongLock& operator=(const LongLock&) = delete;
        ~LongLock() {
            control_.unlock();
            --control_.long_locks_;
        }

    private:
        ControlMutex& control_;
    };

    /// Empty if a LongLock holds it, or waits to.
    std::unique_lock<ControlMutex> lock_unless_long() {
        const std::lock_guard gate{gate_};  // keeps a LongLock from getting in front
        return long_locks_ == 0 ? std::unique_lock{*this} : std::unique_lock<ControlMutex>{};
    }

private:
    std::mutex gate_;
    std::atomic<unsigned> long_locks_{0};
    std::mutex mutex_;
};

}  // namespace millrace
