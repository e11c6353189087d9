#include "stream/writer.hpp"

#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

// So that a long commit gives its memory back bit by bit.
constexpr std::uint32_t most_between_completions = 64;

}  // namespace

StreamWriter::StreamWriter(const SendStreamConfig& config, detail::DatagramHeaders headers, const SendQueue& queue,
                           std::byte* memory, be32 key)
    : rebuild_until_{queue.entries / blocks_per_packet},
      completions_{queue.completions},
      size_{queue.entries / blocks_per_packet},
      mask_{size_ - 1},
      payload_bytes_{config.payload_bytes},
      header_bytes_(headers.bytes.size() + config.sequence_bytes),
      segments_{prm::segments_for(prm::inline_offset + header_bytes_) + 1},
      queue_and_segments_{queue.number << 8 | segments_},
      key_{key},
      first_sequence_{config.first_sequence},
      sequence_mask_{config.sequence_bytes == 0 ? 0 : UINT64_MAX >> (64 - 8 * config.sequence_bytes)},
      memory_{memory},
      wqes_{queue.wqes},
      doorbell_record_{queue.doorbell_record},
      doorbell_{queue.doorbell},
      write_combining_{queue.write_combining},
      headers_{std::move(headers)},
      lengths_(size_, payload_bytes_) {
    std::byte whole[wqe_bytes]{};
    headers_.write(whole, config.sequence_bytes + payload_bytes_);
    be64 last;
    std::memcpy(&last, whole + header_bytes_ - sizeof last, sizeof last);
    before_sequence_ = last;
}

std::span<std::byte> StreamWriter::reserve(unsigned most) noexcept {
    catch_up();
    return {payload_at(committed_), std::size_t{std::min(most, room())} * payload_bytes_};
}

unsigned StreamWriter::in_flight() noexcept {
    catch_up();
    return committed_ - done_;
}

bool StreamWriter::commit(std::span<const std::byte> filled) noexcept {
    if (filled.empty()) return true;
    if (filled.data() != payload_at(committed_) || filled.size() > std::size_t{room()} * payload_bytes_) return false;
    const auto before_last = static_cast<std::uint32_t>(filled.size() - 1);
    const std::uint32_t count = before_last / payload_bytes_ + 1, last_bytes = before_last % payload_bytes_ + 1;
    if (last_bytes != payload_bytes_ || committed_ < rebuild_until_) [[unlikely]] {
        note_lengths(count, last_bytes);
    }
    committed_ += count;
    packets_.add(count);
    bytes_.add(filled.size() + std::uint64_t{count} * header_bytes_);
    post();
    return true;
}

[[gnu::noinline]] void StreamWriter::note_lengths(std::uint32_t count, std::uint32_t last_bytes) noexcept {
    std::fill_n(&lengths_[committed_ & mask_], count - 1, payload_bytes_);
    lengths_[(committed_ + count - 1) & mask_] = last_bytes;
    if (last_bytes != payload_bytes_) rebuild_until_ = committed_ + count + size_;
}

// A completion names the first block of its WQE, and stands for all before it.
inline void StreamWriter::catch_up() noexcept {
    if (down_ && !resume()) return;
    while (done_ != posted_ && completions_.written(completions_.index)) {
        after_ownership();
        const prm::Cqe& cqe = completions_.at(completions_.index);
        done_ += static_cast<std::uint16_t>(cqe.wqe_counter - block_at(done_)) / blocks_per_packet;
        if (cqe.opcode() != prm::CqeOpcode::sent) return fail(cqe);
        ++done_;
        ++completions_.index;
        completions_.give_back();
    }
    if (posted_ != committed_) post();
}

// Only the packet that failed is lost. The later ones are still in the ring, and go after the repair.
[[gnu::cold]] void StreamWriter::fail(const prm::Cqe& cqe) noexcept {
    health.note(cqe);
    lose_next(DropReason::queue_error);
    first_wqe_ = posted_ = done_;
    rebuild_until_ = std::max(rebuild_until_, done_ + size_);
    down_ = true;
    health.fail();
}

[[gnu::cold]] bool StreamWriter::resume() noexcept { return !(down_ = health.failed()); }

void StreamWriter::lose_next(DropReason reason) noexcept {
    packets_.subtract(1);
    bytes_.subtract(header_bytes_ + lengths_[done_++ & mask_]);
    drops_[static_cast<std::size_t>(reason)].add(1);
}

[[gnu::noinline]] void StreamWriter::rebuild(std::uint64_t position) const noexcept {
    constexpr std::uint8_t checksums = prm::EthernetSegment::l3 | prm::EthernetSegment::l4;
    const unsigned sequence_bytes = header_bytes_ - headers_.bytes.size(), length = lengths_[position & mask_];
    std::byte* const wqe = wqe_at(position);
    write_ethernet(wqe, checksums, 0, header_bytes_);
    headers_.write(wqe + prm::inline_offset, sequence_bytes + length);
    const be64 sequence{first_sequence_ + position};
    std::memcpy(wqe + prm::inline_offset + headers_.bytes.size(),
                reinterpret_cast<const std::byte*>(&sequence + 1) - sequence_bytes, sequence_bytes);
    point_at(wqe + (segments_ - 1) * prm::segment_bytes, payload_at(position), length, key_);
}

// The next WQEs, which end before the ring does. Returns the last.
template <bool Numbered>
[[gnu::always_inline]] inline prm::ControlSegment* StreamWriter::renumber(std::uint32_t count) noexcept {
    const be32 queue_and_segments = queue_and_segments_;
    const std::size_t last_eight = prm::inline_offset + header_bytes_ - sizeof(be64);
    const std::uint64_t mask = sequence_mask_, before = before_sequence_;
    std::uint64_t sequence = first_sequence_ + posted_;
    std::uint32_t block = block_at(posted_);
    std::byte* wqe = wqe_at(posted_);
#pragma GCC unroll 4
    for (std::uint32_t i = 0; i < count; ++i, block += blocks_per_packet, wqe += wqe_bytes) {
        *reinterpret_cast<prm::ControlSegment*>(wqe) = {
            (block & 0xffff) << 8 | static_cast<unsigned>(prm::SendOpcode::send), queue_and_segments,
            prm::ControlSegment::complete_on_first_error, 0};
        const be64 number{before | (sequence++ & mask)};
        if constexpr (Numbered) std::memcpy(wqe + last_eight, &number, sizeof number);
    }
    posted_ += count;
    return reinterpret_cast<prm::ControlSegment*>(wqe - wqe_bytes);
}

void StreamWriter::post() noexcept {
    if (down_ || header_bytes_ + payload_bytes_ > longest_frame.load(std::memory_order_relaxed)) return;
    prm::ControlSegment* last = nullptr;
    do {
        const auto count = static_cast<std::uint32_t>(std::min<std::uint64_t>(
            {committed_ - posted_, size_ - ((posted_ - first_wqe_) & mask_), most_between_completions}));
        const bool rebuilds = posted_ < rebuild_until_;
        for (std::uint32_t i = 0; rebuilds && i < count; ++i) rebuild(posted_ + i);
        last = sequence_mask_ != 0 && !rebuilds ? renumber<true>(count) : renumber<false>(count);
        last->flags = prm::ControlSegment::complete_always;
    } while (posted_ != committed_);
    before_posting();
    write_doorbell_record(doorbell_record_, block_at(posted_) & 0xffff);
    before_doorbell();
    write_doorbell(doorbell_, last);
    if (write_combining_) after_combined_doorbell();
}

void StreamWriter::clear() noexcept {
    while (completions_.written(completions_.index)) ++completions_.index;
    completions_.give_back();
    write_doorbell_record(doorbell_record_, 0);
}

void StreamWriter::give_up() noexcept {
    while (done_ != committed_) lose_next(DropReason::queue_stopped);
}

QueueStats StreamWriter::stats() const noexcept {
    QueueStats stats{packets_.get(), bytes_.get()};
    std::ranges::transform(drops_, stats.drops.begin(), &detail::Counter::get);
    return stats;
}

}  // namespace millrace::mlx5
