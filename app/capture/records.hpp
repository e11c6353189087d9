// Turns batches into the files of a mode. However writing ends, they hold whole packets only.
#pragma once

#include <deque>

#include <millrace/stream.hpp>

#include "filler.hpp"
#include "senders.hpp"

namespace millrace::capture {

struct Written {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;  // of the main files
    SequenceCounts sequence{};
    FillCounts fill{};
};

class Records {
public:
    /// Opens the files. `clock` is for pcap.
    Records(const Options& options, const std::string& path, const std::optional<PortClock>& clock);

    /// Empties them.
    void begin();
    void write(std::span<const StreamBatch> batches);
    /// After the last write(), unless that failed.
    void finish();
    Written written() const noexcept;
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
    std::size_t most_bytes_of_each(const StreamBatch& batch) const noexcept;
    void fill(std::span<const StreamBatch> batches);
    void flush();
    void add_equal(const StreamBatch& batch);
    void add_one(const StreamBatch& batch, unsigned index);
    void add(std::size_t count, Bytes main, Bytes headers = {});
    std::size_t keep_whole_packets(std::uint64_t size_before, std::uint64_t header_size_before) noexcept;
    void count(std::size_t packets);

    const Options& options_;
    const std::optional<PortClock> clock_;
    app::Series files_;
    std::optional<Filler> filler_;
    std::optional<Senders> senders_;
    std::uint64_t packets_ = 0;
    // Added and not yet written:
    std::vector<StreamBatch> batches_;
    std::vector<Run> runs_;
    std::deque<PcapRecord> pcap_records_;
};

}  // namespace millrace::capture
