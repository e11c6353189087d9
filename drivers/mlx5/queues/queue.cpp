#include "queues/queue.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned attempts_to_stop = 3;

const char* name_of(prm::Syndrome syndrome) {
    switch (syndrome) {
        case prm::Syndrome::length: return "local length error";
        case prm::Syndrome::bad_descriptor: return "local queue operation error";
        case prm::Syndrome::protection: return "local protection error";
        case prm::Syndrome::flushed: return "work request flushed";
    }
    return "unknown error";
}

void report_refused_stop(const char* reason) noexcept {
    driver_log.error("a stopped queue keeps its buffers until it starts again or its port stops: {}", reason);
}

}  // namespace

std::optional<QueueError> Queue::decode_last_error() const {
    const QueueHealth::Error error = health().last_error();
    if (error.present == 0) return std::nullopt;
    return QueueError{direction_,
                      index_,
                      name_of(error.syndrome),
                      static_cast<unsigned>(error.syndrome),
                      error.vendor_syndrome,
                      error.wqe_counter & (work_queue().entries - 1)};
}

void Queue::renew(DropReason reason) {
    ready_ = false;
    work_queue().reset();  // the card leaves the error state only by way of reset, and has then let go of the buffers
    clear(reason);
    work_queue().make_ready();
    ready_ = true;
}

void Queue::renew_for_start() {
    health().set_alarm(alarm_fd_);
    if (!ready_) renew(DropReason::queue_stopped);
    has_started_ = true;
}

// An error behind the last burst is met only as the queue is emptied.
void Queue::renew_for_stop() noexcept {
    const detail::Counter& lost = slot_.drops[static_cast<std::size_t>(DropReason::queue_error)];
    const std::uint64_t lost_before = lost.get();
    const bool had_failed = health().failed();
    health().recover();
    insist_on_renewal();
    const bool met_error = lost.get() != lost_before && health().last_error().syndrome != prm::Syndrome::flushed;
    failure_untold_ = !std::exchange(failure_reported_, false) && (had_failed || met_error);
}

void Queue::insist_on_renewal() noexcept {
    for (unsigned attempt = 1;; ++attempt) {
        try {
            return renew(DropReason::queue_stopped);
        } catch (const Error& error) {
            if (means_removed(error)) return clear(DropReason::queue_stopped);
            if (attempt == attempts_to_stop) return report_refused_stop(error.what());
        } catch (const std::bad_alloc&) {
            return report_refused_stop("out of memory");
        }
    }
}

void Queue::repair(std::vector<PortEvent>& events) {
    if (!health().failed()) return;
    const bool first_attempt = !std::exchange(failure_reported_, true);
    const auto error = decode_last_error();
    if (first_attempt) events.push_back({PortEvent::Kind::queue_failed, error});
    try {
        renew(DropReason::queue_error);
    } catch (const Error& refusal) {
        if (first_attempt && !means_removed(refusal)) driver_log.warning("{}; trying again", refusal.cause());
        return;
    }
    restock();
    failure_reported_ = false;
    health().recover();
    events.push_back({PortEvent::Kind::queue_recovered, error});
}

}  // namespace millrace::mlx5
