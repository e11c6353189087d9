#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <bit>

#include "datapath/barriers.hpp"
#include "prm/cqe.hpp"

namespace millrace::mlx5 {

/// A completion queue's memory. The index runs on for ever, also through a reset of the work queue.
struct CompletionRing {
    static constexpr std::uint32_t index_mask = 0xffffff;  // as much of it as the card keeps

    prm::Cqe* slots;
    be32* doorbell_record;
    std::uint32_t mask;
    std::uint32_t index = 0;
    std::uint8_t log_size = std::countr_one(mask);

    prm::Cqe& at(std::uint32_t position) const noexcept { return slots[position & mask]; }
    std::uint32_t until_wrap() const noexcept { return mask + 1 - (index & mask); }
    std::uint8_t lap(std::uint32_t position) const noexcept { return position >> log_size; }

    /// The card flips the owner bit on each lap.
    bool written(std::uint32_t position) const noexcept {
        const unsigned op_own = read_once(at(position).op_own);
        return ((op_own ^ lap(position)) & prm::Cqe::owner) == 0 && op_own < prm::Cqe::invalid - prm::Cqe::owner;
    }

    void give_back() const noexcept {
        before_giving_back();
        write_doorbell_record(doorbell_record, index & index_mask);
    }
};

/// How a poller hands a failed queue to the thread that repairs it, and gets it back.
class QueueHealth {
public:
    struct Error {
        std::uint16_t wqe_counter;
        prm::Syndrome syndrome;
        std::uint8_t vendor_syndrome;
        std::uint32_t present;
    };

    /// Each side acquires what the other released in fail() or recover().
    bool failed() const noexcept { return failed_.load(std::memory_order_acquire); }
    /// The poller's last touch of the queue, and the data path's only call of the kernel: until the repair, every
    /// packet for this queue is lost.
    [[gnu::cold, gnu::noinline]] void fail() noexcept {
        const int alarm = alarm_;
        failed_.store(true, std::memory_order_release);
        eventfd_write(alarm, 1);
    }
    void recover() noexcept { failed_.store(false, std::memory_order_release); }
    void set_alarm(int eventfd) noexcept { alarm_ = eventfd; }

    void note(const prm::Cqe& cqe) noexcept {
        const Error error{cqe.wqe_counter, cqe.syndrome(), cqe.vendor_syndrome(), 1};
        error_.store(std::bit_cast<std::uint64_t>(error), std::memory_order_relaxed);
    }
    Error last_error() const noexcept { return std::bit_cast<Error>(error_.load(std::memory_order_relaxed)); }

private:
    std::atomic<bool> failed_{false};
    int alarm_ = -1;
    std::atomic<std::uint64_t> error_{0};
};

}  // namespace millrace::mlx5
