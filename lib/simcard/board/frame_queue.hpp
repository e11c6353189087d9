// Frames in flight between the processes that share a card.
#pragma once

#include <cstring>
#include <mutex>
#include <span>

#include "board/sync.hpp"

namespace simcard {

using Bytes = std::span<const std::uint8_t>;

inline constexpr std::size_t header_length = 14, min_frame = 60, max_frame = 16384, fcs_length = 4;

template <typename T>
Bytes bytes_of(const T& value) {
    return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

class FrameQueue {
public:
    FrameQueue() {}  // NOLINT(modernize-use-equals-default): the storage stays untouched until it is used

    bool empty() const { return read_.load() == written_.load(); }
    /// Senders pause here, which leaves room for all that one descriptor can turn into.
    bool congested() const { return written_.load() - read_.load() > capacity / 2; }

    /// Short frames are padded, as by any sender. `time` is when it is at this end, by instant(); 0 for any.
    bool push(Bytes frame, std::int64_t time = 0) {
        const std::uint32_t length = frame.size() < min_frame ? min_frame : frame.size();
        const std::lock_guard lock{writer_};
        const std::uint64_t position = written_.load(std::memory_order_relaxed);
        if (length > max_frame || position + record_size(length) - read_.load() > capacity) return false;
        std::uint8_t* record = storage_ + position % capacity;
        const Prefix start{length, time};
        std::memcpy(record, &start, prefix);
        if (frame.size() < min_frame) std::memset(record + prefix, 0, min_frame);
        std::memcpy(record + prefix, frame.data(), frame.size());
        written_.store(position + record_size(length), std::memory_order_release);
        return true;
    }

    /// Offers up to `limit` frames and their times to `take`, until it declines one. Returns how many it took.
    template <typename Take>
    unsigned drain(unsigned limit, Take take) {
        if (empty()) return 0;
        const std::lock_guard lock{reader_};
        const std::uint64_t end = written_.load();
        std::uint64_t position = read_.load();
        unsigned taken = 0;
        for (; taken < limit && position != end; ++taken) {
            const std::uint8_t* record = storage_ + position % capacity;
            Prefix start{};
            std::memcpy(&start, record, prefix);
            if (!take(Bytes{record + prefix, start.length}, start.time)) break;
            position += record_size(start.length);
        }
        read_.store(position);
        return taken;
    }

private:
    struct Prefix {
        std::size_t length;
        std::int64_t time;
    };
    static constexpr std::size_t capacity = 4 << 20, prefix = sizeof(Prefix);
    static std::size_t record_size(std::size_t length) { return prefix + (length + 7) / 8 * 8; }

    alignas(64) SharedMutex writer_;
    std::atomic<std::uint64_t> written_{0};
    alignas(64) SharedMutex reader_;
    std::atomic<std::uint64_t> read_{0};
    // A record that starts near the end runs on into the spare part, so none is ever split.
    alignas(64) std::uint8_t storage_[capacity + prefix + max_frame];
};

}  // namespace simcard
