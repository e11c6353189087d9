#include "rings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

#include <millrace/error.hpp>

namespace millrace::dump {

using telemetry::DumpHeader;
using telemetry::DumpRecord;
using telemetry::DumpRing;

void Rings::Unmap::operator()(const DumpHeader* start) const noexcept { munmap(const_cast<DumpHeader*>(start), bytes); }

Rings::Rings(int memory) {
    struct stat status {};
    const std::size_t bytes = fstat(memory, &status) == 0 ? status.st_size : 0;
    // Kernels before 6.7 may refuse a shared mapping of sealed memory. A private one that is never written follows it
    // too.
    void* const start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, memory, 0);
    if (start == MAP_FAILED) throw Error::from_errno(errno, "mapping the application's rings", "raise ulimit -v");
    header_ = {static_cast<const DumpHeader*>(start), Unmap{bytes}};
    const int seals = fcntl(memory, F_GET_SEALS);
    if (seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && bytes >= sizeof(DumpHeader)) lap_bytes_ = header_->lap_bytes;
    if (!std::has_single_bit(lap_bytes_) || lap_bytes_ < 64 || lap_bytes_ > bytes)
        throw Error{EPROTO, "the application's rings are of another version",
                    "use the millrace-dump that came with it"};
    most_rings_ = (bytes - sizeof(DumpHeader)) / (DumpHeader::offset_of(1, lap_bytes_) - sizeof(DumpHeader));
}

std::size_t Rings::count() const noexcept { return std::min(header_->rings.load(), most_rings_); }

const DumpRing& Rings::ring(std::size_t number) const noexcept {
    return *reinterpret_cast<const DumpRing*>(reinterpret_cast<const char*>(header_.get()) +
                                              DumpHeader::offset_of(number, lap_bytes_));
}

// Each record is copied, and believed only if the application had not yet come round to it by then.
void Rings::read_ring(std::size_t number, std::uint64_t until_nanoseconds) {
    const DumpRing& shared = ring(number);
    Cursor& cursor = cursors_[number];
    const std::uint64_t end = shared.published.load(std::memory_order_acquire);
    cursor.copy.resize(std::max<std::size_t>(cursor.copy.size(), std::min(end - cursor.position, lap_bytes_)));
    for (std::span room{cursor.copy}; cursor.position < end;) {
        const auto* const start =
            reinterpret_cast<const std::uint8_t*>(&shared + 1) + (cursor.position & (lap_bytes_ - 1));
        DumpRecord record{};
        std::memcpy(&record, start, sizeof record);
        const bool fits = record.captured <= std::min(DumpHeader::longest_frame_in(lap_bytes_), room.size());
        if (fits) std::copy_n(start + sizeof record, record.captured, room.begin());
        std::atomic_thread_fence(std::memory_order_acquire);
        if (!fits || shared.claimed.load(std::memory_order_relaxed) > cursor.position + lap_bytes_) {
            cursor.position = shared.published.load(std::memory_order_acquire);
            return;
        }
        if (record.nanoseconds > until_nanoseconds) return;
        packets_.push_back({record, room.first(record.captured),
                            record.number - std::exchange(cursor.next_number, record.number + 1)});
        room = room.subspan(record.captured);
        cursor.position += DumpRecord::size_with(record.captured);
    }
}

// What is stamped from now on waits for the next call, so that no packet is seen to leave before it came.
std::span<const Captured> Rings::read() {
    const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    packets_.clear();
    cursors_.resize(std::max(cursors_.size(), count()));
    for (std::size_t number = 0; number < cursors_.size(); ++number) read_ring(number, now.count());
    std::ranges::stable_sort(packets_, {}, [](const Captured& packet) { return packet.record.nanoseconds; });
    return packets_;
}

std::uint64_t Rings::missed_at_the_end() const {
    std::uint64_t missed = header_->ringless_packets;
    for (std::size_t number = 0; number < cursors_.size(); ++number)
        missed += ring(number).packets - cursors_[number].next_number;
    return missed;
}

}  // namespace millrace::dump
