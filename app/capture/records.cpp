#include "records.hpp"

#include <millrace/parse.hpp>

#include "file/frames.hpp"

namespace millrace::capture {

namespace {

constexpr capture_file::FileHeader pcap_header{.snap_length = 65535};

std::span<std::byte> nth(std::span<std::byte> array, unsigned count, unsigned index) noexcept {
    const std::size_t pitch = array.size() / count;
    return array.subspan(index * pitch, pitch);
}

// A real-time clock is PTP's to steer. A free-running one is tied to the system's once, so that intervals stay its own.
std::uint64_t nanoseconds_since_1970(const PortClock& clock, std::uint64_t timestamp) noexcept {
    if (clock.real_time) return clock.to_nanoseconds(timestamp);
    return std::chrono::nanoseconds{clock.to_system_time(timestamp).time_since_epoch()}.count();
}

}  // namespace

Records::Records(const Options& options, const std::optional<PortClock>& clock)
    : options_{options}, clock_{clock}, file_{options.out, options.overwrite} {
    if (options.mode == Mode::separate) header_file_.emplace(options.out + ".headers", options.overwrite);
    if (options.sequence) senders_.emplace(*options.sequence);
}

void Records::begin() {
    file_.begin();
    if (header_file_) header_file_->begin();
    if (options_.mode != Mode::pcap) return;
    file_.add(std::as_bytes(std::span{&pcap_header, 1}));
    file_.write();
}

void Records::settle_sequences() {
    if (senders_) senders_->finish();
}

void Records::finish() {
    file_.finish();
    if (header_file_) header_file_->finish();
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
    file_.add(main);
    if (header_file_) header_file_->add(headers);
    runs_.push_back({count, main.size() / count, header_file_ ? headers.size() / count : 0});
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
                             static_cast<std::uint32_t>(time % std::nano::den), batch.frame_bytes, batch.frame_bytes});
    file_.add(std::as_bytes(std::span{&pcap_records_.back(), 1}));
    add(1, frame);
    runs_.back().bytes += sizeof(PcapRecord);
}

void Records::write(std::span<const StreamBatch> batches) {
    runs_.clear();
    pcap_records_.clear();
    for (const StreamBatch& batch : batches) {
        if (!options_.any_length()) add_equal(batch);
        for (unsigned i = 0; options_.any_length() && i < batch.count; ++i) add_one(batch, i);
    }
    const std::uint64_t size_before = file_.size(), header_size_before = header_file_ ? header_file_->size() : 0;
    try {
        if (header_file_) header_file_->write();  // the smaller, so that a filling disk keeps the most
        file_.write();
    } catch (const Error&) {
        count(batches, keep_whole_packets(size_before, header_size_before));
        throw;
    }
    count(batches, SIZE_MAX);
}

// Returns how many of the latest packets reached every file.
std::size_t Records::keep_whole_packets(std::uint64_t size_before, std::uint64_t header_size_before) noexcept {
    std::uint64_t size = size_before, header_size = header_size_before;
    std::size_t packets = 0;
    for (const Run& run : runs_) {
        std::size_t whole = run.count;
        if (run.bytes != 0) whole = std::min(whole, (file_.size() - size) / run.bytes);
        if (run.header_bytes != 0) whole = std::min(whole, (header_file_->size() - header_size) / run.header_bytes);
        packets += whole;
        size += whole * run.bytes;
        header_size += whole * run.header_bytes;
        if (whole != run.count) break;
    }
    file_.cut_to(size);
    if (header_file_) header_file_->cut_to(header_size);
    return packets;
}

void Records::count(std::span<const StreamBatch> batches, std::size_t packets) {
    for (const StreamBatch& batch : batches) {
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
