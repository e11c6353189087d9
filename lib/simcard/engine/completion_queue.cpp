#include "engine/completion_queue.hpp"

#include "engine/function.hpp"

namespace simcard {
namespace {

constexpr std::uint8_t compressed_format = 3 << 2;
constexpr unsigned mini_size = 8, minis_per_array = 8, minis_per_block = 7;
constexpr unsigned arm_word = 1, sequence_shift = 28;

unsigned sequence_of(std::uint32_t word) { return word >> sequence_shift & 3; }

/// Whether two entries agree in all but the fields that a mini entry supplies or that compression gives up.
bool share_title(const mlx5_cqe64& a, const mlx5_cqe64& b, MiniFormat mini_format) {
    const auto same_byte = [&](unsigned at) { return bytes_of(a)[at] == bytes_of(b)[at]; };
    const bool failed = a.op_own >> 4 == MLX5_CQE_RESP_ERR;
    if (std::max(bytes_of(a)[cqe_byte::lro_segments], bytes_of(b)[cqe_byte::lro_segments]) > 1) return false;
    return a.op_own == b.op_own && a.wqe_id == b.wqe_id && a.hds_ip_ext == b.hds_ip_ext && a.vlan_info == b.vlan_info &&
           same_byte(cqe_byte::tunnel) && same_byte(cqe_byte::hash_type) && same_byte(cqe_byte::metadata) &&
           same_byte(cqe_byte::metadata + 1) && same_byte(cqe_byte::metadata + 2) &&
           same_byte(cqe_byte::metadata + 3) && (!failed || same_byte(offsetof(mlx5_err_cqe, syndrome))) &&
           (mini_format == MiniFormat::tag_and_stride || a.sop_drop_qpn == b.sop_drop_qpn) &&
           (mini_format == MiniFormat::headers_and_stride || a.l4_hdr_type_etc == b.l4_hdr_type_etc);
}

}  // namespace

Completion Completion::error(Source source, std::uint32_t queue, std::uint8_t syndrome) {
    mlx5_err_cqe entry{};
    entry.syndrome = syndrome;
    entry.s_wqe_opcode_qpn = htobe32(queue);
    entry.op_own = (source == Source::send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR) << 4;
    Completion completion{.source = source, .queue = queue};
    std::memcpy(&completion.cqe, &entry, sizeof entry);
    return completion;
}

CompletionQueue::CompletionQueue(Owner owner, CqSpec cq_spec) : ObjectOf{owner}, spec{std::move(cq_spec)} {
    check_parameter(spec.ring.writable, "a CQ's umem needs local write access");
    check_parameter(!spec.enhanced || model().enhanced_compression, "this card has no enhanced compression layout");
    if (spec.compress && spec.mini_format > MiniFormat::checksum) {
        check_parameter(spec.mini_format == MiniFormat::checksum_and_stride ? model().mini_stride_index
                                                                            : model().mini_tag_and_headers,
                        "this card lacks the requested mini-CQE format");
    }
    // With fast doorbells an arming shows only in the record, where a first one can be all zeros. So begin with the
    // sequence number before the first.
    if (!function.sees_doorbells() && spec.record.writable && spec.record.word(arm_word) == 0) {
        store32(spec.record.at(4 * arm_word), 3U << sequence_shift);
    }
    function.completion_queues.push_back(this);
}

CompletionQueue::~CompletionQueue() { std::erase(function.completion_queues, this); }

// DPDK reports some consumer indices in 16 bits and real cards accept that, so small rings are judged in 16 bits.
bool CompletionQueue::has_room(unsigned count) const {
    if (spec.ignore_overrun || spec.collapsed || broken) return true;
    const std::uint32_t used = (produced_ - consumer_index()) & (spec.log_size < 16 ? 0xffff : index_mask);
    return used + pending_.size() + count <= size();
}

std::uint8_t* CompletionQueue::slot(std::uint32_t index) const {
    const std::size_t position = spec.collapsed ? 0 : index & (size() - 1);
    return spec.ring.at((position + 1) * spec.entry_size - sizeof(mlx5_cqe64));
}

// The last two bytes hand the slot over, so they go last.
void CompletionQueue::write_slot(std::uint32_t index, const void* entry, bool publishes) {
    constexpr unsigned body = sizeof(mlx5_cqe64) - 2;
    std::uint8_t* target = slot(index);
    if (settings().awkward && publishes) {
        std::memset(target, 0xa5, body);
        const unsigned cut = function.random(body);
        std::memcpy(target + cut, static_cast<const std::uint8_t*>(entry) + cut, body - cut);
        for (unsigned pause = function.random(256); pause > 0; --pause) asm volatile("" ::: "memory");
    }
    std::memcpy(target, entry, body);
    std::uint16_t ownership = 0;
    std::memcpy(&ownership, static_cast<const std::uint8_t*>(entry) + body, sizeof ownership);
    __atomic_store_n(reinterpret_cast<std::uint16_t*>(target + body), ownership, __ATOMIC_RELEASE);
    evict(target, sizeof(mlx5_cqe64));
}

void CompletionQueue::write_full(Completion completion) {
    const std::uint32_t lap = produced_ >> spec.log_size;
    if (spec.enhanced) previous_ = completion;
    completion.cqe.op_own |= lap & MLX5_CQE_OWNER_MASK;
    completion.cqe.signature = spec.enhanced ? lap : 0;
    write_slot(produced_++, &completion.cqe, true);
}

void CompletionQueue::write_mini(const Completion& completion, std::uint8_t* mini) const {
    const auto* cqe = reinterpret_cast<const std::uint8_t*>(&completion.cqe);
    std::memcpy(mini, cqe + cqe_byte::checksum, 2);
    std::memcpy(mini + 2, &completion.cqe.wqe_counter, 2);
    std::memcpy(mini + 4, &completion.cqe.byte_cnt, 4);
    const std::uint32_t tag = be32toh(completion.cqe.sop_drop_qpn);
    switch (spec.mini_format) {
        case MiniFormat::hash: std::memcpy(mini, cqe + cqe_byte::hash, 4); break;
        case MiniFormat::checksum: store16(mini + 2, 0); break;
        case MiniFormat::checksum_and_stride: break;
        case MiniFormat::tag_and_stride:
            store16(mini, tag);
            mini[4] = tag >> 16;
            break;
        case MiniFormat::headers_and_stride:
            mini[0] = completion.cqe.l4_hdr_type_etc;
            mini[1] = completion.cqe.hds_ip_ext;
            break;
    }
}

// The title takes the first slot and the arrays lie 1, 8, 16... slots on. The slots between stay as they were.
void CompletionQueue::write_basic_session(std::span<const Completion> run) {
    for (std::size_t first = 0; first < run.size(); first += minis_per_array) {
        std::uint8_t array[sizeof(mlx5_cqe64)]{};
        for (std::size_t i = first; i < std::min(run.size(), first + minis_per_array); ++i) {
            write_mini(run[i], array + (i - first) * mini_size);
        }
        write_slot(produced_ + std::max<std::size_t>(first, 1), array, false);
    }
    Completion title = run.front();
    title.cqe.byte_cnt = htobe32(run.size());
    title.cqe.op_own |= compressed_format;
    write_full(title);
    produced_ += run.size() - 1;
}

void CompletionQueue::write_enhanced_block(std::span<const Completion> run) {
    // A slot that is skipped for 255 laps would come to look valid, and no driver guards against that.
    for (std::uint32_t index = produced_ + 1; index != produced_ + run.size(); ++index) {
        std::uint8_t& stored_lap = reinterpret_cast<mlx5_cqe64*>(slot(index))->signature;
        if (stored_lap == static_cast<std::uint8_t>((index >> spec.log_size) + 1)) --stored_lap;
    }
    const std::uint32_t lap = produced_ >> spec.log_size;
    mlx5_cqe64 block{};
    for (std::size_t i = 0; i < run.size(); ++i) write_mini(run[i], raw(block) + i * mini_size);
    block.signature = lap;
    block.op_own = (run.size() - 1) << 4 | compressed_format | (lap & MLX5_CQE_OWNER_MASK);
    write_slot(produced_, &block, true);
    produced_ += run.size();
    previous_ = run.back();
}

// Whether a driver that has `previous` can rebuild `next` from a mini entry.
bool CompletionQueue::may_follow(const Completion& previous, const Completion& next) const {
    if (next.source == Completion::Source::send || previous.source != next.source || previous.queue != next.queue) {
        return false;
    }
    const bool failed = next.opcode() == MLX5_CQE_RESP_ERR;
    if (failed && !settings().compress_errors) return false;
    const std::uint32_t previous_count = be32toh(previous.cqe.byte_cnt);
    const bool striding = next.source == Completion::Source::striding && !failed;
    // The tag format has no room for the filler flag, nor for more than 255 strides.
    if (striding && spec.mini_format == MiniFormat::tag_and_stride &&
        (previous_count | be32toh(next.cqe.byte_cnt)) >> 24 != 0) {
        return false;
    }
    const std::uint16_t step = striding ? previous_count >> 16 & 0x7fff : 1;
    if (be16toh(next.cqe.wqe_counter) != static_cast<std::uint16_t>(be16toh(previous.cqe.wqe_counter) + step)) {
        return false;
    }
    return share_title(previous.cqe, next.cqe, spec.mini_format);
}

std::size_t CompletionQueue::run_length(std::span<const Completion> rest, std::size_t limit) {
    if (!spec.compress || settings().compression == Compression::never) return 0;
    if (settings().compression == Compression::mixed) {
        if (function.random(3) == 0) return 0;
        if (function.random(2) == 0) limit = 1 + function.random(limit);
    }
    if (!settings().sessions_wrap) limit = std::min<std::size_t>(limit, size() - (produced_ & (size() - 1)));
    std::size_t length = 1;
    while (length < std::min(limit, rest.size()) && may_follow(rest[length - 1], rest[length])) ++length;
    return length;
}

std::size_t CompletionQueue::write_next(std::span<const Completion> rest) {
    std::size_t length = 0;
    if (!spec.enhanced) {
        length = run_length(rest, limits::session_length);
        if (length < 2) length = 0;
    } else if (previous_ && may_follow(*previous_, rest.front())) {
        length = run_length(rest, minis_per_block);
    }
    if (length == 0) {
        write_full(rest.front());
        return 1;
    }
    PortCounters& counters = serves_program ? port().counters : function.kernel_counters;
    counters.compressed_sessions.add();
    counters.compressed_completions.add(length);
    spec.enhanced ? write_enhanced_block(rest.first(length)) : write_basic_session(rest.first(length));
    return length;
}

// This is the slot that the program polls. If it passes for a completion already, the program will read rubbish.
void CompletionQueue::check_slot_is_invalid() {
    if (spec.collapsed || stale_slot_reported_) return;
    const auto* waiting = reinterpret_cast<const mlx5_cqe64*>(slot(produced_));
    const std::uint32_t lap = produced_ >> spec.log_size;
    stale_slot_reported_ = spec.enhanced ? waiting->signature == static_cast<std::uint8_t>(lap)
                                         : waiting->op_own >> 4 != MLX5_CQE_INVALID &&
                                               (waiting->op_own & MLX5_CQE_OWNER_MASK) == (lap & 1);
    if (!stale_slot_reported_) return;
    report_violation(port(), format("slot {} of {} looked valid before the card wrote it; preset every slot as "
                                    "invalid, and invalidate those of each compressed session",
                                    produced_ & (size() - 1), name()));
}

void CompletionQueue::overrun() {
    report_violation(port(), format("{} overran: its {} entries were all unread, by the consumer index in its doorbell "
                                    "record; make it larger, or update the record",
                                    name(), size()));
    broken = true;
    constexpr unsigned syndrome_at = Event::data_at + 11, overrun_syndrome = 1;
    Event event = Event::of(Event::cq_error, number);
    event[syndrome_at] = overrun_syndrome;
    function.raise(event);
}

void CompletionQueue::flush() {
    if (!pending_.empty()) {
        std::vector<Completion> batch;
        batch.swap(pending_);
        std::span<const Completion> rest{batch};
        if (!has_room(rest.size())) {
            for (; has_room(1) && !rest.empty(); rest = rest.subspan(1)) write_full(rest.front());
            if (!rest.empty()) overrun();
        }
        while (!rest.empty() && !broken) {
            check_slot_is_invalid();
            rest = rest.subspan(write_next(rest));
        }
        batch.clear();
        batch.swap(pending_);
    }
    if (!broken && (armed_ || record_is_watched)) raise_completion_event();
}

// Each event moves the expected sequence number on. Repeating the last one asks for an event that has been sent.
void CompletionQueue::arm(std::uint32_t word) {
    if (broken || sequence_of(word) == ((events_ - 1) & 3)) return;
    if (sequence_of(word) != (events_ & 3)) {
        return report_violation(port(), format("{} was armed with sequence number {} after {} events; advance it once "
                                               "for each event received",
                                               name(), sequence_of(word), events_));
    }
    if (spec.record.word(arm_word) != word) {
        report_violation(port(), format("{} was armed through the UAR with a word that is not in its doorbell record; "
                                        "store it in word 1 first",
                                        name()));
    }
    armed_ = word;
}

bool CompletionQueue::armed() const {
    if (broken) return false;
    return function.sees_doorbells() ? armed_.has_value() : sequence_of(spec.record.word(arm_word)) == (events_ & 3);
}

void CompletionQueue::raise_completion_event() {
    if (!function.sees_doorbells()) {
        const std::uint32_t word = spec.record.word(arm_word);
        armed_ = sequence_of(word) == (events_ & 3) ? std::optional{word} : std::nullopt;
    }
    // Ethernet frames are never solicited.
    if (!armed_ || (*armed_ & MLX5_CQ_DB_REQ_NOT_SOL) != 0 || (*armed_ & index_mask) == producer_index()) return;
    armed_.reset();
    ++events_;
    if (serves_program) port().counters.events.add();
    spec.eq->post(Event::of(Event::completion, number));
}

}  // namespace simcard
