// The thread that writes, so that a slow disk never keeps the ring from being read.
#pragma once

#include <condition_variable>

#include <millrace/eal.hpp>

#include "records.hpp"

namespace millrace::capture {

class Writer {
public:
    struct Progress {
        Written written;
        StreamBatch done;  // the latest, for release
        bool busy = false;
        std::optional<Error> failure;  // nothing more is written after one
    };

    Writer(Eal& eal, Records& records, std::size_t ring_bytes);

    void submit(std::span<const StreamBatch> batches);
    Progress progress() const;
    /// Waits until all that was submitted is written, and finishes the files.
    Progress finish();

private:
    void run(const std::stop_token& stop);

    Records& records_;
    const std::size_t bytes_at_once_;
    mutable std::mutex mutex_;
    std::condition_variable_any submitted_;
    std::deque<StreamBatch> waiting_;
    std::size_t waiting_bytes_ = 0;
    Progress progress_;
    std::jthread thread_;
};

}  // namespace millrace::capture
