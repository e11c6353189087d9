// The whole card: a switch for each port, and the rounds in which it works.
#pragma once

#include <mutex>

#include "engine/switch.hpp"

namespace simcard {

class Card {
public:
    explicit Card(Bus& bus);

    /// For exclusive use, against the thread in run().
    void lock();
    void unlock() { mutex_.unlock(); }

    Function& function(unsigned port, unsigned vport = 0) { return switches[port].functions[vport]; }

    /// Works until stop(). With --manual it serves only the kernel's own queues.
    void run();
    void stop();
    /// For --manual: works until nothing is left to do. The caller holds the lock.
    void step();
    /// Holds the clock and moves it on, with a step at each time that a queue waits for.
    void advance(std::int64_t nanoseconds);

    std::deque<Switch> switches;

private:
    bool round(bool for_programs);
    /// The earliest time that a send queue waits for, but no later than `latest`.
    std::int64_t next_due(std::int64_t latest) const;

    Bus& bus_;
    std::vector<Function*> functions_;
    std::mutex mutex_;
    std::atomic<unsigned> waiting_{0};
    std::atomic<bool> stopping_{false};
};

}  // namespace simcard
