#include "records.hpp"

#include <millrace/parse.hpp>

#include "file/frames.hpp"

namespace millrace::capture {

namespace {

std::span<std::byte> nth(std::span<std::byte> array, unsigned count, unsigned index) noexcept {
    const std::size_t pitch = array.size() / count;
    return array.subspan(index * pitch, pitch);
}

StreamBatch take_front(StreamBatch& batch, unsigned count) noexcept {
    StreamBatch front = batch;
    for (const auto part : {&StreamBatch::payloads, &StreamBatch::headers}) {
        front.*part = (batch.*part).first((batch.*part).size() / batch.count * count);
        batch.*part = (batch.*part).subspan((front.*part).size());
    }
    front.count = count;
    batch.count -= count;
    return front;
}

// A real-time clock is PTP's to steer. A free-running one is tied to the system's once, so that intervals stay its own.
std::uint64_t nanoseconds_since_1970(const PortClock& clock, std::uint64_t timestamp) noexcept {
    if (clock.real_time) return clock.to_nanoseconds(timestamp);
    return std::chrono::nanoseconds{clock.to_system_time(timestamp).time_since_epoch()}.count();
}

}  // namespace

Records::Records(const Options& options, const std::string& path, const std::optional<PortClock>& clock)
    : options_{options},
      clock_{clock},
      files_{path, options.overwrite, options.rotation, options.mode == Mode::separate ? ".headers" : ""} {
    if (options.fill) filler_.emplace(options, files_.file());
    if (options.sequence)
        senders_.emplace(*options.sequence, filler_ ? std::bind_front(&Filler::judge, &*filler_) : VerdictSink{});
    const capture_file::FileHeader header{.snap_length = options.snap_length};
    const Bytes bytes = std::as_bytes(std::span{&header, options.mode == Mode::pcap ? 1U : 0U});
    files_.preamble.assign(bytes.begin(), bytes.end());
}

void Records::begin() {
    files_.begin();
    if (filler_) filler_->begin();
}

void Records::finish() {
    if (senders_) senders_->finish();
    if (filler_) filler_->write();
    if (filler_) filler_->finish();
    files_.finish();
}

Written Records::written() const noexcept {
    const FillCounts fill = filler_ ? filler_->counts() : FillCounts{};
    return {packets_ + fill.placed, files_.bytes(), senders_ ? senders_->total() : SequenceCounts{}, fill};
}

Records::Parts Records::parts_of(const StreamBatch& batch, unsigned index) const noexcept {
    const Bytes slot = nth(batch.payloads, batch.count, index);
    if (!options_.any_length() && (options_.mode == Mode::strip || options_.mode == Mode::separate)) {
        const Bytes headers = nth(batch.headers, batch.count, index);
        return {headers, headers.last(options_.header_bytes), slot};
    }
    const Layers layers = parse_frame({reinterpret_cast<const std::uint8_t*>(slot.data()), batch.frame_bytes}).outer;
    const std::size_t end = std::min(layers.end, batch.frame_bytes);
    const std::size_t datagram = std::min<std::size_t>(layers.payload_offset(), end);
    const std::size_t payload = std::min(datagram + options_.header_bytes, end);
    return {slot.first(payload), slot.first(payload).subspan(datagram), slot.first(end).subspan(payload)};
}

void Records::add(std::size_t count, Bytes main, Bytes headers) {
    files_.file().add(main);
    if (files_.companion() != nullptr) files_.companion()->add(headers);
    runs_.push_back({count, main.size() / count, files_.companion() != nullptr ? headers.size() / count : 0});
}

void Records::add_equal(const StreamBatch& batch) {
    if (options_.mode == Mode::padded) {
        for (unsigned i = 0; i < batch.count; ++i) {
            std::ranges::fill(nth(batch.payloads, batch.count, i).subspan(batch.frame_bytes), std::byte{});
        }
    }
    add(batch.count, batch.payloads, batch.headers);
}

void Records::add_one(const StreamBatch& batch, unsigned index) {
    const Bytes frame = nth(batch.payloads, batch.count, index).first(batch.frame_bytes);
    if (options_.mode == Mode::raw) return add(1, frame);
    if (options_.mode != Mode::pcap) {
        const Parts parts = parts_of(batch, index);
        return add(1, parts.payload, parts.headers);
    }
    const std::uint64_t time = nanoseconds_since_1970(*clock_, batch.timestamp);
    pcap_records_.push_back({static_cast<std::uint32_t>(time / std::nano::den),
                             static_cast<std::uint32_t>(time % std::nano::den),
                             std::min(batch.frame_bytes, options_.snap_length), batch.frame_bytes});
    files_.file().add(std::as_bytes(std::span{&pcap_records_.back(), 1}));
    add(1, frame.first(pcap_records_.back().captured));
    runs_.back().bytes += sizeof(PcapRecord);
}

std::size_t Records::most_bytes_of_each(const StreamBatch& batch) const noexcept {
    if (options_.mode == Mode::pcap) return sizeof(PcapRecord) + std::min(batch.frame_bytes, options_.snap_length);
    return options_.any_length() ? batch.frame_bytes : batch.payloads.size() / batch.count;
}

void Records::fill(std::span<const StreamBatch> batches) {
    for (const StreamBatch& batch : batches) {
        for (unsigned i = 0; i < batch.count; ++i) {
            const Parts parts = parts_of(batch, i);
            filler_->add(parts.payload);
            senders_->note(parts.headers, parts.application_header, parts.payload);
        }
    }
    filler_->write();
}

void Records::write(std::span<const StreamBatch> batches) {
    if (filler_) return fill(batches);
    for (StreamBatch rest : batches) {
        while (rest.count != 0) {
            const std::size_t fitting = files_.room_for(rest.count, most_bytes_of_each(rest));
            if (fitting == 0) {
                flush();
                files_.next();
                continue;
            }
            const StreamBatch& batch = batches_.emplace_back(take_front(rest, fitting));
            if (!options_.any_length()) add_equal(batch);
            for (unsigned i = 0; options_.any_length() && i < batch.count; ++i) add_one(batch, i);
        }
    }
    flush();
}

void Records::flush() {
    app::Output* const headers = files_.companion();
    const std::uint64_t size_before = files_.file().size(),
                        header_size_before = headers != nullptr ? headers->size() : 0;
    try {
        if (headers != nullptr) headers->write();  // the smaller, so that a filling disk keeps the most
        files_.file().write();
    } catch (const Error&) {
        count(keep_whole_packets(size_before, header_size_before));
        throw;
    }
    count(SIZE_MAX);
    batches_.clear();
    runs_.clear();
    pcap_records_.clear();
}

// Returns how many of the latest packets reached every file.
std::size_t Records::keep_whole_packets(std::uint64_t size_before, std::uint64_t header_size_before) noexcept {
    app::Output* const headers = files_.companion();
    std::uint64_t size = size_before, header_size = header_size_before;
    std::size_t packets = 0;
    for (const Run& run : runs_) {
        std::size_t whole = run.count;
        if (run.bytes != 0) whole = std::min(whole, (files_.file().size() - size) / run.bytes);
        if (run.header_bytes != 0) whole = std::min(whole, (headers->size() - header_size) / run.header_bytes);
        packets += whole;
        size += whole * run.bytes;
        header_size += whole * run.header_bytes;
        if (whole != run.count) break;
    }
    files_.file().cut_to(size);
    if (headers != nullptr) headers->cut_to(header_size);
    return packets;
}

void Records::count(std::size_t packets) {
    for (const StreamBatch& batch : batches_) {
        const unsigned kept = std::min<std::size_t>(batch.count, packets);
        for (unsigned i = 0; senders_ && i < kept; ++i) {
            const Parts parts = parts_of(batch, i);
            senders_->note(parts.headers, parts.application_header, parts.payload);
        }
        packets -= kept;
        packets_ += kept;
    }
}

}  // namespace millrace::capture
