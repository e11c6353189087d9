// Turns batches into the files of a mode. However writing ends, they hold whole packets only.
#pragma once

#include <deque>

#include <millrace/stream.hpp>

#include "output.hpp"
#include "senders.hpp"

namespace millrace::capture {

struct Written {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;  // of the main file
    SequenceCounts sequence;
};

class Records {
public:
    /// Opens the files. `clock` is for pcap.
    Records(const Options& options, const std::optional<PortClock>& clock);

    /// Empties them.
    void begin();
    void write(std::span<const StreamBatch> batches);
    /// After the last write(), whether or not that failed.
    void settle_sequences();
    void finish();
    Written written() const noexcept {
        return {packets_, file_.size(), senders_ ? senders_->total() : SequenceCounts{}};
    }
    const std::optional<Senders>& senders() const noexcept { return senders_; }

private:
    using Bytes = std::span<const std::byte>;

    /// Of one packet, wherever they lie.
    struct Parts {
        Bytes headers;  // as `separate` writes them
        Bytes application_header;
        Bytes payload;
    };
    /// Packets that take equal room in the files.
    struct Run {
        std::size_t count, bytes, header_bytes;
    };
    struct PcapRecord {
        std::uint32_t seconds, nanoseconds, captured, length;
    };

    Parts parts_of(const StreamBatch& batch, unsigned index) const noexcept;
    void add_equal(const StreamBatch& batch);
    void add_one(const StreamBatch& batch, unsigned index);
    void add(std::size_t count, Bytes main, Bytes headers = {});
    std::size_t keep_whole_packets(std::uint64_t size_before, std::uint64_t header_size_before) noexcept;
    void count(std::span<const StreamBatch> batches, std::size_t packets);

    const Options& options_;
    const std::optional<PortClock> clock_;
    Output file_;
    std::optional<Output> header_file_;
    std::optional<Senders> senders_;
    std::uint64_t packets_ = 0;
    std::vector<Run> runs_;
    std::deque<PcapRecord> pcap_records_;
};

}  // namespace millrace::capture
