// Lays out the streams, and runs them on lcores.
#pragma once

#include <deque>

#include "ports.hpp"

namespace millrace::testpmd {

/// Ports 0 and 1 forward to each other, then 2 and 3; one left over forwards to itself.
class Forwarding {
public:
    Forwarding(Eal& eal, const Options& options, Ports& ports);

    void print_layout() const;
    /// Forwards until `wait` returns.
    void run(const std::function<void()>& wait);
    const std::deque<Stream>& streams() const noexcept { return streams_; }

private:
    struct Core {
        unsigned lcore;
        std::vector<Stream*> streams;
    };

    Stream& add_stream(Port& from, Port& to, unsigned queue);
    void poll(const Core& core) noexcept;

    Eal& eal_;
    const Options& options_;
    Ports& ports_;
    std::deque<Stream> streams_;
    std::vector<Core> cores_;
    std::atomic<bool> stopping_{false};
};

}  // namespace millrace::testpmd
