// One ring, and the way from it to its file.
#pragma once

#include "writer.hpp"

namespace millrace::capture {

/// For each of so many streams.
StreamConfig ring_for(const Options& options, const Eal& eal, const Port& port, std::size_t streams);

class Stream {
public:
    /// Its files stay as they are, and it takes no frames, until subscribe() and begin().
    Stream(const Options& options, StreamChoice wanted, const Port& port, const StreamConfig& config,
           const std::optional<PortClock>& clock);

    void subscribe();
    void begin(Eal& eal);
    /// Passes batches from the ring to the writer, and their memory back. False if the ring had nothing.
    bool carry();
    /// Whether it has all that was asked for.
    bool is_satisfied();
    /// Takes no more frames, and carries those that have come.
    void unsubscribe();
    /// Waits for the writer.
    void finish() { progress = writer_->finish(); }

    /// From any thread, after begin().
    Written written() const { return writer_->progress().written; }
    const std::optional<Senders>& senders() const noexcept { return records_.senders(); }

    const StreamChoice choice;
    StreamRing ring;
    /// As carry() last saw it.
    Writer::Progress progress;
    std::uint64_t filtered_out = 0;
    /// Of the moment when it stopped taking frames.
    StreamStats final_stats;

private:
    const Options& options_;
    Records records_;
    std::vector<flow::Id> rules_;
    std::optional<Writer> writer_;
    std::uint64_t wanted_;
    std::optional<std::chrono::steady_clock::time_point> reached_end_at_;
    std::vector<StreamBatch> batches_;
};

}  // namespace millrace::capture
