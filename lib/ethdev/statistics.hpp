// A port's counts since it was opened or they were reset. Reading them never waits for a start or a stop.
#pragma once

#include <mutex>

#include <millrace/detail/attachment_driver.hpp>

namespace millrace {

class Statistics {
public:
    explicit Statistics(Port::State& port);

    PortStats read();
    std::vector<NamedCounter> device_counters();

    // With the port's lock held.
    void reset();
    /// After configure(). Each queue counts from 0 again, and the totals go on.
    void follow_queues();
    void add_closed(detail::AttachmentDriver& attachment) noexcept { attachment.add_counts_to(closed_); }

private:
    struct Queues {
        std::vector<const detail::QueueSlot*> slots;
        std::vector<QueueStats> zero;  // one for each queue
    };

    void ask_device();
    /// From no particular start.
    PortStats totals() const;

    Port::State& port_;
    PortStats closed_;  // attachments

    std::mutex mutex_;  // over the rest; taken after the port's lock
    Queues rx_;
    Queues tx_;
    // As last read.
    PortStats from_device_;
    QueueStats discarded_;
    std::vector<NamedCounter> counters_;

    PortStats zero_;
    std::vector<NamedCounter> counters_zero_;
};

}  // namespace millrace
