// How millrace-dump gets packets from an application.
//
// It sends a DumpRequest on the telemetry socket. The reply is the text of a refusal, or a descriptor of memory that
// is sealed against all writers but the application. There each queue writes its records round a ring of its own, and
// never looks whether they have been read. The dump lasts as long as the connection.
#pragma once

#include <linux/filter.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace millrace::telemetry {

/// Of the process that has this --file-prefix, and this number among those that share it.
std::string socket_path(const std::string& file_prefix, unsigned instance);

/// Classic BPF instructions follow it; none to take every packet.
struct DumpRequest {
    static constexpr std::uint32_t any_port = UINT32_MAX;
    static constexpr std::size_t most_instructions = BPF_MAXINSNS;

    /// It ends with the version of all that is in this file.
    std::array<char, 8> magic{'\0', 'd', 'u', 'm', 'p', ' ', 'v', '1'};
    std::uint32_t port = any_port;
    std::uint32_t snap_length = UINT32_MAX;
    std::uint32_t receives = 1, sends = 1;
};

/// The frame follows, and then padding up to a multiple of 8.
struct DumpRecord {
    static constexpr std::uint64_t size_with(std::uint64_t captured) {
        return sizeof(DumpRecord) + (captured + 7) / 8 * 8;
    }

    std::uint64_t number;       ///< how many packets of this ring had passed the filter before it
    std::uint64_t nanoseconds;  ///< of CLOCK_MONOTONIC
    std::uint32_t length, captured;
    std::uint16_t port, queue;
    std::uint32_t sent;
};

/// Positions count bytes and never wrap. The records follow; one that starts near the end runs on past it.
struct alignas(64) DumpRing {
    /// All before `published` is whole. What lies more than a lap before `claimed` may have been written over.
    std::atomic<std::uint64_t> claimed, published;
    std::atomic<std::uint64_t> packets;
};

/// At the start of the memory. The rings follow.
struct alignas(64) DumpHeader {
    static constexpr std::uint64_t longest_frame_in(std::uint64_t lap_bytes) { return lap_bytes / 4; }
    /// Of the ring with that number; or the size of all, if there are so many.
    static constexpr std::uint64_t offset_of(std::uint64_t ring, std::uint64_t lap_bytes) {
        return sizeof(DumpHeader) + ring * (sizeof(DumpRing) + lap_bytes + longest_frame_in(lap_bytes) + 64);
    }

    std::uint64_t lap_bytes;
    std::atomic<std::uint64_t> rings;
    /// The packets of queues that came too late to get a ring.
    std::atomic<std::uint64_t> ringless_packets;
};

}  // namespace millrace::telemetry
#pragma GCC visibility pop
