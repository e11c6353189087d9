#include "writer.hpp"

namespace millrace::capture {

namespace {

// Memory goes back to the card after each write, so one must not take long.
constexpr std::size_t most_bytes_at_once = 1 << 20;

}  // namespace

Writer::Writer(Eal& eal, Records& records)
    : records_{records},
      progress_{records.written()},
      thread_{eal.start_control_thread("capture-write", [this](const std::stop_token& stop) { run(stop); })} {}

void Writer::submit(std::span<const StreamBatch> batches) {
    const std::lock_guard lock{mutex_};
    waiting_.insert(waiting_.end(), batches.begin(), batches.end());
    progress_.busy = true;
    submitted_.notify_one();
}

Writer::Progress Writer::progress() const {
    const std::lock_guard lock{mutex_};
    return progress_;
}

Writer::Progress Writer::finish() {
    thread_.request_stop();
    thread_.join();
    return progress_;
}

void Writer::run(const std::stop_token& stop) {
    std::vector<StreamBatch> batches;
    std::unique_lock lock{mutex_};
    while (!progress_.failure && submitted_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
        batches.clear();
        for (std::size_t bytes = 0; !waiting_.empty() && bytes < most_bytes_at_once; waiting_.pop_front()) {
            bytes += batches.emplace_back(waiting_.front()).payloads.size();
        }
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
