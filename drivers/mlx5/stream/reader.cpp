#include "stream/reader.hpp"

namespace millrace::mlx5 {

using prm::Cqe;
using prm::MiniCqe;

namespace {

constexpr unsigned ip_options = 1 << 1;  // in Cqe::headers; also IPv6's extension headers
constexpr unsigned eight = MiniCqe::per_slot;

// The last byte of a full completion with no error, on the present lap.
std::uint8_t received_now(const CompletionRing& ring) noexcept {
    return static_cast<unsigned>(prm::CqeOpcode::received) << 4 | (ring.lap(ring.index) & Cqe::owner);
}

std::uint16_t checks_and_headers(const Cqe& cqe) noexcept {
    std::uint16_t both = 0;
    std::memcpy(&both, &cqe.checks, sizeof both);
    return both;
}

// Each 64-bit lane is one mini entry, with its byte count in the upper half.
[[gnu::always_inline]] inline bool all_count(const void* minis, std::uint32_t byte_count) noexcept {
    using Pair [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;
    const auto* const pairs = static_cast<const Pair*>(minis);
    const std::uint64_t wanted = std::uint64_t{byte_count} << 32;
    const Pair differences = (pairs[0] ^ wanted) | (pairs[1] ^ wanted) | (pairs[2] ^ wanted) | (pairs[3] ^ wanted);
    return (differences[0] | differences[1]) >> 32 == 0;
}

}  // namespace

StreamReader::StreamReader(const StreamConfig& config, const StreamPlan& plan, const WorkQueue& queue,
                           const StreamMemories& memories, be32 key, bool real_time)
    : completions{queue.completions},
      step_{plan.slots_for(plan.longest_frame)},
      frame_bytes_{plan.layout.frame_bytes},
      config_{config},
      plan_{plan},
      window_{std::uint64_t{plan.shape.wqes} * plan.slots_in_wqe},
      memories_{memories},
      wqes_{queue.wqes},
      doorbell_record_{queue.doorbell_record},
      key_{key},
      real_time_{real_time} {
    advance(0);
}

[[gnu::always_inline]] inline unsigned StreamReader::take_full(unsigned room) noexcept {
    CompletionRing& ring = completions.ring;
    const std::uint8_t ours = received_now(ring);
    const Likeness good = good_;
    const Cqe* const first = &ring.at(ring.index);
    const Cqe* const end = first + std::min(room, ring.until_wrap());
    const Cqe* cqe = first;
    // A plain load, which the compiler folds into the comparison. If it is stale, peek() finds the completion.
    const auto alike = [&](const Cqe& entry) {
        if (entry.op_own != ours) return false;
        after_ownership();
        return entry.byte_count.raw() == good.byte_count && checks_and_headers(entry) == good.checks_and_headers;
    };
    for (std::size_t rounds = (end - first) / 8; rounds != 0; --rounds, cqe += 8) {
        if (!(alike(cqe[0]) && alike(cqe[1]) && alike(cqe[2]) && alike(cqe[3]) && alike(cqe[4]) && alike(cqe[5]) &&
              alike(cqe[6]) && alike(cqe[7]))) {
            break;
        }
    }
    while (cqe != end && alike(*cqe)) ++cqe;
    ring.index += cqe - first;
    return cqe - first;
}

// From the open session, whose title is like a good packet's. The layout is the basic one, so each slot is invalidated.
[[gnu::always_inline]] inline unsigned StreamReader::take_minis(unsigned room) noexcept {
    Cqe* const slots = &completions.ring.at(completions.ring.index);
    const unsigned most = std::min({room, completions.minis_left, completions.ring.until_wrap()});
    const std::uint32_t wanted = good_.byte_count;
    unsigned next = completions.next_mini;
    std::size_t taken = 0;
    while (taken < most) {
        const void* const array = next == eight ? static_cast<const void*>(&slots[taken]) : completions.minis;
        if (next % eight == 0 && most - taken >= eight && all_count(array, wanted)) [[likely]] {
#pragma GCC unroll 8
            for (Cqe& slot : std::span{slots + taken, eight}) slot.op_own = Cqe::invalid;
            taken += eight;
            next = eight;
            continue;
        }
        if (next == eight) {
            completions.load_minis(slots[taken]);
            next = 0;
        }
        while (next < eight && taken < most && completions.minis[next].byte_count.raw() == wanted) {
            slots[taken++].op_own = Cqe::invalid;
            ++next;
        }
        if (next < eight) break;
    }
    completions.next_mini = next;
    completions.minis_left -= taken;
    completions.ring.index += taken;
    return taken;
}

[[gnu::always_inline]] inline unsigned StreamReader::take_alike(unsigned room) noexcept {
    for (unsigned taken = 0;;) {
        if (completions.minis_left == 0) {
            const Cqe& next = completions.ring.at(completions.ring.index);
            if (read_once(next.op_own) != (received_now(completions.ring) | Cqe::compressed)) {
                const unsigned full = take_full(room - taken);
                taken += full;
                if (taken == room || full == 0) return taken;
                continue;
            }
            after_ownership();
            completions.open(next);
        }
        const Cqe& title = completions.title;
        if (title.opcode() != prm::CqeOpcode::received) return taken;
        if (checks_and_headers(title) != good_.checks_and_headers) return taken;
        taken += take_minis(room - taken);
        if (taken == room || completions.minis_left != 0) return taken;
    }
}

// A span ends with the ring, and where the card must stop until its start moves on.
inline void StreamReader::advance(std::uint64_t slots) noexcept {
    start_ += slots;
    place_ += slots;
    if (place_ >= plan_.slots) place_ -= plan_.slots;
    const unsigned room = std::min(plan_.slots - place_, window_ - (place_ & (plan_.slots_in_wqe - 1)));
    room_ = (step_ & (step_ - 1)) == 0 ? room >> std::countr_zero(step_) : room / step_;
}

[[gnu::always_inline]] inline void StreamReader::hand_out(StreamBatch& batch, unsigned count) noexcept {
    const std::size_t slots = std::size_t{count} * step_;
    const std::size_t payload = plan_.payload_slot_bytes, header = plan_.layout.header_pitch;
    batch.payloads = {memories_.payloads.start + place_ * payload, slots * payload};
    batch.headers = {memories_.rest.start + plan_.headers_offset + place_ * header, count * header};
    batch.count = count;
    batch.frame_bytes = frame_bytes_;
    if (config_.timestamps) {
        // Still there: the card has no descriptor beyond the window, and the window no more slots than the queue.
        const std::uint64_t stamp = completions.ring.at(completions.ring.index - gathered_).timestamp;
        batch.timestamp = real_time_ ? prm::real_time_nanoseconds(stamp) : stamp;
    }
    gathered_ -= count;
    advance(slots);
    batch.end = handed_out_ = start_;
    packets_.add(count);
    bytes_.add(std::uint64_t{count} * batch.frame_bytes);
    if (window_ < plan_.slots) post();
}

StreamBatch StreamReader::read(unsigned least, unsigned most) noexcept {
    StreamBatch batch;
    if (down_) [[unlikely]] {
        if (health.failed()) return batch;
        down_ = false;
        post();
    }
    if (most == 0) return batch;
    for (;;) {
        const unsigned wanted = std::min(most, room_);
        if (gathered_ < wanted) gathered_ += take_alike(wanted - gathered_);
        if (gathered_ >= wanted && wanted != 0) break;
        const Cqe* const cqe = completions.peek();
        if (cqe != nullptr) {
            if (examine(*cqe, batch)) return batch;
        } else if (gathered_ < least || gathered_ == 0) {
            return batch;
        } else {
            break;
        }
    }
    hand_out(batch, std::min(gathered_, most));
    return batch;
}

// True if that makes a batch.
[[gnu::noinline]] bool StreamReader::examine(const Cqe& cqe, StreamBatch& batch) noexcept {
    const bool striding = plan_.shape.striding.has_value();
    const std::uint32_t word = cqe.byte_count;
    if (cqe.opcode() != prm::CqeOpcode::received) {
        // Only a scatter list can be too short for a frame. That costs one descriptor, and the queue carries on.
        const bool too_long = !striding && cqe.syndrome() == prm::Syndrome::length;
        too_long ? reject(StreamFault::too_long, 1, batch) : fail(cqe, batch);
        return true;
    }
    if (striding && (word & Cqe::filler) != 0) {
        if (gathered_ != 0) hand_out(batch, gathered_);
        completions.pop();
        skip(plan_.slots_in_wqe - (place_ & (plan_.slots_in_wqe - 1)));
        return batch.count != 0;
    }
    const unsigned length = word & Cqe::length_mask;
    const unsigned slots = striding ? word >> Cqe::strides_shift & Cqe::strides_mask : 1;
    const StreamFault fault = judge(cqe, length);
    if (fault == StreamFault::none) return accept(cqe, length, slots, batch);
    reject(fault, slots, batch);
    return true;
}

StreamFault StreamReader::judge(const Cqe& cqe, unsigned length) const noexcept {
    if (!config_.any_length) {
        // The split is by position, so any other headers would shift the payload.
        const unsigned wanted = Cqe::l4_udp | (config_.ipv6 ? Cqe::l3_ipv6 : Cqe::l3_ipv4);
        if ((cqe.headers & (Cqe::l3_mask | Cqe::l4_mask | Cqe::fragment | ip_options)) != wanted) {
            return StreamFault::wrong_headers;
        }
        if (length < plan_.layout.frame_bytes) return StreamFault::too_short;
        if (length > plan_.longest_frame) return StreamFault::too_long;
    }
    if (!config_.checksums) return StreamFault::none;
    if ((cqe.headers & (Cqe::l4_mask | Cqe::fragment)) != Cqe::l4_udp) return StreamFault::wrong_headers;
    const unsigned needed = (cqe.headers & Cqe::l3_mask) == Cqe::l3_ipv4 ? Cqe::l3_ok | Cqe::l4_ok : Cqe::l4_ok;
    return (cqe.checks & needed) == needed ? StreamFault::none : StreamFault::bad_checksum;
}

bool StreamReader::accept(const Cqe& cqe, unsigned length, unsigned slots, StreamBatch& batch) noexcept {
    if (config_.any_length && length != frame_bytes_) {
        if (gathered_ != 0) {
            hand_out(batch, gathered_);
            return true;
        }
        frame_bytes_ = length;
        step_ = plan_.slots_for(length);
        advance(0);
    }
    good_ = slots == step_ ? Likeness{cqe.byte_count.raw(), checks_and_headers(cqe)} : Likeness{};
    completions.pop();
    ++gathered_;
    if (slots <= step_) return false;
    // Nothing forbids the card to use more strides than a frame needs.
    hand_out(batch, gathered_);
    skip(slots - step_);
    return true;
}

void StreamReader::reject(StreamFault fault, unsigned slots, StreamBatch& batch) noexcept {
    if (gathered_ != 0) hand_out(batch, gathered_);
    completions.pop();
    skip(slots);
    batch.fault = fault;
    faults_[static_cast<unsigned>(fault)].add(1);
}

// After its reset, the card begins with a whole descriptor. What the application holds stays where it is.
void StreamReader::fail(const Cqe& cqe, StreamBatch& batch) noexcept {
    health.note(cqe);
    down_ = true;
    reject(StreamFault::queue_error, 0, batch);
    advance(-place_ & (plan_.slots_in_wqe - 1));
    posted_ = start_;
    post_place_ = place_;
    wqes_posted_ = 0;
    health.fail();
}

void StreamReader::skip(std::uint64_t slots) noexcept {
    advance(slots);
    post();
}

void StreamReader::release(std::uint64_t end) noexcept {
    released_ = std::max(released_, std::min(end, handed_out_));
    if (posted_ + plan_.slots_in_wqe <= start_ + plan_.slots) post();
}

[[gnu::noinline]] void StreamReader::post() noexcept {
    // Slots that hold nothing good are free as soon as all before them are.
    const std::uint64_t free_until = (released_ >= handed_out_ ? start_ : released_) + plan_.slots;
    const std::uint64_t limit = std::min(free_until, start_ + window_);
    if (down_ || posted_ + plan_.slots_in_wqe > limit) return;
    completions.ring.give_back();
    for (; posted_ + plan_.slots_in_wqe <= limit; posted_ += plan_.slots_in_wqe) {
        write_wqe(wqes_ + std::size_t{wqes_posted_++ & (plan_.shape.wqes - 1)} * plan_.shape.wqe_bytes());
        post_place_ += plan_.slots_in_wqe;
        if (post_place_ == plan_.slots) post_place_ = 0;
    }
    before_posting();
    write_doorbell_record(doorbell_record_, wqes_posted_ & 0xffff);
}

inline void StreamReader::write_wqe(std::byte* wqe) const noexcept {
    const auto memory = reinterpret_cast<std::uintptr_t>(memories_.payloads.start);
    if (const auto& strides = plan_.shape.striding) {
        const std::uint64_t base = plan_.method == StreamMethod::split_strides ? 0 : memory;
        *reinterpret_cast<prm::StridingWqe*>(wqe) = {{},
                                                     {static_cast<std::uint32_t>(strides->wqe_bytes()), key_,
                                                      base + (post_place_ << strides->log_stride_bytes)}};
        return;
    }
    auto* segment = reinterpret_cast<prm::DataSegment*>(wqe);
    for (const FramePiece& piece : plan_.pieces) {
        *segment++ = {piece.bytes, memories_.of(piece).key, memories_.address_of(piece) + post_place_ * piece.pitch};
    }
}

void StreamReader::clear() noexcept {
    while (completions.peek() != nullptr) completions.pop();  // flushed descriptors
    completions.ring.give_back();
    write_doorbell_record(doorbell_record_, 0);
}

StreamStats StreamReader::stats() const noexcept {
    StreamStats stats{.packets = packets_.get(), .bytes = bytes_.get()};
    for (unsigned kind = 0; kind < stream_fault_kinds; ++kind) stats.faults[kind] = faults_[kind].get();
    return stats;
}

}  // namespace millrace::mlx5
