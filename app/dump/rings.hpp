// Reads the rings that the application writes. It trusts nothing in them, as root may be looking at any user's program.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <millrace/detail/dump.hpp>

namespace millrace::dump {

struct Captured {
    telemetry::DumpRecord record;
    std::span<const std::uint8_t> frame;
    /// How many packets of its queue were missed just before it.
    std::uint64_t missed_before;
};

class Rings {
public:
    explicit Rings(int memory);

    /// What has come since the last call, in order of time. It lasts until the next.
    std::span<const Captured> read();
    /// Once the application has stopped writing and all is read: the packets that no record has told of.
    std::uint64_t missed_at_the_end() const;
    bool lacks_a_ring() const noexcept { return header_->ringless_packets != 0; }
    std::size_t count() const noexcept;

private:
    struct Cursor {
        std::uint64_t position = 0, next_number = 0;
        std::vector<std::uint8_t> copy;
    };
    struct Unmap {
        std::size_t bytes;
        void operator()(const telemetry::DumpHeader* start) const noexcept;
    };

    const telemetry::DumpRing& ring(std::size_t number) const noexcept;
    void read_ring(std::size_t number, std::uint64_t until_nanoseconds);

    std::unique_ptr<const telemetry::DumpHeader, Unmap> header_;
    std::uint64_t lap_bytes_ = 0, most_rings_ = 0;
    std::vector<Cursor> cursors_;
    std::vector<Captured> packets_;
};

}  // namespace millrace::dump
