#include "writer.hpp"

namespace millrace::capture {

namespace {

// Memory goes back to the card after each write, so one must not take long. But a short one cannot bypass the page
// cache.
constexpr std::size_t most_bytes_at_once = 4 << 20, writes_in_a_ring = 8;
constexpr std::chrono::milliseconds longest_gathering{100};

}  // namespace

Writer::Writer(Eal& eal, Records& records, std::size_t ring_bytes)
    : records_{records},
      bytes_at_once_{std::min(most_bytes_at_once, ring_bytes / writes_in_a_ring)},
      progress_{records.written()},
      thread_{eal.start_control_thread("capture-write", [this](const std::stop_token& stop) { run(stop); })} {}

void Writer::submit(std::span<const StreamBatch> batches) {
    const std::lock_guard lock{mutex_};
    const bool was_idle = waiting_.empty();
    for (const StreamBatch& batch : batches) waiting_bytes_ += waiting_.emplace_back(batch).payloads.size();
    progress_.busy = true;
    if (was_idle || waiting_bytes_ >= bytes_at_once_) submitted_.notify_one();
}

Writer::Progress Writer::progress() const {
    const std::lock_guard lock{mutex_};
    return progress_;
}

Writer::Progress Writer::finish() {
    thread_.request_stop();
    thread_.join();
    const std::lock_guard lock{mutex_};
    try {
        if (!progress_.failure) records_.finish();
    } catch (const Error& error) {
        progress_.failure = error;
    }
    progress_.written = records_.written();
    return progress_;
}

void Writer::run(const std::stop_token& stop) {
    std::vector<StreamBatch> batches;
    std::unique_lock lock{mutex_};
    while (!progress_.failure && submitted_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
        submitted_.wait_for(lock, stop, longest_gathering, [&] { return waiting_bytes_ >= bytes_at_once_; });
        batches.clear();
        std::size_t bytes = 0;
        for (; !waiting_.empty() && bytes < bytes_at_once_; waiting_.pop_front())
            bytes += batches.emplace_back(waiting_.front()).payloads.size();
        waiting_bytes_ -= bytes;
        lock.unlock();
        std::optional<Error> failure;
        try {
            records_.write(batches);
        } catch (const Error& error) {
            failure = error;
        }
        lock.lock();
        progress_ = {records_.written(), batches.back(), !waiting_.empty(), failure};
    }
}

}  // namespace millrace::capture
